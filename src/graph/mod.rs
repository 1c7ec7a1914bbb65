//! The typed graph, and the passes that make and change it.

mod backward;
mod binding;
mod cut;
mod fold;
mod infer;
mod network;
mod passes;
mod pattern;
mod place;
mod reader;

pub(crate) use network::{Network, Node, NodeId, Source};
pub(crate) use passes::build;
