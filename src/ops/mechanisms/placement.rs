//! Choosing tiles for work on rows, near to where the rows already are.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::rows::{Rows, Spread};
use crate::error::Result;
use crate::program::ProgramBuilder;
use crate::tensor::{Mapping, TileId, TileRange};

/// A tile keeps a row for what it holds of it if that is over one part in this many (assumed).
const WORTH_KEEPING: usize = 8;

/// A tile for each whole row.
pub(crate) struct Owners {
    /// Ascending and complete.
    pub(crate) runs: Vec<(Range<usize>, TileId)>,
    /// Whether any row already lay on one tile.
    pub(crate) any_was_whole: bool,
}

impl Owners {
    pub(crate) fn planned(builder: &ProgramBuilder, rows: &Rows) -> Result<Arc<Self>> {
        let key = (rows.view.structure(), rows.len, rows.view.dtype());
        builder.plan(key, || Ok(Self::of(rows, &*rows.spread(builder)?, builder.tiles())))
    }

    /// A row that lies on one tile stays there. A split row goes to the tile that holds most of it
    /// among those with less than an even share of the rows.
    fn of(rows: &Rows, spread: &Spread, tiles: TileRange) -> Self {
        let mut room = vec![rows.count.div_ceil(tiles.len()); tiles.len()];
        let mut runs: Vec<(Range<usize>, TileId)> = Vec::new();
        sweep(spread, |range, holders| {
            if let (Some(&tile), 1) = (holders.keys().next(), holders.len()) {
                room[tiles.place_of(tile)] = room[tiles.place_of(tile)].saturating_sub(range.len());
                runs.push((range, tile));
            }
        });
        let any_was_whole = !runs.is_empty();
        let mut previous = None;
        let mut spare = 0;
        sweep(spread, |mut range, holders| {
            let mut held: Vec<_> = holders.iter().collect();
            held.sort_by_key(|holder| std::cmp::Reverse(holder.1));
            while holders.len() > 1 && !range.is_empty() {
                let has_room = |tile: &TileId| room[tiles.place_of(*tile)] > 0;
                let best = held.iter().find(|holder| has_room(holder.0)).copied();
                // Where no tile holds much, neighbouring rows stay together and travel in longer runs.
                let holds_much = best.is_some_and(|(_, held)| held * WORTH_KEEPING > rows.len);
                let together = previous.filter(|tile| has_room(tile) && !holds_much);
                let tile = together.or(best.map(|holder| *holder.0)).unwrap_or_else(|| {
                    spare += room[spare..].iter().take_while(|&&room| room == 0).count();
                    tiles.tile(spare)
                });
                let taken = range.len().min(room[tiles.place_of(tile)]);
                room[tiles.place_of(tile)] -= taken;
                runs.push((range.start..range.start + taken, tile));
                (range.start, previous) = (range.start + taken, Some(tile));
            }
        });
        runs.sort_unstable_by_key(|run| run.0.start);
        Self { runs, any_was_whole }
    }

    /// `[rows, width]`, with each row on its owner.
    pub(crate) fn mapping(&self, width: usize) -> Mapping {
        let rows = self.runs.last().map_or(0, |run| run.0.end);
        Mapping::runs(
            &[rows, width],
            self.runs.iter().map(|(rows, tile)| (rows.len() * width, *tile)),
        )
    }
}

/// Visits each longest run of rows over which no tile's holding changes, with those holdings.
fn sweep(spread: &Spread, mut visit: impl FnMut(Range<usize>, &BTreeMap<TileId, usize>)) {
    let mut changes = Vec::new();
    for (&tile, share) in spread.tiles().iter().zip(&spread.shares) {
        for (rows, each) in &share.pieces {
            changes
                .extend([(rows.start, tile, *each as isize), (rows.end, tile, -(*each as isize))]);
        }
    }
    changes.sort_unstable();
    let mut holders = BTreeMap::new();
    let mut start = 0;
    for at_once in changes.chunk_by(|a, b| a.0 == b.0) {
        if !holders.is_empty() {
            visit(start..at_once[0].0, &holders);
        }
        for &(_, tile, change) in at_once {
            let held = holders.remove(&tile).unwrap_or(0usize).wrapping_add_signed(change);
            holders.extend((held > 0).then_some((tile, held)));
        }
        start = at_once[0].0;
    }
}

/// Hands out tiles, each once, until all are taken and it starts again.
pub(crate) struct FreeTiles {
    free: std::collections::BTreeSet<TileId>,
    tiles: TileRange,
}

impl FreeTiles {
    pub(crate) fn new(tiles: TileRange) -> Self {
        Self { free: std::collections::BTreeSet::new(), tiles }
    }

    /// `wanted` if it is free, or else the next that is.
    pub(crate) fn take(&mut self, wanted: TileId) -> TileId {
        if self.free.is_empty() {
            self.free = (self.tiles.start..self.tiles.end).map(TileId::new).collect();
        }
        let tile =
            self.free.range(wanted..).next().or(self.free.first()).copied().unwrap_or(wanted);
        self.free.remove(&tile);
        tile
    }
}

/// Each row cut into blocks of one size, but for a shorter last one, with a tile for each block.
pub(crate) struct Blocks {
    pub(crate) per_row: usize,
    pub(crate) size: usize,
    pub(crate) row_len: usize,
    /// Ascending.
    pub(crate) tiles: Vec<TileId>,
    /// The row and block on each of `tiles`.
    pub(crate) sites: Vec<(usize, usize)>,
    /// `[rows, row_len]`.
    pub(crate) mapping: Mapping,
    /// `[rows, per_row]`: one element on each block's tile.
    pub(crate) one_each: Mapping,
}

impl Blocks {
    /// The numbers of blocks for each row that are worth considering, from 2 up.
    pub(crate) fn counts(rows: &Rows, tiles: TileRange) -> impl Iterator<Item = usize> + use<> {
        let most = (tiles.len() / rows.count).min(rows.len);
        let powers = std::iter::successors(Some(2), |count| Some(count * 2));
        powers.take_while(move |&count| count < most).chain((most > 1).then_some(most))
    }

    /// At most `count` blocks for each row, each on the tile that holds its middle if that is free.
    pub(crate) fn of(rows: &Rows, count: usize, tiles: TileRange) -> Self {
        let size = rows.len.div_ceil(count);
        let per_row = rows.len.div_ceil(size);
        let mut free = FreeTiles::new(tiles);
        let blocks = (0..rows.count).flat_map(|row| (0..per_row).map(move |block| (row, block)));
        let place = |(row, block): (usize, usize)| {
            let len = size.min(rows.len - block * size);
            (
                free.take(rows.view.element(row * rows.len + block * size + len / 2).1),
                (row, block),
                len,
            )
        };
        let mut placed: Vec<_> = blocks.map(place).collect();
        let mapping =
            Mapping::runs(rows.view.shape(), placed.iter().map(|block| (block.2, block.0)));
        let one_each =
            Mapping::runs(&[rows.count, per_row], placed.iter().map(|block| (1, block.0)));
        placed.sort_unstable();
        let (tiles, sites) = placed.iter().map(|block| (block.0, block.1)).unzip();
        Self { per_row, size, row_len: rows.len, tiles, sites, mapping, one_each }
    }

    /// The positions of a block within its row.
    pub(crate) fn columns(&self, block: usize) -> Range<usize> {
        block * self.size..self.row_len.min((block + 1) * self.size)
    }
}
