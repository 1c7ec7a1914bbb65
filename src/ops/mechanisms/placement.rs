//! Choosing tiles for work on rows, near to where the rows already are.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::rows::{RowHoldings, Rows};
use crate::error::Result;
use crate::program::ProgramBuilder;
use crate::tensor::{Mapping, TileId, TileRange};

/// A tile is preferred for a split row if it holds over one part in this many of it (assumed).
const WORTH_KEEPING: usize = 8;

/// A tile for each whole row.
pub(crate) struct Owners {
    /// Ranges of rows with their tiles. The ranges ascend and cover every row.
    pub(crate) runs: Vec<(Range<usize>, TileId)>,
    /// Whether any row already lay on one tile.
    pub(crate) any_was_whole: bool,
}

impl Owners {
    pub(crate) fn planned(builder: &ProgramBuilder, rows: &Rows) -> Result<Arc<Self>> {
        let key = (rows.view.structure(), rows.len, rows.view.dtype());
        builder.plan(key, || Ok(Self::of(rows, &*rows.holdings(builder)?, builder.tiles())))
    }

    /// A row that lies on one tile stays there. A split row goes to the tile that holds most of it
    /// among those with less than an even share of the rows.
    fn of(rows: &Rows, holdings: &RowHoldings, tiles: TileRange) -> Self {
        let mut room = vec![rows.count.div_ceil(tiles.len()); tiles.len()];
        let mut runs: Vec<(Range<usize>, TileId)> = Vec::new();
        sweep(holdings, |range, holders| {
            if holders.len() == 1
                && let Some(&tile) = holders.keys().next()
            {
                room[tiles.place_of(tile)] = room[tiles.place_of(tile)].saturating_sub(range.len());
                runs.push((range, tile));
            }
        });
        let any_was_whole = !runs.is_empty();
        let mut previous = None;
        let mut spare = 0;
        sweep(holdings, |mut range, holders| {
            let mut held: Vec<_> = holders.iter().collect();
            held.sort_by_key(|&(_, len)| std::cmp::Reverse(len));
            while holders.len() > 1 && !range.is_empty() {
                let has_room = |tile: &TileId| room[tiles.place_of(*tile)] > 0;
                let best = held.iter().find(|(tile, _)| has_room(tile)).copied();
                // Where no tile holds much, neighbouring rows stay together and travel in longer runs.
                let holds_much = best.is_some_and(|(_, &held)| held > rows.len / WORTH_KEEPING);
                let together = previous.filter(|tile| has_room(tile) && !holds_much);
                let tile = together.or(best.map(|(&tile, _)| tile)).unwrap_or_else(|| {
                    spare += room[spare..].iter().take_while(|&&room| room == 0).count();
                    tiles.tile(spare)
                });
                let taken = range.len().min(room[tiles.place_of(tile)]);
                room[tiles.place_of(tile)] -= taken;
                runs.push((range.start..range.start + taken, tile));
                range.start += taken;
                previous = Some(tile);
            }
        });
        runs.sort_unstable_by_key(|(rows, _)| rows.start);
        Self { runs, any_was_whole }
    }

    /// The mapping of `[rows, width]`, with each row on its owner.
    pub(crate) fn mapping(&self, width: usize) -> Mapping {
        let rows = self.runs.last().map_or(0, |(rows, _)| rows.end);
        Mapping::runs(
            &[rows, width],
            self.runs.iter().map(|(rows, tile)| (rows.len() * width, *tile)),
        )
    }
}

/// Visits each longest run of rows over which no tile's holding changes, with those holdings.
fn sweep(holdings: &RowHoldings, mut visit: impl FnMut(Range<usize>, &BTreeMap<TileId, usize>)) {
    /// The row at which a tile starts to hold more, or fewer, elements of each row.
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct Change {
        row: usize,
        tile: TileId,
        elements: isize,
    }

    let mut changes = Vec::new();
    for (&tile, share) in holdings.tiles().iter().zip(&holdings.by_tile) {
        for piece in &share.pieces {
            let elements = piece.per_row as isize;
            changes.push(Change { row: piece.rows.start, tile, elements });
            changes.push(Change { row: piece.rows.end, tile, elements: -elements });
        }
    }
    changes.sort_unstable();
    let mut holders = BTreeMap::new();
    let mut start = 0;
    for at_once in changes.chunk_by(|a, b| a.row == b.row) {
        if !holders.is_empty() {
            visit(start..at_once[0].row, &holders);
        }
        for &Change { tile, elements, .. } in at_once {
            let held = holders.remove(&tile).unwrap_or(0usize).wrapping_add_signed(elements);
            if held > 0 {
                holders.insert(tile, held);
            }
        }
        start = at_once[0].row;
    }
}

/// Hands out tiles, each once, until all are taken and it starts again.
pub(crate) struct FreeTiles {
    free: BTreeSet<TileId>,
    tiles: TileRange,
}

impl FreeTiles {
    pub(crate) fn new(tiles: TileRange) -> Self {
        Self { free: BTreeSet::new(), tiles }
    }

    /// Takes `wanted` if it is free, or else the next tile that is.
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
    /// The tiles that have a block, in ascending order.
    pub(crate) tiles: Vec<TileId>,
    /// The block on each of `tiles`.
    pub(crate) sites: Vec<RowBlock>,
    /// The mapping of `[rows, row_len]`.
    pub(crate) mapping: Mapping,
    /// The mapping of `[rows, per_row]`, with one element on each block's tile.
    pub(crate) one_each: Mapping,
}

/// One block of one row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RowBlock {
    pub(crate) row: usize,
    pub(crate) block: usize,
}

impl Blocks {
    /// The numbers of blocks for each row that are worth considering, from 2 up.
    pub(crate) fn counts(rows: &Rows, tiles: TileRange) -> impl Iterator<Item = usize> + use<> {
        let most = (tiles.len() / rows.count).min(rows.len);
        let powers = std::iter::successors(Some(2), |count| Some(count * 2));
        let fewer = powers.take_while(move |&count| count < most);
        fewer.chain([most]).filter(|&count| count > 1)
    }

    /// Cuts each row into at most `count` blocks, each on the tile that holds its middle if that is free.
    pub(crate) fn of(rows: &Rows, count: usize, tiles: TileRange) -> Self {
        let size = rows.len.div_ceil(count);
        let per_row = rows.len.div_ceil(size);
        let mut free = FreeTiles::new(tiles);
        let mut runs = Vec::new();
        let mut placed = Vec::new();
        for row in 0..rows.count {
            for block in 0..per_row {
                let len = size.min(rows.len - block * size);
                let middle = rows.view.element(row * rows.len + block * size + len / 2);
                let tile = free.take(middle.tile);
                runs.push((len, tile));
                placed.push((tile, RowBlock { row, block }));
            }
        }
        let one_each =
            Mapping::runs(&[rows.count, per_row], runs.iter().map(|&(_, tile)| (1, tile)));
        let mapping = Mapping::runs(rows.view.shape(), runs);
        placed.sort_unstable();
        let (tiles, sites) = placed.into_iter().unzip();
        Self { per_row, size, row_len: rows.len, tiles, sites, mapping, one_each }
    }

    /// The positions of a block within its row.
    pub(crate) fn columns(&self, block: usize) -> Range<usize> {
        block * self.size..self.row_len.min((block + 1) * self.size)
    }
}
