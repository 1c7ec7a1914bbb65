//! Dealing out tiles, and their shares of a variable, to host threads.

use std::ops::Range;

use crate::exchange::Route;
use crate::program::Variable;
use crate::tensor::{DType, TileId};
use crate::threads::Threads;

/// Work on fewer elements than this does not repay starting a thread.
const WORTH_THREADS: usize = 1 << 19;

pub(super) fn worthwhile(threads: Threads, elements: usize) -> Threads {
    if elements < WORTH_THREADS { Threads::ONE } else { threads }
}

/// Cuts a list of tiles into several batches a thread, so that uneven tiles even out.
pub(super) fn batches(tiles: usize, threads: Threads) -> impl Iterator<Item = Range<usize>> {
    let count = if threads.count() == 1 { 1 } else { 16 * threads.count() };
    let size = tiles.div_ceil(count).max(1);
    (0..tiles).step_by(size).map(move |start| start..tiles.min(start + size))
}

/// Write access to the shares of one variable on a run of tiles.
pub(super) struct Shares<'a> {
    variable: &'a Variable,
    /// The offset of `bytes` in the variable's buffer.
    start: usize,
    bytes: &'a mut [u8],
}

impl<'a> Shares<'a> {
    pub(super) fn new(variable: &'a Variable, bytes: &'a mut [u8]) -> Self {
        Self { variable, start: 0, bytes }
    }

    /// Splits off the shares of all tiles up to and including `tile`.
    pub(super) fn up_to(&mut self, tile: TileId) -> Self {
        let start = self.start;
        let end = byte_range(self.variable, tile).end;
        let bytes;
        (bytes, self.bytes) = std::mem::take(&mut self.bytes).split_at_mut(end - start);
        self.start = end;
        Self { variable: self.variable, start, bytes }
    }

    pub(super) fn dtype(&self) -> DType {
        self.variable.dtype
    }

    pub(super) fn of(&mut self, tile: TileId) -> &mut [u8] {
        let range = byte_range(self.variable, tile);
        &mut self.bytes[range.start - self.start..range.end - self.start]
    }
}

/// Where a tile's share lies in its variable's buffer.
pub(super) fn byte_range(variable: &Variable, tile: TileId) -> Range<usize> {
    let addresses = variable.footprint().addresses(tile);
    let size = variable.dtype.host_bytes();
    addresses.start * size..addresses.end * size
}

/// Has `fill` write the share of each tile that a route delivers to, given that tile's pattern.
pub(super) fn fill_shares(
    variable: &Variable,
    buffer: &mut [u8],
    route: &Route,
    threads: Threads,
    fill: impl Fn(usize, &mut [u8]) + Sync,
) {
    let receivers: Vec<(TileId, usize)> = route.wanted.tiles().collect();
    let mut shares = Shares::new(variable, buffer);
    let jobs = batches(receivers.len(), threads).map(|batch| {
        let (last, _) = receivers[batch.end - 1];
        (shares.up_to(last), batch)
    });
    threads.map(jobs.collect(), |(mut shares, batch)| {
        for &(tile, pattern) in &receivers[batch] {
            fill(pattern, shares.of(tile));
        }
    });
}
