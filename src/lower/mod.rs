//! From a graph to a program: shapes and folding, the backward pass, input creation and lowering.

mod backward;
mod binding;
mod choices;
mod creation;
mod fold;
mod generate;
mod grow;
mod infer;
mod network;
mod order;
mod prepared;
mod simulation;

pub(crate) use choices::Choices;
pub(crate) use creation::Creation;
pub(crate) use grow::Lowered;
pub(crate) use network::{Network, NodeId, Source};
pub(crate) use prepared::Prepared;
pub use simulation::Simulation;
