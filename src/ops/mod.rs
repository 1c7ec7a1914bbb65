//! The ops.

pub(crate) mod attribute;
