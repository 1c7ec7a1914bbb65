//! The public calls that both simulate and report.

mod advice;
mod comparing;
mod expectation;
mod explaining;
mod report;
mod saving;

pub use expectation::Expectation;
pub(crate) use expectation::OutputCheck;
pub use report::Report;
