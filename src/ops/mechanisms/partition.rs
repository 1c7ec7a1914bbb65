//! Work that is cut along several dimensions, one block to a tile: the frame of every planner.

use std::ops::Range;
use std::rc::Rc;

use smallvec::SmallVec;

use crate::error::{Result, ensure};
use crate::program::Site;
use crate::tensor::shape::{coordinates, even_cuts, strides};
use crate::tensor::{Mapping, RegionsBuilder, TileId, TileRange};
use std::sync::Arc;

/// A range along each dimension.
pub(crate) type Block = SmallVec<[Range<usize>; 8]>;

/// Past the first few, the numbers of parts that are tried grow by one part in this many (assumed).
const GROWTH_DIVISOR: usize = 5;

/// Numbers of parts worth trying for `len`, up to `most`: each gives smaller parts than the last.
fn counts(len: usize, most: usize) -> impl Iterator<Item = usize> {
    let most = most.min(len).max(1);
    let fewest_for_size = move |count: usize| len.max(1).div_ceil(len.max(1).div_ceil(count));
    std::iter::successors(Some(1), move |&count| {
        let smaller = len
            .div_ceil(count)
            .checked_sub(1)
            .filter(|&size| size > 0)
            .map(|size| len.div_ceil(size))?;
        (smaller <= most)
            .then(|| fewest_for_size((count + count / GROWTH_DIVISOR).clamp(smaller, most)))
    })
}

/// Visits ways of cutting dimensions of `lens` into at most `tiles` blocks.
pub(crate) fn for_each_split(lens: &[usize], tiles: usize, visit: &mut impl FnMut(&[usize])) {
    /// For each dimension, its [`counts`] by the tiles that are left for it.
    type Known = [Vec<Option<Rc<[usize]>>>];
    fn extend(
        lens: &[usize],
        tiles: usize,
        known: &mut Known,
        split: &mut Vec<usize>,
        visit: &mut impl FnMut(&[usize]),
    ) {
        let Some(&len) = lens.get(split.len()) else { return visit(split) };
        let most = tiles.min(len);
        let counts = known[split.len()][most].get_or_insert_with(|| counts(len, most).collect());
        for &count in counts.clone().iter() {
            split.push(count);
            match split.len() == lens.len() {
                true => visit(split),
                false => extend(lens, tiles / count, known, split, visit),
            }
            split.pop();
        }
    }
    let mut known = Vec::from_iter(lens.iter().map(|len| vec![None; tiles.min(*len) + 1]));
    extend(lens, tiles, &mut known, &mut Vec::new(), visit);
}

/// How work is cut over tiles and in time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Split {
    /// Along each dimension. Each block gets a tile.
    pub(crate) parts: Vec<usize>,
    /// A tile takes its block in this many passes, one after another, to save memory.
    pub(crate) passes: usize,
    /// The dimension that the passes cut, if that is not the usual one.
    pub(crate) serial: Option<usize>,
    /// The dimension whose tiles are neighbours, if that is not the last.
    pub(crate) innermost: Option<usize>,
}

impl Split {
    /// For a planner that has no `serial` or `near`.
    pub(crate) fn check_plain(&self, most_passes: usize) -> Result<()> {
        ensure!(
            self.serial.is_none() && self.innermost.is_none(),
            "only a product takes `serial` and `near`"
        );
        self.check_passes(most_passes)
    }

    pub(crate) fn check_passes(&self, most: usize) -> Result<()> {
        ensure!(self.passes <= most, "`passes` can be at most {most} here, not {}", self.passes);
        Ok(())
    }
}

/// One along which work can be cut.
pub(crate) struct Dimension {
    pub(crate) name: String,
    pub(crate) most_parts: usize,
}

impl Dimension {
    pub(crate) fn all(names: impl IntoIterator<Item = String>, most_parts: &[usize]) -> Vec<Self> {
        let each = names.into_iter().zip(most_parts);
        each.map(|(name, &most_parts)| Self { name, most_parts }).collect()
    }
}

/// Work that can be cut in many ways, and a guess at what each costs.
pub(crate) trait Planner {
    /// Then it has no splits.
    fn is_empty(&self) -> bool {
        false
    }

    fn dimensions(&self) -> Vec<Dimension>;

    /// The `most` best.
    fn splits(&self, site: Site<'_>, most: usize) -> Result<Arc<Vec<Split>>>;

    /// Splits that would be good if this input stayed on the tiles, from those that keep least of it.
    fn resident_splits(&self, _: Site<'_>, _input: usize) -> Result<Vec<Split>> {
        Ok(Vec::new())
    }

    /// Refuses passes that it cannot make. The parts suit its dimensions.
    fn check(&self, split: &Split) -> Result<()>;
}

/// The cheapest few of what is offered to it; of equals, the first.
pub(crate) struct Shortlist<C, T> {
    most: usize,
    kept: Vec<(C, T)>,
}

impl<C: PartialOrd + Copy, T> Shortlist<C, T> {
    pub(crate) fn new(most: usize) -> Self {
        Self { most, kept: Vec::new() }
    }

    /// The cost that an offer must beat, once the list is full.
    pub(crate) fn bar(&self) -> Option<C> {
        self.kept.get(self.most - 1).map(|last| last.0)
    }

    pub(crate) fn offer(&mut self, cost: C, make: impl FnOnce() -> T) {
        if self.bar().is_none_or(|bar| cost < bar) {
            self.kept.insert(self.kept.partition_point(|kept| kept.0 <= cost), (cost, make()));
            self.kept.truncate(self.most);
        }
    }

    pub(crate) fn into_vec(self) -> Vec<T> {
        self.kept.into_iter().map(|kept| kept.1).collect()
    }
}

/// The `most` splits that `cost` puts lowest; of equals, first those that cut the later dimensions most.
pub(crate) fn best_splits<C: PartialOrd + Copy>(
    lens: &[usize],
    tiles: usize,
    most: usize,
    mut cost: impl FnMut(&[usize]) -> C,
) -> Vec<Vec<usize>> {
    let mut best = Shortlist::new(most);
    for_each_split(lens, tiles, &mut |split| best.offer(cost(split), || split.to_vec()));
    best.into_vec()
}

/// Blocks go to the tiles in row-major order, so those that differ only in the last dimension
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
        self.cuts.iter().fold(vec![Block::new()], |mut outer, cuts| {
            if let [start, end] = cuts[..] {
                outer.iter_mut().for_each(|block| block.push(start..end));
                return outer;
            }
            let with = |block: &Block, cut: &[usize]| {
                let mut block = block.clone();
                block.push(cut[0]..cut[1]);
                block
            };
            outer
                .iter()
                .flat_map(|block| cuts.windows(2).map(move |cut| with(block, cut)))
                .collect()
        })
    }

    /// A mapping for a tensor whose axes follow the dimensions `dims`. Where several tiles share a
    /// block of it, the block is spread among them, in multiples of `run` elements along the
    /// innermost axis.
    pub(crate) fn spread(&self, dims: &[usize], run: usize) -> Mapping {
        let axes: Vec<_> = dims.iter().map(|&dim| (dim, self.cuts[dim].clone())).collect();
        self.spread_over(&axes, run).mapping()
    }

    /// As [`Self::spread`], for axes that are cut at other points than their dimensions are.
    pub(crate) fn spread_over(&self, axes: &[(usize, Vec<usize>)], run: usize) -> Spread {
        let (counts, tile_strides) = (self.counts(), strides(&self.counts()));
        let others: Vec<usize> =
            (0..counts.len()).filter(|dim| axes.iter().all(|axis| axis.0 != *dim)).collect();
        let other_counts: Vec<usize> = others.iter().map(|&dim| counts[dim]).collect();
        let longest =
            |cuts: &[usize]| cuts.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0);
        let mut lens: Vec<usize> = axes.iter().map(|axis| longest(&axis.1)).collect();
        let innermost = axes.iter().rposition(|axis| axis.1[axis.1.len() - 1] > 1);
        let grain =
            |axis: usize| if Some(axis) == innermost { run.min(lens[axis]).max(1) } else { 1 };
        let grains: Vec<usize> = (0..axes.len()).map(grain).collect();
        // A last, short grain joins the one before it, since alone it would have to be unpacked.
        let units = |len: usize, grain: usize| (len / grain).max(1);
        lens.iter_mut().zip(&grains).for_each(|(len, &grain)| *len = units(*len, grain));
        // Searched from the innermost axis, so that of equal cuts the one with the longest runs wins.
        lens.reverse();
        let largest = |split: &[usize]| {
            lens.iter().zip(split).map(|(len, &count)| len.div_ceil(count)).product::<usize>()
        };
        let mut pieces = best_splits(&lens, other_counts.iter().product(), 1, largest).remove(0);
        pieces.reverse();

        let refine = |axis: usize| {
            let (mut cuts, grain) = (vec![0], grains[axis]);
            for pair in axes[axis].1.windows(2) {
                let count = units(pair[1] - pair[0], grain);
                let end = |&cut: &usize| if cut == count { pair[1] } else { pair[0] + cut * grain };
                cuts.extend(even_cuts(count, pieces[axis])[1..].iter().map(end));
            }
            cuts
        };
        let cuts: Vec<Vec<usize>> = (0..axes.len()).map(refine).collect();
        let shape: Vec<usize> = cuts.iter().map(|cuts| cuts.len() - 1).collect();
        let tile = |block: usize| {
            let (mut tile, mut user) = (0, 0);
            for ((at, axis), &count) in
                coordinates(block, &shape).into_iter().zip(axes).zip(&pieces)
            {
                (tile, user) =
                    (tile + at / count * tile_strides[axis.0], user * count + at % count);
            }
            let shared = coordinates(user, &other_counts).into_iter().zip(&others);
            self.on.tile(tile + shared.map(|(at, &dim)| at * tile_strides[dim]).sum::<usize>())
        };
        Spread {
            tiles: (0..shape.iter().product()).map(tile).collect(),
            grid: Self { cuts, on: self.on },
        }
    }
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

    /// The blocks that hold anything, by ascending tile.
    pub(crate) fn blocks(&self) -> Vec<(TileId, Block)> {
        let mut blocks: Vec<_> = self.tiles.iter().copied().zip(self.grid.blocks()).collect();
        blocks.retain(|block| volume(&block.1) > 0);
        blocks.sort_unstable_by_key(|block| block.0);
        blocks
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_give_ever_smaller_parts_and_reach_the_most() {
        assert_eq!(counts(10, 100).collect::<Vec<_>>(), [1, 2, 3, 4, 5, 10]);
        assert_eq!(counts(1_000_000, 368).last(), Some(368));
        assert_eq!(counts(0, 8).collect::<Vec<_>>(), [1]);
    }
}
