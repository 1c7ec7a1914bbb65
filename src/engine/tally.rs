//! A figure for each of some neighbouring tiles, which is quick to add to those of all.

use std::ops::Range;

use crate::tensor::TileId;

#[derive(Debug, Default)]
pub(super) struct Tally {
    first: usize,
    figures: Vec<u64>,
}

impl Tally {
    /// The tiles must ascend.
    pub(super) fn of(figures: impl IntoIterator<Item = (TileId, u64)>) -> Self {
        let mut tally = Self::default();
        for (tile, figure) in figures.into_iter().filter(|it| it.1 > 0) {
            if tally.figures.is_empty() {
                tally.first = tile.index();
            }
            tally.figures.resize(tile.index() - tally.first, 0);
            tally.figures.push(figure);
        }
        tally
    }

    pub(super) fn tiles(&self) -> Range<usize> {
        self.first..self.first + self.figures.len()
    }

    pub(super) fn most(&self) -> u64 {
        self.figures.iter().copied().max().unwrap_or(0)
    }

    pub(super) fn sum(&self) -> u64 {
        self.figures.iter().sum()
    }

    #[inline]
    fn join(&self, all: &mut [u64], join: impl Fn(u64, u64) -> u64) {
        all[self.tiles()]
            .iter_mut()
            .zip(&self.figures)
            .for_each(|(sum, &own)| *sum = join(*sum, own));
    }

    pub(super) fn add_to(&self, all: &mut [u64]) {
        self.join(all, u64::wrapping_add);
    }

    pub(super) fn take_from(&self, all: &mut [u64]) {
        self.join(all, u64::wrapping_sub);
    }

    pub(super) fn add_times(&self, all: &mut [u64], times: u64) {
        self.join(all, |sum, own| sum.saturating_add(own.saturating_mul(times)));
    }
}
