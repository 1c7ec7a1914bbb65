//! The front door, which is a model with its settings, and the evaluator that every search shares.

mod deployment;
mod evaluator;
mod floor;
mod front;
mod generate;
mod machine;
mod moves;
mod numerics;
mod partition;
mod placing;
mod prepared;
mod saving;
mod score;
mod shard;
mod summary;
mod workload;

pub(crate) use evaluator::{Evaluator, Trial};
pub(crate) use floor::Floor;
pub use front::Simulation;
#[cfg(feature = "cli")]
pub(crate) use front::seconds;
pub use generate::Generation;
pub(crate) use moves::Move;
pub(crate) use prepared::{Forward, Prepared, Values};
pub(crate) use score::Score;
pub use score::{Figures, Objective};
pub(crate) use workload::Work;
pub use workload::Workload;
