//! From a network to a program, under a set of choices: input creation, then each op in turn.

mod choices;
mod creation;
mod generate;
mod grow;
mod order;
mod parts;
mod plain;
mod sites;
#[cfg(test)]
mod tests;

pub(crate) use choices::Choices;
pub(crate) use creation::Creation;
pub(crate) use grow::{Lowered, grow};
pub(crate) use plain::{distinct, plain_layouts};
pub(crate) use sites::Sites;
