//! Ops that re-index their inputs. They cost nothing, unless they fill padding or their offsets are
//! known only at run time.

mod dynamic;
pub(super) mod join;
mod offsets;
mod operators;
pub(super) mod pad;

pub(super) mod reshape;
pub(super) mod slice;

pub(crate) use dynamic::{Counter, slices_keep_their_size};
pub(crate) use join::tiled;
pub(crate) use offsets::term;
pub(crate) use operators::{Concat, View, joined, last_along, permuted, reshaped, sliced, without};
