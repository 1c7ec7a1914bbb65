//! Element types, host arrays, layouts and views.

mod array;
mod buffer;
mod clone;
mod coarse;
pub(crate) mod collisions;
mod cyclic;
mod dtype;
mod fp8;
mod grid;
mod ids;
mod layout;
mod mapping;
pub(crate) mod nest;
pub(crate) mod number;
mod pieces;
mod regions;
pub(crate) mod shape;
mod structure;
mod take;
#[cfg(test)]
pub(crate) mod tests;
mod tile_runs;
mod tree;
mod view;

pub(crate) use self::structure::Structure;
pub use array::Array;
pub(crate) use buffer::Buffer;
pub(crate) use dtype::Width;
pub use dtype::{DType, Element};
pub(crate) use grid::Footprint;
pub use ids::TileId;
pub(crate) use ids::{Fingerprint, ProgramId, TileRange, VarId};
pub use layout::Layout;
pub(crate) use layout::Rule;
pub(crate) use mapping::{Grain, Mapping};
pub(crate) use pieces::Pieces;
pub(crate) use regions::{Regions, RegionsBuilder};
pub use shape::TensorType;
pub(crate) use take::Series;
pub(crate) use tile_runs::{MAX_TILE_RUNS, TileRuns};
pub(crate) use view::Location;
pub use view::Tensor;
