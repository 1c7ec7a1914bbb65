//! The target, tile memory, vertices and the six-worker schedule.

mod estimate;
mod kernel;
mod target;
mod target_file;

pub(crate) use estimate::Estimate;
pub(crate) use kernel::Kernel;
pub use kernel::{TileMemory, Vertex};
pub use target::Target;
