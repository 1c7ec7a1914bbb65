//! The public calls that both simulate and report.

mod advice;
mod comparing;
mod explaining;
mod report;

pub use report::Report;
