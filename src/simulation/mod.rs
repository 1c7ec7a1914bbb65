//! The front door, which is a model with its settings, and the evaluator that every search shares.

mod deployment;
mod evaluator;
mod front;
mod generate;
mod machine;
mod moves;
mod numerics;
mod partition;
mod placing;
mod prepared;
mod score;
mod shard;
mod summary;
mod workload;

pub(crate) use evaluator::{Evaluator, Trial};
pub use front::Simulation;
pub use generate::Generation;
pub(crate) use moves::Move;
pub(crate) use prepared::{Prepared, Values};
pub(crate) use score::Score;
pub use score::{Figures, Objective};
pub(crate) use workload::Work;
pub use workload::Workload;
