//! Programs: variables and steps, how they are built, and when each variable is live.

mod batches;
mod bodies;
mod builder;
mod by_hand;
mod cache;
mod control;
mod crossing;
mod finished;
mod host;
mod known;
mod liveness;
mod loops_by_hand;
mod overlap;
mod pipeline;
mod remote;
mod resident;
mod site;
mod spanning;
mod stack;
mod step;
mod steps;
mod variable;
mod variables;
mod vertices;

pub(crate) use batches::{Batch, Batches, Output, Sent};
pub use builder::ProgramBuilder;
pub(crate) use cache::{Cache, PlacedKey};
pub(crate) use control::{
    Body, Branch, ChoiceId, Control, FrameId, Pipeline, StageControl, While, needs_values,
};
pub use finished::Program;
pub(crate) use finished::{Declared, LoweredOp};
pub(crate) use liveness::{Liveness, Turnover};
pub(crate) use site::Site;
pub(crate) use step::{
    Action, Collective, Compute, Input, KernelKind, Operand, Step, StepId, Stream,
};
pub(crate) use variable::{Contents, Stack, Storage, Values, Variable};
pub use vertices::ComputeSet;

pub(crate) use crate::exchange::{Ring, Rings, Way, guess_cycles, guess_unpacking};
pub(crate) use remote::LEAST_OFFLOADED;
