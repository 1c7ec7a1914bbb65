//! Located pieces of one variable, gathered tile by tile.

use super::grid::Footprint;
use super::ids::TileId;
use super::nest::{Nest, Point};
use super::regions::{Regions, RegionsBuilder};

/// A transpose of many axes, or a concatenation of many parts, has millions. So each takes only the
/// words that it needs, and is never moved.
#[derive(Default)]
pub(crate) struct Pieces {
    /// Each piece's tile, and where its words start.
    index: Vec<(TileId, usize)>,
    /// `from, to, loops` and then `count, from, to` for each loop.
    words: Vec<[i32; 3]>,
}

impl Pieces {
    /// The nest leads from addresses on `tile` to positions.
    pub(crate) fn add(&mut self, tile: TileId, nest: &Nest) {
        self.index.push((tile, self.words.len()));
        self.words.push([nest.base.from, nest.base.to, nest.loops().len() as i32]);
        self.words.extend(nest.loops().iter().map(|l| [l.count, l.step.from, l.step.to]));
    }

    fn nest(&self, at: usize) -> Nest {
        let [from, to, loops] = self.words[at];
        let add = |nest: Nest, l: &[i32; 3]| nest.repeated(l[0], Point::new(l[1], l[2]));
        self.words[at + 1..][..loops as usize].iter().fold(Nest::at(Point::new(from, to)), add)
    }

    /// A counting sort, in which each tile's pieces keep their order.
    fn sort(&mut self) {
        if self.index.is_sorted() {
            return;
        }
        let last = self.index.iter().map(|piece| piece.0.index()).max().unwrap_or(0);
        let mut next = vec![0; last + 2];
        self.index.iter().for_each(|piece| next[piece.0.index() + 1] += 1);
        (0..=last).for_each(|tile| next[tile + 1] += next[tile]);
        let mut sorted = vec![Default::default(); self.index.len()];
        for &piece in &self.index {
            sorted[next[piece.0.index()]] = piece;
            next[piece.0.index()] += 1;
        }
        self.index = sorted;
    }

    /// Regions that lead from positions to the tiles' shares.
    pub(crate) fn regions_within(mut self, footprint: &Footprint) -> Regions {
        self.sort();
        let mut regions = RegionsBuilder::default();
        for on_tile in self.index.chunk_by(|a, b| a.0 == b.0) {
            let tile = on_tile[0].0;
            let start = footprint.addresses(tile).start as i32;
            for &(_, at) in on_tile {
                let mut nest = self.nest(at).reversed();
                nest.base.to -= start;
                regions.nest(&nest);
            }
            regions.give_to(tile);
        }
        regions.disjoint()
    }
}
