//! Profiles for people to read. Nothing here simulates anything.

pub(crate) mod advice;
mod breakdown;
pub(crate) mod catalogue;
pub(crate) mod check;
pub(crate) mod command_line;
pub(crate) mod comparison;
pub(crate) mod expectation;
pub(crate) mod explain;
pub(crate) mod findings;
pub(crate) mod fit;
pub(crate) mod format;
pub(crate) mod html;
pub(crate) mod remedies;
pub(crate) mod schedule;
pub(crate) mod steps;
pub(crate) mod summary;
pub(crate) mod table;
pub(crate) mod trace;
pub(crate) mod tuning;
