//! The few distributed kernels that all ops are made of.

pub(crate) mod arrangement;
pub(crate) mod contraction;
pub(crate) mod counted_loop;
pub(crate) mod cut;
pub(crate) mod expr;
pub(crate) mod fixed_scatter;
pub(crate) mod gather;
pub(crate) mod iota;
pub(crate) mod lookup;
pub(crate) mod map;
pub(super) mod narrow_casts;
pub(crate) mod partition;
pub(crate) mod placement;
pub(crate) mod planner;
pub(crate) mod reduce;
pub(crate) mod rows;
pub(crate) mod scan;
pub(crate) mod scatter;
pub(crate) mod slots;
pub(crate) mod sort;
pub(crate) mod stages;
pub(crate) mod window;
