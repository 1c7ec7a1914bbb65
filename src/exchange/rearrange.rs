//! On-tile copies: local elements, and the packing of ragged data around an exchange.

use crate::tensor::Width;
use crate::tensor::nest::Nest;
use crate::tiles::Target;

/// The exchange moves whole words of this many bytes.
pub(super) const WORD_BYTES: u64 = 4;

/// Half cycles for each piece of a copy besides its bytes, for pieces of whole vectors, whole words and
/// less. They restate PopLibs' regression (`ConvModel.cpp`) of 0.44, 3.125 and 5.15 cycles a byte
/// for pieces of 8, 4 and 2 bytes.
const PIECE_HALF_CYCLES: [u64; 3] = [5, 24, 20];

/// A message is packed if it has more short pieces than this (fitted).
const MAX_SHORT_SENDS: u64 = 16;
/// A message's pieces are short if their mean size is under this (fitted).
const SHORT_SEND_BYTES: u64 = 128;

/// Work for a tile's copy kernel.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CopyWork {
    pub(super) bytes: u64,
    pub(super) pieces: u64,
    /// Half cycles for the pieces, besides their bytes.
    overhead: u64,
}

impl CopyWork {
    /// Copying `bytes` in contiguous pieces, whose size `piece_bytes` decides what each costs.
    #[inline]
    pub(super) fn new(bytes: u64, pieces: u64, piece_bytes: u64) -> Self {
        let class = usize::from(!piece_bytes.is_multiple_of(8))
            + usize::from(!piece_bytes.is_multiple_of(WORD_BYTES));
        Self { bytes, pieces, overhead: pieces * PIECE_HALF_CYCLES[class] }
    }

    /// Copying `count` contiguous pieces of `piece_bytes` each.
    #[inline]
    pub(super) fn of_pieces(count: u64, piece_bytes: u64) -> Self {
        Self::new(count * piece_bytes, count, piece_bytes)
    }

    /// Putting one transfer's elements in place.
    #[inline]
    pub(super) fn of(nest: &Nest, width: Width) -> Self {
        let mut piece = 1;
        let mut rows = 1;
        let mut columns = 1;
        let mut matrices = 1;
        for level in nest.loops() {
            let count = level.count as u64;
            match (level.step.from, level.step.to) {
                (0 | 1, 1) => piece = count,
                (1, _) => matrices *= std::mem::replace(&mut columns, count),
                (_, 1) => rows = count,
                _ => matrices *= count,
            }
        }
        let pieces = matrices * rows * columns;
        let mut work = Self::of_pieces(pieces, width.bytes(piece));
        let element_bytes = width.bytes(1);
        if rows > 1 && columns > 1 && element_bytes > 1 {
            work.overhead =
                work.overhead.min(matrices * transposition(rows, columns, element_bytes));
        }
        work
    }

    #[inline]
    pub(super) fn add(&mut self, other: &Self) {
        self.bytes += other.bytes;
        self.pieces += other.pieces;
        self.overhead += other.overhead;
    }

    /// Cuts the same bytes into as many more pieces as `other` has.
    pub(super) fn add_pieces(&mut self, other: &Self) {
        self.add(&Self { bytes: 0, ..*other });
    }

    pub(super) fn remove(&mut self, other: &Self) {
        self.bytes -= other.bytes;
        self.pieces -= other.pieces;
        self.overhead -= other.overhead;
    }

    /// Whether the exchange cannot take these pieces as they lie.
    #[inline]
    pub(super) fn is_ragged(&self, target: &Target) -> bool {
        self.is_scattered(target) || !self.bytes.is_multiple_of(WORD_BYTES)
    }

    /// Whether sending the pieces one by one would take more code than packing them is worth.
    #[inline]
    pub(super) fn needs_much_code(&self) -> bool {
        self.pieces > MAX_SHORT_SENDS && self.bytes < self.pieces * SHORT_SEND_BYTES
    }

    /// Whether the pieces are too short for a kernel or a port to walk.
    #[inline]
    pub(super) fn is_scattered(&self, target: &Target) -> bool {
        self.pieces > 1 && self.bytes < self.pieces * target.fragment_bytes
    }

    /// A few words are copied one by one; more are worth starting the workers for.
    pub(super) fn cycles(&self, target: &Target) -> u64 {
        let words = self.bytes.div_ceil(WORD_BYTES).max(self.pieces);
        let streamed = self.bytes.div_ceil(target.copy_bytes) + self.overhead.div_ceil(2);
        (words * target.copy_word_cycles).min(target.copy_launch_cycles + streamed)
    }
}

/// What unpacking `bytes` that arrive in pieces of `piece_bytes` takes, by the engine's own rule, for
/// planners to choose by.
pub(crate) fn guess_unpacking(target: &Target, bytes: u64, piece_bytes: u64) -> u64 {
    let piece_bytes = piece_bytes.max(1);
    let is_whole = piece_bytes.is_multiple_of(WORD_BYTES)
        && (piece_bytes >= target.fragment_bytes || bytes <= piece_bytes);
    if is_whole { 0 } else { CopyWork::new(bytes, bytes / piece_bytes, piece_bytes).cycles(target) }
}

/// Half cycles in PopLibs' transposition kernels for one matrix (`popopsCycleEstimators.cpp`, release 2.0).
fn transposition(rows: u64, columns: u64, element_bytes: u64) -> u64 {
    if element_bytes == 2 {
        2 * (12 + rows.div_ceil(4) * (7 + columns))
    } else {
        22 + rows.div_ceil(2) * (6 + 3 * columns)
    }
}
