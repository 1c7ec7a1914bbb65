//! A simulator of Graphcore's IPU that measures what a tensor layout costs.

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
mod engine;
mod error;
mod exchange;
mod files;
mod gate;
mod lower;
mod model;
mod names;
mod ops;
pub mod profile;
mod program;
mod report;
mod tensor;
mod threads;
mod tiles;
mod tune;

pub use engine::Run;
pub use error::{Error, Place, Result};
pub use gate::{Gate, Verdict};
pub use lower::Simulation;
pub use profile::Profile;
pub use program::{ComputeSet, Program, ProgramBuilder};
pub use tensor::{Array, DType, Element, Layout, Tensor, TileId};
pub use tiles::{Target, TileMemory, Vertex};
