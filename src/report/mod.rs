//! Profiles for people to read. Only `explain` asks for further costings, of an op's other plans.

pub(crate) mod advice;
pub(crate) mod algorithms;
mod breakdown;
pub(crate) mod check;
pub(crate) mod command_line;
pub(crate) mod comparison;
mod csv;
pub(crate) mod explain;
mod fastest;
pub(crate) mod findings;
pub(crate) mod fit;
pub(crate) mod format;
pub(crate) mod generation;
pub(crate) mod html;
pub(crate) mod phrases;
mod reasons;
pub(crate) mod remedies;
pub(crate) mod schedule;
pub(crate) mod steps;
pub(crate) mod summary;
pub(crate) mod table;
pub(crate) mod trace;
pub(crate) mod tuning;
