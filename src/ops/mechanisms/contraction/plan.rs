//! A contraction's blocks on the tiles, and the layouts that suit them.

use super::cycles::amp_depth;
use super::operands::Swap;
use super::problem::{CHANNEL_GRAIN, COLUMN, Contraction, FIELD, Field, GROUP, INNER, ROW, dims};
use crate::error::Result;
use crate::ops::mechanisms::partition::{Block, Partition, Spread, innermost_grain};
use crate::ops::mechanisms::planner::{Held, Split};
use crate::program::ProgramBuilder;
use crate::tensor::shape::{checked_len, even_cuts, fraction_of, inverse, offsets, pick, strides};
use crate::tensor::{Mapping, TileId, TileRange};

/// The most tiles that collect one block of an operand. More would be quicker, but every receiver has
/// exchange code for each of them (fitted).
const MOST_COLLECTORS: usize = 16;
/// The least of a product's weights that a tile is given (assumed, after PopLibs' `Convolution.cpp`).
const LEAST_PIECE_BYTES: usize = 256;

/// A contraction under one split.
pub(crate) struct TiledContraction {
    pub(super) problem: Contraction,
    /// Its dimensions are in the order that numbers the tiles.
    partition: Partition,
    /// Each dimension's place in the partition.
    places: Vec<usize>,
    /// Each block is taken in this many passes along the dimension `serial`, to save memory.
    pub(super) passes: usize,
    pub(super) serial: usize,
    /// The mapping of the partial sums, whose shape is `[shares, rows, outputs.., groups, columns]`.
    pub(super) partials: Mapping,
}

impl TiledContraction {
    pub(super) fn new(problem: &Contraction, split: &Split, on: TileRange) -> Result<Self> {
        let (lens, grains) = problem.lens_and_grains();
        let mut order: Vec<usize> = (0..lens.len()).collect();
        order.sort_by_key(|&dim| (Some(dim) == split.innermost, dim != GROUP));
        let cuts = |&dim: &usize| {
            let units = even_cuts(lens[dim].div_ceil(grains[dim]), split.parts[dim]);
            units.into_iter().map(|cut| (cut * grains[dim]).min(lens[dim])).collect()
        };
        let partition = Partition { cuts: order.iter().map(cuts).collect(), on };
        let places = inverse(&order);
        let partials = partials(&partition, &places, problem.field.len())?;
        Ok(Self {
            problem: problem.clone(),
            partition,
            places,
            passes: split.passes,
            serial: split.serial.unwrap_or(INNER),
            partials,
        })
    }

    pub(super) fn tiles(&self) -> TileRange {
        self.partition.on
    }

    /// Each tile's block, by dimension.
    pub(super) fn blocks(&self) -> Vec<Block> {
        self.partition.blocks_along(&self.places)
    }

    /// How many tiles add to each element of the result.
    pub(super) fn shares(&self) -> usize {
        self.partials.shape()[0]
    }

    /// Whether one pass on one tile gives each element of the result.
    pub(super) fn is_final(&self) -> bool {
        self.shares() == 1 && (self.passes == 1 || self.serial != INNER)
    }

    /// For a tensor whose axes follow `dims`: each one's place in the partition, and its cut points. An
    /// axis of `shape` that is longer than its dimension is cut in proportion.
    fn axes(
        &self,
        dims: impl Iterator<Item = usize>,
        shape: Option<&[usize]>,
    ) -> Vec<(usize, Vec<usize>)> {
        let axis = |(axis, dim): (usize, usize)| {
            let cuts = &self.partition.cuts[self.places[dim]];
            let len = cuts[cuts.len() - 1];
            let size = shape.map(|shape| shape[axis]);
            (
                self.places[dim],
                cuts.iter().map(|&cut| fraction_of(size.unwrap_or(len), cut, len)).collect(),
            )
        };
        dims.enumerate().map(axis).collect()
    }

    fn spread(&self, dims: impl Iterator<Item = usize>, shape: Option<&[usize]>) -> Spread {
        self.partition.spread_over(&self.axes(dims, shape), amp_depth(self.problem.dtype))
    }

    /// The dimensions that cut an operand. Along the field, the left one follows the outputs, or the
    /// taps where those are more, as they are in a weight's gradient.
    fn dims_of(&self, side: Held) -> Vec<usize> {
        let field = &self.problem.field;
        if side == Held::Right {
            return dims(INNER, Field::Taps, COLUMN, field.len()).collect();
        }
        let mut dims: Vec<_> = dims(ROW, Field::Outputs, INNER, field.len()).collect();
        for (axis, slide) in field.iter().enumerate() {
            if slide.taps > slide.output {
                dims[1 + axis] = FIELD + axis;
            }
        }
        dims
    }

    /// How many tiles need each block of an operand.
    pub(super) fn receivers(&self, side: Held) -> usize {
        let counts = pick(&self.partition.counts(), &self.places);
        let blocks: usize = pick(&counts, &self.dims_of(side)).iter().product();
        counts.iter().product::<usize>() / blocks
    }

    /// Whether every block of an operand has whole grains along its last axis. Otherwise it travels in
    /// runs that its receivers would have to unpack.
    pub(super) fn has_whole_grains(&self, side: Held) -> bool {
        let last = if side == Held::Left { INNER } else { COLUMN };
        self.partition.cuts[self.places[last]].iter().all(|cut| cut.is_multiple_of(CHANNEL_GRAIN))
    }

    /// Each block of an operand of this `shape`, in pieces on a few of the tiles that need it.
    pub(super) fn collected(&self, side: Held, shape: &[usize], swap: Swap) -> Spread {
        let mut axes = self.axes(self.dims_of(side).into_iter(), Some(shape));
        if swap == Swap::ByReceivers {
            axes.swap(0, shape.len() - 1);
        }
        let mut grains = innermost_grain(&axes, amp_depth(self.problem.dtype));
        if swap == Swap::ByCollectors {
            // It arrives in runs along its first axis, so those must be long too.
            grains[0] = grains[0].max(CHANNEL_GRAIN);
        }
        self.partition.spread_among(&axes, &grains, MOST_COLLECTORS)
    }

    /// Each block of the left operand, which has this shape, spread over the tiles that use it.
    pub(crate) fn left_mapping(&self, shape: &[usize]) -> Mapping {
        self.spread(dims(ROW, Field::Outputs, INNER, self.problem.field.len()), Some(shape))
            .mapping()
    }

    /// Each block of the right operand, spread over the tiles that use it. Where those are many, it is
    /// not cut into the smallest pieces, since each of them has exchange code for every piece.
    pub(crate) fn right_mapping(&self) -> Mapping {
        let axes = self.axes(self.dims_of(Held::Right).into_iter(), None);
        let block: usize = axes.iter().map(|(_, cuts)| cuts[1] - cuts[0]).product();
        let most =
            (block / (LEAST_PIECE_BYTES / self.problem.dtype.tile_bytes())).max(MOST_COLLECTORS);
        let grains = innermost_grain(&axes, amp_depth(self.problem.dtype));
        self.partition.spread_among(&axes, &grains, most).mapping()
    }

    /// The partial sums once those of each result are down to `groups`, as `[groups, rows, outputs..,
    /// groups, columns]`. Each block is spread over the tiles whose shares it sums.
    pub(super) fn sums(&self, groups: usize) -> Spread {
        let axes = self.problem.field.len();
        let results = self.axes(dims(ROW, Field::Outputs, COLUMN, axes), None);
        let mut cuts = vec![(0..=groups).collect::<Vec<_>>()];
        cuts.extend(results.into_iter().map(|(_, cuts)| cuts));
        let axes: Vec<_> = cuts.iter().cloned().enumerate().collect();
        // The work is first spread over places: by group, then by block, and then by member of the group.
        let members = self.shares() / groups;
        cuts.push((0..=members).collect());
        let tiles = tiles_of_partials(&self.partition, &self.places, self.problem.field.len());
        let places = Partition { cuts, on: TileRange::new(0, tiles.len()) };
        let blocks = tiles.len() / self.shares();
        let first_shares = even_cuts(self.shares(), groups);
        places.spread_over(&axes, amp_depth(self.problem.dtype)).moved(|place| {
            let [group, block, member] =
                [place / members / blocks, place / members % blocks, place % members];
            tiles[(first_shares[group] + member) * blocks + block]
        })
    }

    pub(super) fn describe(&self, builder: &mut ProgramBuilder) {
        let cuts = pick(&self.partition.cuts, &self.places);
        let axes = self.problem.field.len();
        let names = ["groups", "rows", "columns", "inner elements"].map(str::to_owned).into_iter();
        let of_field = ["taps", "outputs"]
            .into_iter()
            .flat_map(|what| (0..axes).map(move |axis| format!("{what} along axis {axis}")));
        let names: Vec<_> = names.chain(of_field).collect();
        let parts = names.iter().zip(&cuts).filter(|(_, cuts)| cuts[cuts.len() - 1] > 1);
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
        if self.problem.is_one_row() {
            builder.describe("there is one row, so each result is a dot product".to_owned());
        } else if self.problem.dtype.is_float() {
            builder.describe(format!(
                "the matrix unit holds the {} operand",
                self.problem.held.word()
            ));
        }
        if self.passes > 1 {
            builder.describe(format!(
                "the {} go in {} serial passes, to stay within the memory share",
                names[self.serial], self.passes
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

/// The places in the partition of the dimensions that are summed, and then of the result's.
fn places_of_partials(places: &[usize], axes: usize) -> Vec<usize> {
    let summed = INNER..FIELD + axes;
    summed.chain(dims(ROW, Field::Outputs, COLUMN, axes)).map(|dim| places[dim]).collect()
}

/// The tile of each share of each block of the result, by share and then by block.
fn tiles_of_partials(partition: &Partition, places: &[usize], axes: usize) -> Vec<TileId> {
    let all = places_of_partials(places, axes);
    let counts = pick(&partition.counts(), &all);
    let tile_strides = pick(&strides(&partition.counts()), &all);
    offsets(&counts, &tile_strides).into_iter().map(|nth| partition.on.tile(nth)).collect()
}

fn partials(partition: &Partition, places: &[usize], axes: usize) -> Result<Mapping> {
    let all = places_of_partials(places, axes);
    let (summed, of_result) = all.split_at(1 + axes);
    let shares: usize = pick(&partition.counts(), summed).iter().product();
    let cuts = [vec![(0..=shares).collect()], pick(&partition.cuts, of_result)].concat();
    checked_len(&cuts.iter().map(|cuts: &Vec<usize>| cuts[cuts.len() - 1]).collect::<Vec<_>>())?;
    Ok(Mapping::grid(&cuts, tiles_of_partials(partition, places, axes)))
}
