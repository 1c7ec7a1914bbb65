//! The typed graph, and the passes that make and change it.

mod alike;
mod backward;
mod binding;
mod bytes;
mod cut;
mod domains;
mod fold;
mod fuse;
mod infer;
mod network;
mod passes;
pub(crate) mod pattern;
mod place;
mod precision;
mod reader;
mod recompute;
mod remake;
mod stages;
mod stash;
mod train;
mod training;
mod units;

pub(crate) use network::{Label, Network, Node, NodeId, Phase, Source};
pub(crate) use passes::{deploy, forward};
pub(crate) use place::numbered_ipu;
pub(crate) use remake::AGAIN;
pub(crate) use training::Training;
