//! One pass of a contraction: what each tile receives, and what it does with it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cycles::Sizes;
use super::plan::TiledContraction;
use super::problem::{COLUMN, Contraction, FIELD, Field, INNER, ROW, dims};
use super::{cycles, product};
use crate::error::Result;
use crate::ops::mechanisms::map::MOVE_ISSUES;
use crate::ops::mechanisms::partition::{Block, block_of, boxes, volume};
use crate::ops::mechanisms::window::Windows;
use crate::tensor::Regions;
use crate::tensor::number::{Number, with_number};
use crate::tensor::shape::fraction_of;
use crate::tiles::{Estimate, Target, TileMemory};

/// A function from a tile's block to the box that it needs of an operand.
type WantedBox<'a> = dyn Fn(&[Range<usize>]) -> Block + 'a;

pub(super) struct Pass {
    problem: Contraction,
    /// Each tile's range along each dimension.
    blocks: Vec<Block>,
    /// Whether each operand arrives with its first and last axes swapped.
    transposed: [bool; 2],
    /// Along the inner elements, the first pass starts the sums, and later ones add to them.
    is_first: bool,
    /// Whether they start from a third operand.
    is_seeded: bool,
    /// The dimension that the passes cut.
    serial: usize,
    /// Each tile's range along that dimension, over all passes.
    serial_ranges: Vec<Range<usize>>,
    /// With f16 partials, the inner elements after which the sums are rounded.
    rounds_after: Option<usize>,
    /// Few blocks differ in size, so tiles share their estimates.
    estimates: Vec<Estimate>,
    estimate_indices: Vec<usize>,
    pub(super) left: Arc<Regions>,
    pub(super) right: Arc<Regions>,
}

impl Contraction {
    /// The inputs that a block reads along each axis of the field.
    fn reach(&self, block: &[Range<usize>]) -> Block {
        let (taps, outputs) = block[FIELD..].split_at(self.field.len());
        block_of(taps.len(), |axis| self.field[axis].reach(&outputs[axis], &taps[axis]))
    }
}

impl Pass {
    pub(super) fn new(
        plan: &TiledContraction,
        pass: usize,
        transposed: [bool; 2],
        is_seeded: bool,
        casts: bool,
        target: &Target,
    ) -> Self {
        let problem = plan.problem.clone();
        let mut blocks = plan.blocks();
        let axes = plan.problem.field.len();
        let serial_ranges: Vec<_> = blocks.iter().map(|block| block[plan.serial].clone()).collect();
        let grain = if plan.serial == INNER {
            cycles::amp_depth(problem.dtype)
        } else {
            let (_, grains) = problem.lens_and_grains();
            grains[plan.serial]
        };
        for own in blocks.iter_mut().map(|block| &mut block[plan.serial]) {
            let grain = if own.len() >= grain * plan.passes { grain } else { 1 };
            let cut = |pass: usize| {
                own.end.min(
                    own.start + fraction_of(own.len().div_ceil(grain), pass, plan.passes) * grain,
                )
            };
            *own = cut(pass)..cut(pass + 1);
        }
        let has_half_partials = problem.dtype.is_half() && target.has_half_partials;
        let regions = |mut shape: Vec<usize>, is_transposed: bool, wanted: &WantedBox<'_>| {
            let other = if is_transposed { axes + 2 } else { 0 };
            shape.swap(0, other);
            boxes(
                &shape,
                blocks.iter().enumerate().map(|(tile, block)| {
                    let mut ranges = wanted(block);
                    ranges.swap(0, other);
                    (plan.tiles().tile(tile), ranges)
                }),
            )
        };
        let left_dims: Vec<_> = dims(ROW, Field::Outputs, INNER, axes).collect();
        let right_dims: Vec<_> = dims(INNER, Field::Taps, COLUMN, axes).collect();
        let along = |block: &[Range<usize>], dims: &[usize]| {
            block_of(dims.len(), |axis| block[dims[axis]].clone())
        };
        let left = regions(
            problem.shape(problem.rows, |slide| slide.input, problem.inner),
            transposed[0],
            &|block| {
                let mut ranges = along(block, &left_dims);
                ranges[1..=axes].clone_from_slice(&problem.reach(block));
                ranges
            },
        );
        let right = regions(
            problem.shape(problem.inner, |slide| slide.taps, problem.columns),
            transposed[1],
            &|block| along(block, &right_dims),
        );
        let has_halos = problem.field.iter().any(|slide| slide.taps > 1 && slide.output > 1);
        let left = Arc::new(if has_halos { left.overlapping() } else { left.disjoint() });
        let mut estimates = Vec::new();
        let mut known = FxHashMap::default();
        let estimate_index = |block: &Block| {
            *known.entry(problem.sizes(|dim| block[dim].len())).or_insert_with_key(|sizes| {
                let estimate = cycles::estimate(target, problem.dtype, sizes, transposed);
                let parts = if plan.serial == INNER { 1 } else { plan.passes };
                let seeded = if is_seeded { sizes.results() * parts } else { 0 };
                let estimate = estimate.worker(
                    "sums seeded by the busiest worker",
                    target.per_worker(seeded),
                    MOVE_ISSUES,
                );

                estimates.push(if casts {
                    cycles::with_cast(estimate, target, sizes)
                } else {
                    estimate
                });
                estimates.len() - 1
            })
        };
        let estimate_indices = blocks.iter().map(estimate_index).collect();
        Self {
            serial: plan.serial,
            serial_ranges,
            rounds_after: has_half_partials.then(|| cycles::amp_depth(problem.dtype)),
            problem,
            blocks,
            transposed,
            is_first: pass == 0,
            is_seeded,
            estimates,
            estimate_indices,
            left,
            right: Arc::new(right.disjoint()),
        }
    }

    pub(super) fn estimate_index(&self, site: usize) -> usize {
        self.estimate_indices[site]
    }

    pub(super) fn estimate(&self, index: usize, _: &Target) -> Estimate {
        self.estimates[index].clone()
    }

    pub(super) fn run(&self, site: usize, memory: &mut TileMemory<'_>) -> Result<()> {
        let field = &self.problem.field;
        let block = &self.blocks[site];
        let held = self.problem.reach(block);
        let (taps, outputs) = block[FIELD..].split_at(field.len());
        let sizes = Sizes { inputs: volume(&held), ..self.problem.sizes(|dim| block[dim].len()) };
        if self.is_seeded {
            with_number!(self.problem.dtype, N => memory.store(0, &memory.load::<N>(2)));
        } else if self.is_first {
            memory.output_bytes(0).fill(0);
        }
        if sizes.left() == 0 || sizes.results() == 0 {
            return Ok(());
        }
        with_number!(self.problem.dtype, N => {
            let left = upright(memory.load::<N>(0), self.transposed[0], sizes.rows, sizes.inner);
            let right = upright(memory.load::<N>(1), self.transposed[1], sizes.inner, sizes.columns);
            let product = product::BlockProduct { sizes, left: &left, right: &right, rounds_after: self.rounds_after };
            let windows = Windows::new(field, outputs, taps, &held);
            memory.update(0, |sums| {
                if self.serial == INNER {
                    return product.add_to(sums, windows);
                }
                let mut own = vec![N::ZERO; sizes.results()];
                product.add_to(&mut own, windows);
                self.put_in_place(site, &own, sums);
            });
            // Sums that are rounded on the way overflow before they are stored.
            let is_finite = |numbers: &[N]| numbers.iter().all(|number| number.to_f32().is_finite());
            if self.rounds_after.is_some() && !is_finite(&memory.current(0)) {
                memory.has_overflowed |= is_finite(&left) && is_finite(&right);
            }

        });
        Ok(())
    }

    /// Adds one pass's results to their part of the tile's block.
    fn put_in_place<N: Number>(&self, site: usize, own: &[N], all: &mut [N]) {
        let block = &self.blocks[site];
        let whole = &self.serial_ranges[site];
        let later = dims(ROW, Field::Outputs, COLUMN, self.problem.field.len())
            .skip_while(|&dim| dim != self.serial)
            .skip(1);
        let stride = later.map(|dim| block[dim].len()).product::<usize>();
        let part = &block[self.serial];
        for (to, from) in all.chunks_mut(whole.len() * stride).zip(own.chunks(part.len() * stride))
        {
            let to = to[(part.start - whole.start) * stride..].iter_mut();
            for (sum, &term) in to.zip(from) {
                *sum = sum.plus(term);
            }
        }
    }
}

/// An operand as `[first, .., last]`, which came as `[last, .., first]` if it `is_transposed`.
pub(super) fn upright<N: Number>(
    operand: Cow<'_, [N]>,
    is_transposed: bool,
    first: usize,
    last: usize,
) -> Cow<'_, [N]> {
    if !is_transposed {
        return operand;
    }
    let plane = operand.len() / last;
    let mut upright = Vec::with_capacity(operand.len());
    for outer in 0..first {
        for start in (outer..plane).step_by(first) {
            upright.extend((0..last).map(|at| operand[start + at * plane]));
        }
    }
    upright.into()
}
