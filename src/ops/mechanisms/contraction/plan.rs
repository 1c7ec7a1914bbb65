//! The planner: the split over the tiles with the fewest estimated cycles within the memory share.
//! As in PopLibs, it does not look at the layouts that the operands already have.

use super::Contraction;
use super::cycles::{self, Sizes, amp_depth};
use crate::error::Result;
use crate::ops::mechanisms::partition::{Block, Partition, Spread, for_each_split};
use crate::ops::mechanisms::reduce::combine_estimate;
use crate::program::{ProgramBuilder, guess_cycles};
use crate::tensor::shape::{
    MAX_ELEMENTS, checked_len, coordinates, even_cuts, inverse, pick, strides,
};
use crate::tensor::{DType, Mapping, TileId};
use crate::tiles::Target;

// The dimensions of the work. The taps of each axis of the field follow, and then its outputs.
pub(super) const GROUP: usize = 0;
pub(super) const ROW: usize = 1;
pub(super) const COLUMN: usize = 2;
pub(super) const INNER: usize = 3;
pub(super) const FIELD: usize = 4;

const PARTIAL_BYTES: usize = 4;
/// Channels that the matrix unit makes at once, and so the unit in which columns are cut.
const CHANNEL_GRAIN: usize = 8;
const MAX_PASSES: usize = 64;

pub(crate) struct Plan {
    pub(super) problem: Contraction,
    /// Its dimensions are in the order that numbers the tiles.
    partition: Partition,
    /// Each dimension's place in the partition.
    places: Vec<usize>,
    /// The inner elements are taken in this many passes, one after another, to save memory.
    pub(super) passes: usize,
    /// `[shares, rows, outputs.., groups, columns]`.
    pub(super) partials: Mapping,
}

/// A split's bytes over the memory share, and its cycles.
type Cost = (usize, u64);

struct Search<'a> {
    problem: &'a Contraction,
    target: &'a Target,
    lens: Vec<usize>,
    grains: Vec<usize>,
}

impl Search<'_> {
    /// The largest block's length along a dimension.
    fn size(&self, split: &[usize], dim: usize) -> usize {
        (self.lens[dim].div_ceil(self.grains[dim] * split[dim]) * self.grains[dim])
            .min(self.lens[dim])
    }

    /// The cost, the passes, and the dimension whose tiles should be neighbours. `None` if the split
    /// cannot beat `best`.
    fn guess(&self, split: &[usize], best: Cost) -> Option<(Cost, usize, usize)> {
        let (Self { problem, target, .. }, axes) = (self, self.problem.field.len());
        let mut sizes = problem.sizes(|dim| self.size(split, dim));
        let beats = |cycles: u64| best.0 > 0 || cycles < best.1;
        if !beats(cycles::least(target, problem.dtype, &sizes)) {
            return None;
        }
        let (bytes, used) = (problem.dtype.tile_bytes(), split.iter().product::<usize>());
        let shares: usize = split[INNER..FIELD + axes].iter().product();
        let (left, right, partials) =
            (sizes.left() * bytes, sizes.right() * bytes, sizes.results() * PARTIAL_BYTES);
        if shares > 1 && used * sizes.results() > MAX_ELEMENTS {
            return None;
        }
        let share = target.planning_bytes();
        let most_passes =
            MAX_PASSES.min(self.lens[INNER].div_ceil(self.grains[INNER]) / split[INNER]);
        let passes =
            (left + right).div_ceil(share.saturating_sub(partials).max(1)).clamp(1, most_passes);
        let excess = (partials
            + ((left + right) / passes).max(if shares > 1 { partials } else { 0 }))
        .saturating_sub(share);
        sizes.inner = sizes.inner.div_ceil(passes);

        // Neighbouring tiles that share an operand receive it at double width.
        let saving = |dim: usize, bytes: usize| {
            if split[dim].is_multiple_of(2) && split[dim] > target.double_width_tiles {
                bytes / 2
            } else {
                0
            }
        };
        let sharing_right = [ROW]
            .into_iter()
            .chain(FIELD + axes..FIELD + 2 * axes)
            .map(|dim| (saving(dim, right), dim));
        let (saved, neighbours) =
            sharing_right.chain([(saving(COLUMN, left), COLUMN)]).max().unwrap_or((0, COLUMN));
        let receive =
            |port: usize, sent: usize| guess_cycles(target, port as f64, sent as f64, used) as u64;
        // A multicast crosses a link once however many want it, but goes along both rails to both ends,
        // which is four times the load that a single transfer puts on the middle links.
        let sharing = split[ROW] * split[FIELD + axes..].iter().product::<usize>();
        let multicast = 4 * (left * (used / split[COLUMN]) + right * (used / sharing));
        let receiving = receive((left + right - saved) / passes, multicast / passes);
        let all_passes = |kernel: u64| passes as u64 * (receiving + kernel);
        let least = all_passes(cycles::least(target, problem.dtype, &sizes));
        if excess > best.0 || !beats(least) {
            return None;
        }
        let summed = sizes.results().div_ceil(shares).max(CHANNEL_GRAIN.min(sizes.results()));
        let summing = match shares {
            1 => 0,
            _ => {
                receive(summed * shares * PARTIAL_BYTES, partials * used)
                    + combine_estimate(target, summed, shares, DType::F32).cycles()
            }
        };
        if !beats(least + summing) {
            return None;
        }
        let kernel = cycles::estimate(target, problem.dtype, &sizes, [false; 2]).cycles();
        Some(((excess, all_passes(kernel) + summing), passes, neighbours))
    }
}

impl Contraction {
    pub(super) fn sizes(&self, size: impl Fn(usize) -> usize) -> Sizes {
        let [groups, rows, columns, inner] = [GROUP, ROW, COLUMN, INNER].map(&size);
        let mut sizes = Sizes {
            groups,
            rows,
            inner,
            columns,
            outputs: 1,
            taps: 1,
            inputs: 1,
            line: 1,
            sparseness: 1,
        };
        for (axis, slide) in self.field.iter().enumerate() {
            let (taps, outputs) = (size(FIELD + axis), size(FIELD + self.field.len() + axis));
            sizes.outputs *= outputs;
            sizes.taps *= taps;
            let inputs = slide.extent(outputs, taps);
            sizes.inputs *= inputs;
            sizes.sparseness *= slide.spacing.max(outputs.max(taps) / inputs);
            sizes.line = if outputs > 1 { outputs } else { sizes.line };
        }
        sizes
    }
}

impl Plan {
    pub(super) fn best(problem: &Contraction, target: &Target) -> Result<Self> {
        let Contraction { dtype, groups, rows, inner, columns, ref field, has_channel_rows } =
            *problem;
        let (taps, outputs) =
            (field.iter().map(|slide| slide.taps), field.iter().map(|slide| slide.output));
        let lens: Vec<usize> =
            [groups, rows, columns, inner].into_iter().chain(taps).chain(outputs).collect();
        let mut grains = vec![1; lens.len()];
        // Where each group has one channel, the groups are what is stored together.
        grains[GROUP] = if columns == 1 && (inner == 1 || has_channel_rows && rows == 1) {
            CHANNEL_GRAIN
        } else {
            1
        };
        grains[ROW] = if has_channel_rows { CHANNEL_GRAIN } else { 1 };
        grains[INNER] = if has_channel_rows && !field.is_empty() { 1 } else { amp_depth(dtype) };
        grains[COLUMN] = CHANNEL_GRAIN;
        let units: Vec<usize> =
            lens.iter().zip(&grains).map(|(len, &grain)| len.div_ceil(grain)).collect();
        let search = Search { problem, target, lens, grains };
        let mut best = ((usize::MAX, u64::MAX), 1, COLUMN, vec![1; units.len()]);
        for_each_split(&units, target.total_tiles(), &mut |split| {
            if let Some((cost, passes, neighbours)) =
                search.guess(split, best.0).filter(|guess| guess.0 < best.0)
            {
                best = (cost, passes, neighbours, split.to_vec());
            }
        });

        let (_, passes, neighbours, split) = best;
        let mut order: Vec<usize> = (0..units.len()).collect();
        order.sort_by_key(|&dim| (dim == neighbours, dim != GROUP));
        let cuts = |&dim: &usize| {
            even_cuts(units[dim], split[dim])
                .into_iter()
                .map(|cut| (cut * search.grains[dim]).min(search.lens[dim]))
                .collect()
        };
        let (partition, places) =
            (Partition { cuts: order.iter().map(cuts).collect() }, inverse(&order));
        let partials = partials(&partition, &places, field.len())?;
        Ok(Self { problem: problem.clone(), partition, places, passes, partials })
    }

    /// Each tile's block, by dimension.
    pub(super) fn blocks(&self) -> Vec<Block> {
        let by_dimension = |block: Block| self.places.iter().map(|&at| block[at].clone()).collect();
        self.partition.blocks().into_iter().map(by_dimension).collect()
    }

    /// How many tiles add to each element of the result.
    pub(super) fn shares(&self) -> usize {
        self.partials.shape()[0]
    }

    fn spread(&self, dims: impl Iterator<Item = usize>, shape: Option<&[usize]>) -> Spread {
        let axis = |(axis, dim): (usize, usize)| {
            let cuts = &self.partition.cuts[self.places[dim]];
            let (len, size) = (cuts[cuts.len() - 1], shape.map(|shape| shape[axis]));
            (self.places[dim], cuts.iter().map(|cut| cut * size.unwrap_or(len) / len).collect())
        };
        self.partition.spread_over(
            &dims.enumerate().map(axis).collect::<Vec<_>>(),
            amp_depth(self.problem.dtype),
        )
    }

    /// Each block of the left operand, which has this shape, spread over the tiles that use it.
    pub(crate) fn left_mapping(&self, shape: &[usize]) -> Mapping {
        self.spread(dims(ROW, 1, INNER, self.problem.field.len()), Some(shape)).mapping()
    }

    /// Takes a shape only to match [`Self::left_mapping`]: the taps are never thinned.
    pub(crate) fn right_mapping(&self, _: &[usize]) -> Mapping {
        self.spread(dims(INNER, 0, COLUMN, self.problem.field.len()), None).mapping()
    }

    pub(super) fn result(&self) -> Spread {
        self.spread(dims(ROW, 1, COLUMN, self.problem.field.len()), None)
    }

    pub(super) fn describe(&self, builder: &mut ProgramBuilder) {
        let (cuts, axes) = (pick(&self.partition.cuts, &self.places), self.problem.field.len());
        let names = ["groups", "rows", "columns", "inner elements"].map(str::to_owned).into_iter();
        let of_field = ["taps", "outputs"]
            .into_iter()
            .flat_map(|what| (0..axes).map(move |axis| format!("{what} along axis {axis}")));
        let parts = names.chain(of_field).zip(&cuts).filter(|(_, cuts)| cuts[cuts.len() - 1] > 1);
        let parts: Vec<String> = parts
            .map(|(name, cuts)| match (cuts[cuts.len() - 1], cuts.len() - 1) {
                (len, 1) => format!("{len} {name} whole"),
                (len, parts) => format!("{len} {name} in {parts} parts"),
            })
            .collect();
        builder.describe(format!(
            "the work is cut over {} tiles: {}",
            self.partials.footprint().tiles().len(),
            parts.join(", ")
        ));
        if self.passes > 1 {
            builder.describe(format!(
                "the inner elements go in {} serial passes, to stay within the memory share",
                self.passes
            ));
        }
        if self.shares() > 1 {
            builder.describe(format!(
                "{} tiles add to each result, so their partials are exchanged and summed",
                self.shares()
            ));
        }
    }
}

/// The dimensions of a tensor's axes. `part` is 0 for the field's taps and 1 for its outputs.
pub(super) fn dims(
    first: usize,
    part: usize,
    last: usize,
    axes: usize,
) -> impl Iterator<Item = usize> {
    [first].into_iter().chain(FIELD + part * axes..FIELD + (part + 1) * axes).chain([GROUP, last])
}

fn partials(partition: &Partition, places: &[usize], axes: usize) -> Result<Mapping> {
    let summed = INNER..FIELD + axes;
    let all: Vec<usize> =
        summed.clone().chain(dims(ROW, 1, COLUMN, axes)).map(|dim| places[dim]).collect();
    let (counts, tile_strides) =
        (pick(&partition.counts(), &all), pick(&strides(&partition.counts()), &all));
    let tile = |block| {
        TileId::new(
            coordinates(block, &counts)
                .iter()
                .zip(&tile_strides)
                .map(|(at, stride)| at * stride)
                .sum(),
        )
    };
    let shares: usize = counts[..summed.len()].iter().product();
    let cuts = [vec![(0..=shares).collect()], pick(&partition.cuts, &all[summed.len()..])].concat();
    checked_len(&cuts.iter().map(|cuts: &Vec<usize>| cuts[cuts.len() - 1]).collect::<Vec<_>>())?;
    Ok(Mapping::grid(&cuts, (0..counts.iter().product()).map(tile).collect()))
}
