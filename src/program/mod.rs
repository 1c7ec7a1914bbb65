//! Programs: variables and steps, how they are built, and when each variable is live.

mod batches;
mod builder;
mod by_hand;
mod cache;
mod control;
mod crossing;
mod liveness;
mod loops;
mod overlap;
mod parts;
mod pipeline;
mod resident;
mod site;
mod stack;
mod vertices;

pub use builder::ProgramBuilder;
pub(crate) use cache::Cache;
pub(crate) use control::{Control, FrameId, needs_values};
pub(crate) use liveness::Liveness;
pub use parts::Program;
pub(crate) use parts::{Compute, Input, OpLabel, Operand, Origin, Stack, Step, Values, Variable};
pub(crate) use site::Site;
pub use vertices::ComputeSet;

pub(crate) use crate::exchange::{guess_cycles, guess_unpacking};
pub(crate) use batches::{Batch, Batches, Output, Sent};
pub(crate) use pipeline::COPIES;
