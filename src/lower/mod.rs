//! From a network to a program, under a set of choices: input creation, then each op in turn.

mod alternatives;
mod choices;
mod creation;
mod grow;
mod handles;
mod inputs;
mod lineage;
mod op_call;
mod order;
mod parts;
mod places;
mod plain;
mod rules;
mod sites;
#[cfg(test)]
mod tests;

pub(crate) use alternatives::{Repertoire, frugal_plans, spelled};
pub(crate) use choices::Choices;
pub(crate) use creation::Creation;
pub(crate) use grow::{Extent, Lowered, grow};
pub(crate) use handles::Handles;
pub use op_call::OpCall;
pub(crate) use places::Places;
pub(crate) use plain::{distinct, plain_layouts};
pub(crate) use sites::Sites;
