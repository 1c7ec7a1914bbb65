//! Profiles for people to read. Nothing here simulates anything.

pub(crate) mod advice;
pub(crate) mod algorithms;
mod breakdown;
pub(crate) mod check;
pub(crate) mod comparison;
pub(crate) mod explain;
pub(crate) mod findings;
pub(crate) mod fit;
pub(crate) mod format;
pub(crate) mod html;
pub(crate) mod schedule;
pub(crate) mod steps;
pub(crate) mod summary;
pub(crate) mod table;
pub(crate) mod trace;
pub(crate) mod tuning;
