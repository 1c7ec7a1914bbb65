//! Targets, scopes, kernels, a tile's memory and cycle estimates.

mod estimate;
mod ipus;
mod kernel;
mod remark;
mod row;
mod scope;
mod target;
mod target_file;

pub(crate) use estimate::Estimate;
pub(crate) use ipus::IpuSet;
pub(crate) use kernel::{COPY_CODE_BYTES, Kernel, USUAL_CODE_BYTES};
pub use kernel::{TileMemory, Vertex};
pub(crate) use remark::{Cause, Decision, Samples, StepId};
pub use row::Phase;
pub(crate) use row::{Purpose, Row, RowId};
pub(crate) use scope::{MAX_SPREAD_TILES, Scope};
pub use target::Target;
pub(crate) use target::{IPUS_IN_A_MACHINE, IPUS_IN_A_POD};
