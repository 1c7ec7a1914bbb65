//! Scopes: Poplar's virtual graphs.

use super::target::Target;
use crate::tensor::TileRange;

/// The part of the machine that an op plans and runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Scope {
    pub(crate) tiles: TileRange,
    /// Its memory share: the bytes of a tile that a plan aims to stay within.
    pub(crate) planning_bytes: usize,
}

impl Target {
    pub(crate) fn all_tiles(&self) -> TileRange {
        TileRange::new(0, self.total_tiles())
    }

    pub(crate) fn tiles_of(&self, ipu: usize) -> TileRange {
        TileRange::new(ipu * self.tiles, self.tiles)
    }

    pub(crate) fn scope(&self, tiles: TileRange) -> Scope {
        Scope { tiles, planning_bytes: (self.tile_bytes as f64 * self.memory_share) as usize }
    }
}
