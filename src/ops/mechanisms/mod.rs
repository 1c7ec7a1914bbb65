//! The few distributed kernels that all ops are made of.

pub(crate) mod expr;
pub(crate) mod map;
pub(crate) mod placement;
pub(crate) mod reduce;
pub(crate) mod rows;
pub(crate) mod stages;
