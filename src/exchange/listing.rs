//! The transfers of a route that is delivered many times, which take longer to find than to move.

use super::moves::{TINY, move_sized};
use crate::tensor::nest::{Nest, Point};

/// How many of the latest shapes a transfer is compared with.
const RECENT_SHAPES: usize = 8;

#[derive(Debug, Default)]
pub(crate) struct Listing {
    moves: Vec<Move>,
    /// Where each pattern's moves end.
    ends: Vec<usize>,
    /// Nests whose bases do not count.
    shapes: Vec<Nest>,
}

#[derive(Debug)]
struct Move {
    slot: u32,
    from: i32,
    to: i32,
    /// Or [`Self::ONE_ELEMENT`].
    shape: u32,
}

impl Move {
    const ONE_ELEMENT: u32 = u32::MAX;
}

impl Listing {
    pub(super) fn add(&mut self, slot: usize, nest: &Nest) {
        let at = |Point { from, to, .. }, shape| Move { slot: slot as u32, from, to, shape };
        if nest.len() <= TINY && !(nest.is_run() && nest.len() > 2) {
            return nest.for_each(|point| self.moves.push(at(point, Move::ONE_ELEMENT)));
        }
        let mut recent = (0..self.shapes.len()).rev().take(RECENT_SHAPES);
        let shape =
            recent.find(|&it| self.shapes[it].loops() == nest.loops()).unwrap_or_else(|| {
                self.shapes.push(*nest);
                self.shapes.len() - 1
            });
        self.moves.push(at(nest.base, shape as u32));
    }

    pub(super) fn end_pattern(&mut self) {
        self.ends.push(self.moves.len());
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of_val(&*self.moves) + size_of_val(&*self.shapes)
    }

    pub(super) fn deliver<const SIZE: usize>(
        &self,
        pattern: usize,
        sources: &[&[u8]],
        buffer: &mut [u8],
    ) {
        let start = pattern.checked_sub(1).map_or(0, |before| self.ends[before]);
        for &Move { slot, from, to, shape } in &self.moves[start..self.ends[pattern]] {
            let source = sources[slot as usize];
            match self.shapes.get(shape as usize) {
                Some(nest) => move_sized::<SIZE>(Point::new(from, to), nest, source, buffer),
                None => {
                    buffer.as_chunks_mut::<SIZE>().0[to as usize] =
                        source.as_chunks().0[from as usize]
                }
            }
        }
    }
}
