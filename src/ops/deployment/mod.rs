//! The operators that no file names: passes add them to train, pipeline and replicate a model.

mod all_reduce;
mod in_place;
mod optimizer;
mod stages;

pub(crate) use all_reduce::AllReduce;
pub(crate) use in_place::{Accumulate, Assign, NewAccumulator};
pub(crate) use optimizer::{Optimizer, Update};
pub(crate) use stages::{Count, Receive, Restore, Share, Stash};
