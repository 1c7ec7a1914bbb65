//! Located pieces of one variable, gathered tile by tile.

use super::grid::Footprint;
use super::ids::TileId;
use super::nest::{Nest, Point};
use super::regions::{Regions, RegionsBuilder};

/// A transpose of many axes, or a concatenation of many parts, has millions of pieces. So each takes
/// only the words that it needs, and those are never moved.
#[derive(Default)]
pub(crate) struct Pieces {
    index: Vec<Piece>,
    /// Each piece has `from, to, loops`, and then `count, from, to` for each loop.
    words: Vec<[i32; 3]>,
}

#[derive(Clone, Copy, Default)]
struct Piece {
    tile: TileId,
    first_word: usize,
}

impl Pieces {
    /// The nest leads from addresses on `tile` to positions.
    pub(crate) fn add(&mut self, tile: TileId, nest: &Nest) {
        self.index.push(Piece { tile, first_word: self.words.len() });
        self.words.push([nest.base.from, nest.base.to, nest.loops().len() as i32]);
        self.words
            .extend(nest.loops().iter().map(|level| [level.count, level.step.from, level.step.to]));
    }

    fn nest(&self, at: usize) -> Nest {
        let [from, to, loops] = self.words[at];
        let mut nest = Nest::at(Point::new(from, to));
        for &[count, from, to] in &self.words[at + 1..][..loops as usize] {
            nest.repeat(count, Point::new(from, to));
        }
        nest
    }

    /// A counting sort, in which each tile's pieces keep their order.
    fn sort(&mut self) {
        if self.index.is_sorted_by_key(|piece| piece.tile) {
            return;
        }
        let last = self.index.iter().map(|piece| piece.tile.index()).max().unwrap_or(0);
        let mut next = vec![0; last + 2];
        for piece in &self.index {
            next[piece.tile.index() + 1] += 1;
        }
        for tile in 0..=last {
            next[tile + 1] += next[tile];
        }
        let mut sorted = vec![Default::default(); self.index.len()];
        for &piece in &self.index {
            sorted[next[piece.tile.index()]] = piece;
            next[piece.tile.index()] += 1;
        }
        self.index = sorted;
    }

    /// Shows each tile's pieces, in the order in which they were added.
    pub(crate) fn for_each_tile(
        mut self,
        mut visit: impl FnMut(TileId, &mut dyn Iterator<Item = Nest>),
    ) {
        self.sort();
        for on_tile in self.index.chunk_by(|a, b| a.tile == b.tile) {
            visit(on_tile[0].tile, &mut on_tile.iter().map(|piece| self.nest(piece.first_word)));
        }
    }

    /// Regions that lead from positions to the tiles' shares.
    pub(crate) fn regions_within(self, footprint: &Footprint) -> Regions {
        let mut regions = RegionsBuilder::default();
        self.for_each_tile(|tile, pieces| {
            let start = footprint.addresses(tile).start as i32;
            for piece in pieces {
                let mut nest = piece.reversed();
                nest.base.to -= start;
                regions.nest(&nest);
            }
            regions.give_to(tile);
        });
        regions.disjoint()
    }
}
