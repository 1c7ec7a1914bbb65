//! The public calls that both simulate and report.

mod advice;
mod comparing;
mod expectation;
mod explaining;
mod playback;
mod report;
mod saving;

pub use expectation::Expectation;
pub(crate) use expectation::OutputCheck;
pub use playback::Playback;
pub use report::Report;
