//! The front door: a model with its settings, and sweeps over those.

mod alternatives;
pub(crate) mod costliest;
mod deployment;
pub(crate) mod fit;
mod front;
mod machine;
mod numerics;
mod partition;
mod placing;
mod prepared;
mod setting;
mod shard;
mod sweep;

pub(crate) use alternatives::PlanCost;
pub use front::Simulation;
pub(crate) use prepared::{Prepared, Values};
#[cfg(feature = "cli")]
pub(crate) use sweep::Factor;
pub use sweep::Sweep;
