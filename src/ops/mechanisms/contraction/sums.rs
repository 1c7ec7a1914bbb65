//! Summing the partials of the tiles that share a block of the result.

use std::sync::Arc;

use super::plan::TiledContraction;
use super::problem::CHANNEL_GRAIN;
use crate::error::Result;
use crate::ops::mechanisms::map;
use crate::ops::mechanisms::partition::{block_of, boxes};
use crate::ops::mechanisms::planner::Split;
use crate::ops::mechanisms::reduce::combine_estimate;
use crate::program::{Operand, ProgramBuilder, guess_cycles};
use crate::tensor::number::{Number, with_number};
use crate::tensor::shape::{even_cuts, wide_product};
use crate::tensor::{DType, Footprint, Tensor};
use crate::tiles::{Kernel, Target};

/// A tile has exchange code for each tile whose partials it sums. So from these numbers of shares on,
/// the sum takes two stages, and three (assumed, after PopLibs' `ConvReducePlan.cpp`).
const STAGE_THRESHOLDS: [usize; 2] = [16, 125];

/// One stage, in which `shares` partials of each result become `groups` of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Stage {
    shares: usize,
    groups: usize,
}

impl Stage {
    /// The most partials that it adds to make one.
    fn depth(self) -> usize {
        self.shares.div_ceil(self.groups)
    }
}

/// The stages that sum `shares` partials. They are about equally deep.
fn stages(mut shares: usize) -> impl Iterator<Item = Stage> {
    let count = 1 + STAGE_THRESHOLDS.iter().filter(|&&least| shares >= least).count() as u32;
    (1..=count).rev().map(move |left| {
        let mut depth: usize = if left == 1 { shares } else { 2 };
        while depth.pow(left) < shares {
            depth += 1;
        }
        let stage = Stage { shares, groups: shares.div_ceil(depth) };
        shares = stage.groups;
        stage
    })
}

/// A planner's guess at the cycles to sum blocks of `results`, each shared by `shares` of `tiles` tiles.
pub(super) fn guess(
    target: &Target,
    results: usize,
    shares: usize,
    tiles: usize,
    dtype: DType,
) -> u64 {
    let of_stage = |stage: Stage| {
        let summed = results.div_ceil(shares / stage.groups).max(CHANNEL_GRAIN.min(results));
        let received = wide_product([summed, stage.depth(), dtype.tile_bytes()]);
        let sent = wide_product([results, dtype.tile_bytes(), tiles / shares, stage.shares]);
        guess_cycles(target, received as f64, sent as f64, tiles) as u64
            + combine_estimate::<0>(target, summed, stage.depth(), dtype).cycles()
    };
    stages(shares).map(of_stage).sum()
}

/// Sums the `partials`, and any `seed`. In each stage, the tiles of a group each take a part of its block.
pub(super) fn sum_shares(
    builder: &mut ProgramBuilder,
    plan: &TiledContraction,
    split: &Split,
    mut partials: Tensor,
    seed: Option<&Tensor>,
    dtype: DType,
) -> Result<Tensor> {
    let partial_type = partials.dtype();
    for stage in stages(plan.shares()) {
        let sums = builder.plan(("sum", &plan.problem, split, stage), || {
            let spread = plan.sums(stage.groups);
            let cuts = even_cuts(stage.shares, stage.groups);
            let wanted = spread.blocks().map(|(tile, block)| {
                let shares = cuts[block[0].start]..cuts[block[0].end];
                let range = |axis: usize| if axis == 0 { &shares } else { &block[axis] }.clone();
                (tile, block_of(block.len(), range))
            });
            Ok((spread.mapping(), Arc::new(boxes(partials.shape(), wanted).disjoint())))
        })?;
        let (mapping, wanted) = &*sums;
        let (name, dtype, seed) = match stage.groups {
            1 => ("the result", dtype, seed),
            _ => ("partial sums", partial_type, None),
        };
        let mut operands = vec![Operand::regions(&partials, wanted.clone())];
        operands.extend(map::operands(seed.as_slice(), mapping)?);
        partials = builder.allocate(name, dtype, mapping);
        let terms = stage.depth() + usize::from(seed.is_some());
        let kernel = adding(mapping.footprint().clone(), terms, partial_type, dtype);
        let tiles = mapping.footprint().tiles();
        builder.compute("sum the partials", tiles, operands, &[&partials], kernel);
    }
    partials.reshape(&partials.shape()[1..])
}

/// Adds up all the rows of all its operands, which have at most `terms` between them.
fn adding(footprint: Arc<Footprint>, terms: usize, partial_type: DType, dtype: DType) -> Kernel {
    Kernel::by_size(
        footprint,
        Footprint::share,
        move |_, len, target| combine_estimate(target, len, terms, partial_type),
        move |_, _, memory| {
            with_number!(dtype, N => {
                let operands: Vec<_> =
                    (0..memory.inputs.len()).map(|index| memory.load::<N>(index)).collect();
                memory.update(0, |sums: &mut [N]| {
                    sums.fill(N::ZERO);
                    let len = sums.len();
                    for row in operands.iter().flat_map(|operand| operand.chunks(len)) {
                        for (sum, &part) in sums.iter_mut().zip(row) {
                            *sum = sum.plus(part);
                        }
                    }
                });
            });
            Ok(())
        },
    )
}
