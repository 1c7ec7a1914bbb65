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
    /// The loops that moves share. The bases of these nests are not used.
    shapes: Vec<Nest>,
}

#[derive(Debug)]
struct Move {
    slot: u32,
    from: i32,
    to: i32,
    /// An index into [`Listing::shapes`], or [`Self::ONE_ELEMENT`].
    shape: u32,
}

impl Move {
    const ONE_ELEMENT: u32 = u32::MAX;
}

impl Listing {
    pub(super) fn add(&mut self, slot: usize, nest: &Nest) {
        let at = |Point { from, to, .. }, shape| Move { slot: slot as u32, from, to, shape };
        if nest.len() <= TINY && !(nest.is_run() && nest.len() > 2) {
            nest.for_each(|point| self.moves.push(at(point, Move::ONE_ELEMENT)));
            return;
        }
        let mut recent = (0..self.shapes.len()).rev().take(RECENT_SHAPES);
        let known = recent.find(|&shape| self.shapes[shape].loops() == nest.loops());
        let shape = known.unwrap_or(self.shapes.len());
        if known.is_none() {
            self.shapes.push(*nest);
        }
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
                    let (source, _) = source.as_chunks::<SIZE>();
                    let (buffer, _) = buffer.as_chunks_mut::<SIZE>();
                    buffer[to as usize] = source[from as usize];
                }
            }
        }
    }
}
