//! Sets of IPUs.

use std::ops::{BitOr, Range};

use super::target::{MAX_IPUS, Target};
use crate::tensor::TileId;

const WORD_BITS: usize = u64::BITS as usize;

/// Some IPUs of one replica.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct IpuSet([u64; MAX_IPUS.div_ceil(WORD_BITS)]);

impl IpuSet {
    pub(crate) fn one(ipu: usize) -> Self {
        [ipu].into_iter().collect()
    }

    /// The IPUs that hold these tiles.
    pub(crate) fn of_tiles(tiles: impl IntoIterator<Item = TileId>, target: &Target) -> Self {
        let mut tiles = tiles.into_iter();
        if target.ipus == 1 {
            return tiles.next().map_or_else(Self::default, |_| Self::one(0));
        }
        tiles.map(|tile| tile.index() / target.tiles).collect()
    }

    /// In ascending order.
    pub(crate) fn iter(self) -> impl Iterator<Item = usize> {
        self.0.into_iter().enumerate().flat_map(|(word, bits)| {
            let remaining =
                std::iter::successors(Some(bits), |bits| Some(bits & bits.wrapping_sub(1)));
            remaining
                .take_while(|&bits| bits != 0)
                .map(move |bits| word * WORD_BITS + bits.trailing_zeros() as usize)
        })
    }

    pub(crate) fn first(self) -> Option<usize> {
        self.iter().next()
    }

    pub(crate) fn len(self) -> usize {
        self.0.iter().map(|bits| bits.count_ones() as usize).sum()
    }

    /// Each run of neighbouring IPUs.
    pub(crate) fn ranges(self) -> Vec<Range<usize>> {
        let ipus: Vec<usize> = self.iter().collect();
        ipus.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len()).collect()
    }
}

impl FromIterator<usize> for IpuSet {
    fn from_iter<I: IntoIterator<Item = usize>>(ipus: I) -> Self {
        let mut set = Self::default();
        for ipu in ipus {
            set.0[ipu / WORD_BITS] |= 1 << (ipu % WORD_BITS);
        }
        set
    }
}

impl BitOr for IpuSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}
