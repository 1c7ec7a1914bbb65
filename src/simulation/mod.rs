//! The front door: a model with its settings, and sweeps over those.

mod front;
mod prepared;
mod setting;
mod sweep;

pub use front::Simulation;
pub(crate) use prepared::Prepared;
pub(crate) use sweep::{Factor, Sweep};
