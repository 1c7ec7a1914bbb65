//! The order that every sort follows, and sorting within one tile.

use crate::tensor::DType;
use crate::tensor::number::Number;
use crate::tiles::TileMemory;

/// Which way a sort goes. Either way NaN counts as above +inf, -0 as equal to +0, and equal keys
/// keep their order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Direction {
    Ascending,
    Descending,
}

/// A key on its way through a sort.
#[derive(Clone, Copy)]
pub(super) struct Entry<N> {
    rank: u64,
    pub(super) index: i64,
    pub(super) key: N,
}

impl<N> Entry<N> {
    /// What entries are sorted by. It differs for any two entries of a row.
    #[inline]
    pub(super) fn place(&self) -> (u64, i64) {
        (self.rank, self.index)
    }
}

impl Direction {
    pub(crate) fn descending_if(descending: bool) -> Self {
        if descending { Self::Descending } else { Self::Ascending }
    }

    /// A number that is lower for keys that come first.
    #[inline]
    pub(super) fn rank<N: Number>(self, key: N) -> u64 {
        const SIGN: u64 = 1 << 63;
        let ascending = if N::DTYPE.is_float() {
            let bits = if key.is_nan() { SIGN - 1 } else { (key.to_f64() + 0.0).to_bits() };
            if bits & SIGN == 0 { bits | SIGN } else { !bits }
        } else if N::DTYPE.is_unsigned() {
            key.to_i64() as u64
        } else {
            key.to_i64() as u64 ^ SIGN
        };
        if self == Self::Ascending { ascending } else { !ascending }
    }

    #[inline]
    pub(super) fn entry<N: Number>(self, key: N, index: i64) -> Entry<N> {
        Entry { rank: self.rank(key), index, key }
    }

    pub(super) fn entries<N: Number>(self, keys: &[N], indices: &[i64]) -> Vec<Entry<N>> {
        keys.iter().zip(indices).map(|(&key, &index)| self.entry(key, index)).collect()
    }

    /// Appends the positions of the first `k` keys in order.
    pub(super) fn first_positions<N: Number>(self, keys: &[N], k: usize, positions: &mut Vec<i64>) {
        /// An f32 widened to f64 ends in this many bits that say nothing.
        const SPARE_BITS: u32 = 29;
        const POSITION: u64 = (1 << SPARE_BITS) - 1;
        let ranks = keys.iter().map(|&key| self.rank(key));
        if N::DTYPE == DType::F32 && keys.len() as u64 <= POSITION {
            // One word then holds rank and position, and sorts in half the time of a pair.
            let mut packed: Vec<u64> =
                ranks.zip(0..).map(|(rank, at)| rank & !POSITION | at).collect();
            positions.extend(first(&mut packed, k).iter().map(|word| (word & POSITION) as i64));
        } else {
            let mut pairs: Vec<(u64, u32)> = ranks.zip(0..).collect();
            positions.extend(first(&mut pairs, k).iter().map(|&(_, position)| i64::from(position)));
        }
    }
}

/// The lowest `k` items, in order.
fn first<T: Ord>(items: &mut [T], k: usize) -> &[T] {
    if k < items.len() {
        items.select_nth_unstable(k);
    }
    items[..k].sort_unstable();
    &items[..k]
}

/// Writes entries to a kernel's outputs: the indices, then the keys if it has an output for them.
pub(super) fn store<N: Number>(memory: &mut TileMemory<'_>, entries: &[Entry<N>]) {
    memory.store(0, &entries.iter().map(|entry| entry.index).collect::<Vec<_>>());
    if memory.outputs.len() > 1 {
        memory.store(1, &entries.iter().map(|entry| entry.key).collect::<Vec<_>>());
    }
}
