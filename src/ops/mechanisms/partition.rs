//! Work that is cut along several dimensions, one block to a tile.

use std::ops::Range;

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64;

use super::planner::best_splits;
use crate::tensor::shape::{coordinates, even_cuts, offsets, pick, strides, sums};
use crate::tensor::{Mapping, RegionsBuilder, TileId, TileRange};

/// A range along each dimension.
pub(crate) type Block = SmallVec<[Range<usize>; 8]>;

/// Makes a block without `collect`, which would be most of the time that planners spend on a tile.
#[inline]
pub(crate) fn block_of(dims: usize, range: impl Fn(usize) -> Range<usize>) -> Block {
    if dims > Block::new().inline_size() {
        return (0..dims).map(range).collect();
    }
    Block::from_buf_and_len(
        std::array::from_fn(|dim| if dim < dims { range(dim) } else { 0..0 }),
        dims,
    )
}

/// A grid of blocks. They go to the tiles in row-major order, so those that differ only in the last dimension
/// are neighbours, and can receive what they share at double width.
#[derive(Clone, Debug)]
pub(crate) struct Partition {
    pub(crate) cuts: Vec<Vec<usize>>,
    pub(crate) on: TileRange,
}

impl Partition {
    pub(crate) fn even(lens: &[usize], counts: &[usize], on: TileRange) -> Self {
        Self {
            on,
            cuts: lens.iter().zip(counts).map(|(&len, &count)| even_cuts(len, count)).collect(),
        }
    }

    pub(crate) fn counts(&self) -> Vec<usize> {
        self.cuts.iter().map(|cuts| cuts.len() - 1).collect()
    }

    pub(crate) fn tiles(&self) -> Vec<TileId> {
        (0..self.counts().iter().product()).map(|nth| self.on.tile(nth)).collect()
    }

    /// Each tile's block.
    pub(crate) fn blocks(&self) -> Vec<Block> {
        self.blocks_along(&(0..self.cuts.len()).collect::<Vec<_>>())
    }

    /// Each tile's ranges along these dimensions.
    pub(crate) fn blocks_along(&self, dims: &[usize]) -> Vec<Block> {
        let counts = self.counts();
        let mut at = vec![0; self.cuts.len()];
        let next = |_| {
            let range = |dim: usize| self.cuts[dim][at[dim]]..self.cuts[dim][at[dim] + 1];
            let block = block_of(dims.len(), |nth| range(dims[nth]));
            for (at, &count) in at.iter_mut().zip(&counts).rev() {
                *at = if *at + 1 < count { *at + 1 } else { 0 };
                if *at > 0 {
                    break;
                }
            }
            block
        };
        (0..counts.iter().product()).map(next).collect()
    }

    /// Lays out a tensor whose axes follow some of the dimensions. Each axis comes as its dimension and its
    /// own cut points, which may differ from the dimension's. Where several tiles share a block of the
    /// tensor, the block is spread among them, in multiples of `run` elements along the innermost axis.
    pub(crate) fn spread_over(&self, axes: &[(usize, Vec<usize>)], run: usize) -> Spread {
        self.spread_among(axes, &innermost_grain(axes, run), usize::MAX)
    }

    /// As [`Self::spread_over`], with a grain for each axis, and among at most `most` of the tiles that
    /// share a block.
    pub(crate) fn spread_among(
        &self,
        axes: &[(usize, Vec<usize>)],
        grains: &[usize],
        most: usize,
    ) -> Spread {
        let axis_dims: Vec<usize> = axes.iter().map(|&(dim, _)| dim).collect();
        let axis_cuts: Vec<&[usize]> = axes.iter().map(|(_, cuts)| &cuts[..]).collect();
        let counts = self.counts();
        let tile_strides = strides(&self.counts());
        let others: Vec<usize> = (0..counts.len()).filter(|dim| !axis_dims.contains(dim)).collect();
        let other_counts: Vec<usize> = others.iter().map(|&dim| counts[dim]).collect();
        let longest =
            |cuts: &[usize]| cuts.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0);
        let mut lens: Vec<usize> = axis_cuts.iter().map(|cuts| longest(cuts)).collect();
        let grains: Vec<usize> =
            grains.iter().zip(&lens).map(|(&grain, &len)| grain.min(len).max(1)).collect();
        // A last, short grain joins the one before it, since alone it would have to be unpacked.
        let units = |len: usize, grain: usize| (len / grain).max(1);
        for (len, &grain) in lens.iter_mut().zip(&grains) {
            *len = units(*len, grain);
        }
        // The search starts from the innermost axis, so that of equal cuts the one with the longest runs wins.
        lens.reverse();
        let largest = |split: &[usize]| {
            lens.iter().zip(split).map(|(len, &count)| len.div_ceil(count)).product::<usize>()
        };
        let sharers: usize = other_counts.iter().product();
        let mut pieces = best_splits(&lens, sharers.min(most), 1, largest).remove(0);
        pieces.reverse();

        let refine = |axis: usize| {
            let mut cuts = vec![0];
            let grain = grains[axis];
            for pair in axis_cuts[axis].windows(2) {
                let count = units(pair[1] - pair[0], grain);
                let end = |&cut: &usize| if cut == count { pair[1] } else { pair[0] + cut * grain };
                cuts.extend(even_cuts(count, pieces[axis])[1..].iter().map(end));
            }
            cuts
        };
        let cuts: Vec<Vec<usize>> = (0..axes.len()).map(refine).collect();
        let shape: Vec<usize> = cuts.iter().map(|cuts| cuts.len() - 1).collect();
        // Each piece's block has some users, which take its pieces in order.
        let by_axis = |term: &dyn Fn(usize, usize) -> usize| {
            sums(
                shape.iter().enumerate().map(|(axis, &len)| (0..len).map(move |at| term(axis, at))),
            )
        };
        let piece_strides = strides(&pieces);
        let firsts = by_axis(&|axis, at| at / pieces[axis] * tile_strides[axis_dims[axis]]);
        let users = by_axis(&|axis, at| at % pieces[axis] * piece_strides[axis]);
        let apart = offsets(&other_counts, &pick(&tile_strides, &others));
        // A few users are taken at even steps, from a start that differs between tensors, so that no
        // tile is always among them.
        let step = sharers / sharers.min(most);
        let start = dithered(axis_cuts.iter().map(|cuts| cuts[cuts.len() - 1]), step);
        Spread {
            tiles: firsts
                .iter()
                .zip(users)
                .map(|(first, user)| self.on.tile(first + apart[start + user * step]))
                .collect(),
            grid: Self { cuts, on: self.on },
        }
    }
}

/// A grain for each axis: `run` for the innermost that has several elements, and 1 for the others.
pub(crate) fn innermost_grain(axes: &[(usize, Vec<usize>)], run: usize) -> Vec<usize> {
    let innermost = axes.iter().rposition(|(_, cuts)| cuts[cuts.len() - 1] > 1);
    (0..axes.len()).map(|axis| if Some(axis) == innermost { run } else { 1 }).collect()
}

/// One of `choices`, which is the same for equal sizes and as if random for others. PopLibs picks the
/// tile on which some work starts in this way.
pub(crate) fn dithered(sizes: impl IntoIterator<Item = usize>, choices: usize) -> usize {
    let bytes: Vec<u8> = sizes.into_iter().flat_map(|size| (size as u64).to_le_bytes()).collect();
    (xxh3_64(&bytes) % choices as u64) as usize
}

/// A tensor's blocks and their tiles, each tile having at most one.
pub(crate) struct Spread {
    grid: Partition,
    tiles: Vec<TileId>,
}

impl Spread {
    pub(crate) fn mapping(&self) -> Mapping {
        Mapping::grid(&self.grid.cuts, self.tiles.clone())
    }

    /// The same blocks, each on the tile that `tile_for` gives for the number of its present one.
    pub(crate) fn moved(mut self, tile_for: impl Fn(usize) -> TileId) -> Self {
        for tile in &mut self.tiles {
            *tile = tile_for(tile.index());
        }
        self
    }

    /// The blocks that hold anything, by ascending tile.
    pub(crate) fn blocks(&self) -> impl Iterator<Item = (TileId, Block)> {
        let cuts = &self.grid.cuts;
        let counts = self.grid.counts();
        let mut order: Vec<_> = self.tiles.iter().copied().zip(0..).collect();
        order.sort_unstable();
        let with_block = move |(tile, number)| {
            let at = coordinates(number, &counts);
            (tile, block_of(cuts.len(), |dim| cuts[dim][at[dim]]..cuts[dim][at[dim] + 1]))
        };
        order.into_iter().map(with_block).filter(|(_, block)| volume(block) > 0)
    }
}

pub(crate) fn volume(block: &[Range<usize>]) -> usize {
    block.iter().map(Range::len).product()
}

/// Regions in which each tile wants one box of a tensor of `shape`.
pub(crate) fn boxes<B: AsRef<[Range<usize>]>>(
    shape: &[usize],
    wanted: impl IntoIterator<Item = (TileId, B)>,
) -> RegionsBuilder {
    let mut regions = RegionsBuilder::default();
    for (tile, ranges) in wanted {
        regions.block(shape, ranges.as_ref());
        regions.give_to(tile);
    }
    regions
}
