//! Ops that only re-index their input, and so cost nothing.

mod reshape;

pub(super) use reshape::{identity, reshape, transpose};
