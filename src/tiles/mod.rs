//! Targets, scopes, kernels, a tile's memory and cycle estimates.

mod estimate;
mod kernel;
mod remark;
mod scope;
mod target;
mod target_file;

pub(crate) use estimate::Estimate;
pub(crate) use kernel::Kernel;
pub use kernel::{TileMemory, Vertex};
pub(crate) use remark::{Cause, Decision};
pub(crate) use scope::Scope;
pub use target::Target;
