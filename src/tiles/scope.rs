//! Scopes: Poplar's virtual graphs.

use super::target::Target;
use crate::tensor::{TileId, TileRange};

/// The part of the machine that an op plans and runs in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Scope {
    pub(crate) tiles: TileRange,
    /// Its memory share: the bytes of a tile that a plan aims to stay within.
    pub(crate) planning_bytes: usize,
}

/// How many times a search halves the memory share at most (assumed).
const HALVINGS: i32 = 7;

/// No search spreads each op over more tiles than this, which would take minutes to cost (assumed).
pub(crate) const MAX_SPREAD_TILES: usize = 1 << 16;

impl Target {
    /// The memory shares below its own that are worth trying, each half of the one before.
    pub(crate) fn lower_memory_shares(&self) -> impl Iterator<Item = f64> + use<> {
        let share = self.memory_share;
        (1..=HALVINGS).map(move |halvings| share / f64::from(1 << halvings))
    }

    /// From the first tile that computes to the last.
    pub(crate) fn all_tiles(&self) -> TileRange {
        TileRange::new(0, self.total_tiles() - self.io_tiles)
    }

    /// Those that compute for the stage that starts at an IPU.
    pub(crate) fn tiles_of(&self, ipu: usize) -> TileRange {
        TileRange::new(ipu * self.tiles, self.stage_ipus * self.tiles - self.io_tiles)
    }

    /// Whether these are all the tiles that compute for one stage.
    pub(crate) fn is_a_whole_stage(&self, tiles: TileRange) -> bool {
        tiles == self.tiles_of(tiles.start / self.tiles)
    }

    pub(crate) fn most_stages(&self) -> usize {
        self.ipus / self.stage_ipus
    }

    /// The I/O tiles of the IPU that has this tile, if any are set aside.
    pub(crate) fn io_tiles_beside(&self, tile: TileId) -> Option<TileRange> {
        let first = self.tiles_of(tile.index() / self.tiles).end;
        (self.io_tiles > 0).then(|| TileRange::new(first, self.io_tiles))
    }

    pub(crate) fn scope(&self, tiles: TileRange) -> Scope {
        Scope { tiles, planning_bytes: (self.tile_bytes as f64 * self.memory_share) as usize }
    }
}
