//! Identities: of tiles, variables, programs and structures.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering};

use serde::Serialize;
use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_128;

/// A tile, numbered through all IPUs.
///
/// ```
/// assert_eq!(ipusim::TileId::new(1472).index(), 1472);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct TileId(u32);

impl TileId {
    /// The tile with this number. Whether a target has it is checked where it is used.
    pub fn new(index: usize) -> Self {
        Self(index.try_into().unwrap_or(u32::MAX))
    }

    /// The tile's number.
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// Searches entries that are in ascending order of tile. Their tiles are usually consecutive,
    /// or every other one, and then no search is needed.
    #[inline]
    pub(super) fn position_in<T>(
        self,
        entries: &[T],
        tile: impl Fn(&T) -> Self,
    ) -> Result<usize, usize> {
        let likely = self.0.wrapping_sub(entries.first().map_or(0, |first| tile(first).0)) as usize;
        if entries.get(likely).is_some_and(|entry| tile(entry) == self) {
            return Ok(likely);
        }
        if entries.get(likely / 2).is_some_and(|entry| tile(entry) == self) {
            return Ok(likely / 2);
        }
        entries.binary_search_by_key(&self, tile)
    }
}

impl fmt::Display for TileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Neighbouring tiles, at least one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct TileRange {
    pub(crate) start: usize,
    pub(crate) end: usize,
}

impl TileRange {
    pub(crate) fn new(start: usize, len: usize) -> Self {
        Self { start, end: start + len }
    }

    pub(crate) fn len(self) -> usize {
        self.end - self.start
    }

    /// Its `nth` tile. The count wraps round after the last.
    pub(crate) fn tile(self, nth: usize) -> TileId {
        TileId::new(self.start + nth % self.len())
    }

    /// The inverse of [`Self::tile`].
    pub(crate) fn place_of(self, tile: TileId) -> usize {
        tile.index() - self.start
    }

    pub(crate) fn contains(self, tile: TileId) -> bool {
        (self.start..self.end).contains(&tile.index())
    }

    /// The one IPU that it lies on, where each has `chip` tiles.
    pub(crate) fn ipu(self, chip: usize) -> Option<usize> {
        (self.start / chip == (self.end - 1) / chip).then_some(self.start / chip)
    }

    pub(crate) fn covers(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }
}

/// A variable of a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct VarId(u32);

impl VarId {
    /// Stands for storage that is being planned and does not exist.
    pub(crate) const PLANNED: Self = Self(u32::MAX);

    pub(crate) fn new(index: usize) -> Self {
        Self(index as u32)
    }

    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// Tells apart the programs of one process. It has no bearing on any result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ProgramId(u64);

impl ProgramId {
    pub(crate) fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A 128-bit hash that stands for a structure, so that equal plans are made and costed once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint(u128);

impl Fingerprint {
    pub(crate) fn of(structure: impl Hash) -> Self {
        let mut bytes = Bytes::default();
        structure.hash(&mut bytes);
        Self(xxh3_128(&bytes.0))
    }

    /// The fingerprint of the `nth` part of what this one stands for.
    pub(crate) fn joined(self, nth: u64) -> Self {
        Self(self.0.wrapping_add(nth.into()))
    }

    /// This is quicker than [`Self::of`] for a short list, and gives another value.
    pub(super) fn of_words(words: &[i32]) -> Self {
        Self(xxh3_128(bytemuck::cast_slice(words)))
    }
}

/// Most keys are short, and are quicker to collect and hash at once than to stream.
#[derive(Default)]
struct Bytes(SmallVec<[u8; 256]>);

impl Hasher for Bytes {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        xxh3_128(&self.0) as u64
    }
}
