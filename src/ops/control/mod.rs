//! Branches, loops and recurrent layers.

mod branch;
mod cells;
mod loops;
mod operators;
mod recurrent;
mod trips;

pub(super) use branch::branch;
pub(crate) use branch::{BranchEnd, BranchMiddle, BranchStart};
pub(super) use cells::Cell;
pub(super) use loops::{counted, scan};
pub(crate) use operators::{LoopEnd, LoopStart, Slicing};
pub(super) use recurrent::recurrent;
