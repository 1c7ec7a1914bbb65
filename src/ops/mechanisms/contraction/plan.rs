//! A contraction's blocks on the tiles, and the layouts that suit them.

use super::cycles::amp_depth;
use super::problem::{COLUMN, Contraction, FIELD, Field, GROUP, INNER, ROW, dims};
use crate::error::Result;
use crate::ops::mechanisms::partition::{Block, Partition, Spread};
use crate::ops::mechanisms::planner::Split;
use crate::program::ProgramBuilder;
use crate::tensor::shape::{checked_len, even_cuts, fraction_of, inverse, offsets, pick, strides};
use crate::tensor::{Mapping, TileRange};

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

    fn spread(&self, dims: impl Iterator<Item = usize>, shape: Option<&[usize]>) -> Spread {
        let axis = |(axis, dim): (usize, usize)| {
            let cuts = &self.partition.cuts[self.places[dim]];
            let len = cuts[cuts.len() - 1];
            let size = shape.map(|shape| shape[axis]);
            (
                self.places[dim],
                cuts.iter().map(|&cut| fraction_of(size.unwrap_or(len), cut, len)).collect(),
            )
        };
        self.partition.spread_over(
            &dims.enumerate().map(axis).collect::<Vec<_>>(),
            amp_depth(self.problem.dtype),
        )
    }

    /// Each block of the left operand, which has this shape, spread over the tiles that use it.
    pub(crate) fn left_mapping(&self, shape: &[usize]) -> Mapping {
        self.spread(dims(ROW, Field::Outputs, INNER, self.problem.field.len()), Some(shape))
            .mapping()
    }

    pub(crate) fn right_mapping(&self) -> Mapping {
        self.spread(dims(INNER, Field::Taps, COLUMN, self.problem.field.len()), None).mapping()
    }

    pub(super) fn result(&self) -> Spread {
        self.spread(dims(ROW, Field::Outputs, COLUMN, self.problem.field.len()), None)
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
        if self.problem.dtype.is_float() {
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

fn partials(partition: &Partition, places: &[usize], axes: usize) -> Result<Mapping> {
    let summed = INNER..FIELD + axes;
    let all: Vec<usize> = summed
        .clone()
        .chain(dims(ROW, Field::Outputs, COLUMN, axes))
        .map(|dim| places[dim])
        .collect();
    let counts = pick(&partition.counts(), &all);
    let tile_strides = pick(&strides(&partition.counts()), &all);
    let shares: usize = counts[..summed.len()].iter().product();
    let cuts = [vec![(0..=shares).collect()], pick(&partition.cuts, &all[summed.len()..])].concat();
    checked_len(&cuts.iter().map(|cuts: &Vec<usize>| cuts[cuts.len() - 1]).collect::<Vec<_>>())?;
    Ok(Mapping::grid(
        &cuts,
        offsets(&counts, &tile_strides).into_iter().map(|nth| partition.on.tile(nth)).collect(),
    ))
}
