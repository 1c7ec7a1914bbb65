//! Ops that only re-index their inputs, and so cost nothing.

mod dynamic;
pub(super) mod join;
mod offsets;
mod operators;
pub(super) mod pad;
mod pick;
pub(super) mod reshape;
pub(super) mod slice;

pub(crate) use operators::{View, joined, permuted, reshaped, sliced, without};
pub(crate) use pick::picked;
