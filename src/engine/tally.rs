//! A figure for each of some neighbouring tiles, which is quick to add to those of all.

use std::ops::Range;
use std::sync::Arc;

use crate::tensor::TileId;

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Tally {
    first: usize,
    figures: Arc<[u64]>,
}

impl Tally {
    /// The tiles must ascend.
    pub(super) fn of(figures: impl DoubleEndedIterator<Item = (TileId, u64)> + Clone) -> Self {
        let figures = figures.filter(|&(_, figure)| figure > 0);
        let (Some((first, _)), Some((last, _))) =
            (figures.clone().next(), figures.clone().next_back())
        else {
            return Self::default();
        };
        let first = first.index();
        let mut all = vec![0; last.index() + 1 - first];
        for (tile, figure) in figures {
            all[tile.index() - first] = figure;
        }
        Self { first, figures: all.into() }
    }

    /// The same figures, so many tiles on.
    pub(super) fn moved(&self, tiles: isize) -> Self {
        let first = if self.figures.is_empty() { 0 } else { self.first.wrapping_add_signed(tiles) };
        Self { first, figures: self.figures.clone() }
    }

    pub(super) fn tiles(&self) -> Range<usize> {
        self.first..self.first + self.figures.len()
    }

    /// The tiles whose figure is not 0.
    pub(super) fn counted_tiles(&self) -> impl Iterator<Item = usize> {
        self.tiles()
            .zip(self.figures.iter())
            .filter(|&(_, &figure)| figure > 0)
            .map(|(tile, _)| tile)
    }

    pub(super) fn on(&self, tile: TileId) -> u64 {
        if self.tiles().contains(&tile.index()) {
            self.figures[tile.index() - self.first]
        } else {
            0
        }
    }

    pub(super) fn sum(&self) -> u64 {
        self.figures.iter().sum()
    }

    #[inline]
    fn join(&self, all: &mut [u64], join: impl Fn(u64, u64) -> u64) {
        for (sum, &own) in all[self.tiles()].iter_mut().zip(self.figures.iter()) {
            *sum = join(*sum, own);
        }
    }

    pub(super) fn add_to(&self, all: &mut [u64]) {
        self.join(all, u64::wrapping_add);
    }

    pub(super) fn take_from(&self, all: &mut [u64]) {
        self.join(all, u64::wrapping_sub);
    }

    pub(super) fn add_times(&self, all: &mut [u64], times: u64) {
        match times {
            1 => self.join(all, u64::saturating_add),
            _ => self.join(all, |sum, own| sum.saturating_add(own.saturating_mul(times))),
        }
    }
}
