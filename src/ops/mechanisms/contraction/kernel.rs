//! One pass of a contraction: what each tile receives, and what it does with it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::gemm::{Matrix, multiply_add};
use super::plan::{COLUMN, FIELD, INNER, Plan, ROW, dims};
use super::{Contraction, cycles};
use crate::error::Result;
use crate::ops::mechanisms::partition::{boxes, volume};
use crate::ops::mechanisms::window::sources;
use crate::tensor::number::{Number, with_number};
use crate::tensor::{Regions, TileId};
use crate::tiles::{Estimate, Target, TileMemory};

/// From a tile's block to the box that it needs of an operand.
type Wanted<'a> = dyn Fn(&[Range<usize>]) -> Vec<Range<usize>> + 'a;

pub(super) struct Work {
    problem: Contraction,
    /// For each tile, by dimension.
    blocks: Vec<Vec<Range<usize>>>,
    /// Whether each operand arrives with its first and last axes swapped.
    turned: [bool; 2],
    pub(super) left: Arc<Regions>,
    pub(super) right: Arc<Regions>,
}

impl Contraction {
    /// The inputs that a block reads along each axis of the field.
    fn reach(&self, block: &[Range<usize>]) -> Vec<Range<usize>> {
        let (taps, outputs) = block[FIELD..].split_at(self.field.len());
        self.field
            .iter()
            .zip(outputs)
            .zip(taps)
            .map(|((slide, outputs), taps)| slide.reach(outputs, taps))
            .collect()
    }
}

impl Work {
    pub(super) fn new(plan: &Plan, pass: usize, turned: [bool; 2]) -> Self {
        let (problem, mut blocks, axes) =
            (plan.problem.clone(), plan.blocks(), plan.problem.field.len());
        for inner in blocks.iter_mut().map(|block| &mut block[INNER]) {
            let grain = cycles::amp_depth(problem.dtype);
            let grain = if inner.len() >= grain * plan.passes { grain } else { 1 };
            let cut = |pass: usize| {
                inner
                    .end
                    .min(inner.start + pass * inner.len().div_ceil(grain) / plan.passes * grain)
            };
            *inner = cut(pass)..cut(pass + 1);
        }
        let regions = |mut shape: Vec<usize>, is_turned: bool, wanted: &Wanted<'_>| {
            let other = if is_turned { axes + 2 } else { 0 };
            shape.swap(0, other);
            boxes(
                &shape,
                blocks.iter().enumerate().map(|(tile, block)| {
                    let mut ranges = wanted(block);
                    ranges.swap(0, other);
                    (TileId::new(tile), ranges)
                }),
            )
        };
        let left = regions(
            problem.shape(problem.rows, |slide| slide.input, problem.inner),
            turned[0],
            &|block| {
                let mut ranges: Vec<_> =
                    dims(ROW, 1, INNER, axes).map(|dim| block[dim].clone()).collect();
                ranges.splice(1..=axes, problem.reach(block));
                ranges
            },
        );
        let right = regions(
            problem.shape(problem.inner, |slide| slide.taps, problem.columns),
            turned[1],
            &|block| dims(INNER, 0, COLUMN, axes).map(|dim| block[dim].clone()).collect(),
        );
        let has_halos = problem.field.iter().any(|slide| slide.taps > 1 && slide.output > 1);
        let left = Arc::new(if has_halos { left.overlapping() } else { left.disjoint() });
        Self { problem, blocks, turned, left, right: Arc::new(right.disjoint()) }
    }

    pub(super) fn estimate(&self, site: usize, target: &Target) -> Estimate {
        cycles::estimate(
            target,
            self.problem.dtype,
            &self.problem.sizes(|dim| self.blocks[site][dim].len()),
            self.turned,
        )
    }

    pub(super) fn run(&self, site: usize, memory: &mut TileMemory<'_>) -> Result<()> {
        with_number!(self.problem.dtype, N => {
            let mut sums = memory.current::<N>(0);
            self.accumulate(&self.blocks[site], &memory.load(0), &memory.load(1), &mut sums);
            memory.store(0, &sums);
        });
        Ok(())
    }

    fn accumulate<N: Number>(
        &self,
        block: &[Range<usize>],
        left: &[N],
        right: &[N],
        sums: &mut [N],
    ) {
        let (field, held) = (&self.problem.field, self.problem.reach(block));
        let cycles::Sizes { groups, rows, inner, columns, outputs, taps, .. } =
            self.problem.sizes(|dim| block[dim].len());
        let inputs = volume(&held);
        if inputs * inner == 0 {
            return;
        }
        let (tap_ranges, output_ranges) = block[FIELD..].split_at(field.len());
        let table = sources(field, output_ranges, tap_ranges, &held);
        let left = Operand::new(left, [rows, inputs, groups, inner], self.turned[0]);
        let right = Operand::new(right, [inner, taps, groups, columns], self.turned[1]);
        for group in 0..groups {
            // Windows become rows, and the taps more inner elements, so that one product does it all.
            let windows = (0..rows)
                .flat_map(|row| table.iter().map(move |at| at.map(|at| (row, at as usize))));
            let by_tap =
                (0..taps).flat_map(|tap| (0..inner).map(move |element| Some((element, tap))));
            let is_plain = taps == 1 && inputs == outputs && table.iter().all(Option::is_some);
            let a = if is_plain && (inputs == 1 || !self.turned[0]) {
                left.matrix(group)
            } else {
                left.gather(group, windows, [rows * outputs, taps])
            };
            let b = if taps == 1 {
                right.matrix(group)
            } else {
                right.gather(group, by_tap, [taps * inner, 1])
            };
            multiply_add(
                &a,
                &b,
                &mut sums[group * columns..],
                groups * columns,
                [rows * outputs, taps * inner, columns],
            );
        }
    }
}

/// A tile's box of an operand: `[first, field, groups, last]`, with the field as one axis.
struct Operand<'a, N> {
    elements: &'a [N],
    sizes: [usize; 4],
    strides: [usize; 4],
}

impl<'a, N: Number> Operand<'a, N> {
    fn new(elements: &'a [N], sizes: [usize; 4], is_turned: bool) -> Self {
        let [first, field, groups, last] = sizes;
        let strides = if is_turned {
            [1, groups * first, first, field * groups * first]
        } else {
            [field * groups * last, groups * last, last, 1]
        };
        Self { elements, sizes, strides }
    }

    /// One group in place, with a row for each position of the first axis and the field.
    fn matrix(&self, group: usize) -> Matrix<'a, N> {
        let row_stride = self.strides[usize::from(self.sizes[1] > 1)];
        Matrix {
            elements: Cow::Borrowed(&self.elements[group * self.strides[2]..]),
            row_stride,
            column_stride: self.strides[3],
        }
    }

    /// One group's runs along the last axis at some places, or zeros, with `per_row` of them to a row.
    fn gather(
        &self,
        group: usize,
        places: impl Iterator<Item = Option<(usize, usize)>>,
        [rows, per_row]: [usize; 2],
    ) -> Matrix<'a, N> {
        let (len, [first, field, groups, last]) = (self.sizes[3], self.strides);
        let mut gathered = Vec::with_capacity(rows * per_row * len);
        places.for_each(|place| {
            match place.map(|(a, b)| &self.elements[a * first + b * field + group * groups..]) {
                None => gathered.resize(gathered.len() + len, N::ZERO),
                Some(run) if last == 1 => gathered.extend_from_slice(&run[..len]),
                Some(run) => gathered.extend(run.iter().step_by(last).take(len)),
            }
        });
        Matrix { elements: Cow::Owned(gathered), row_stride: per_row * len, column_stride: 1 }
    }
}
