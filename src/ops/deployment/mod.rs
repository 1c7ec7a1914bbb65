//! The operators that no file names: passes add them to train, pipeline, replicate and offload a model.

mod collectives;
mod in_place;
mod offload;
mod optimizer;
mod stages;
mod update;

pub(crate) use collectives::{AllGather, AllReduce, ReduceScatter};
pub(crate) use in_place::{Accumulate, Assign, InPlace, Join, NewAccumulator, WriteStart};
pub(crate) use offload::{Load, Store};
pub(crate) use optimizer::{Corrections, Optimizer};
pub(crate) use stages::{Count, Receive, Restore, Share, Stash};
pub(crate) use update::{Update, UpdateRule};
