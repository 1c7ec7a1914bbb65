//! Matrix products and convolutions, forward and backward, as one sum of products.
//!
//! The left operand is `[rows, field.., groups, inner]`, the right `[inner, taps.., groups, columns]`
//! and the result `[rows, outputs.., groups, columns]`. A matrix product has no field.

mod cycles;
mod kernel;
mod plan;
mod product;

use std::sync::Arc;

use self::kernel::Work;
pub(crate) use self::plan::Plan;
use super::map::cast;
use super::partition::{Block, boxes};
use super::reduce::{Combine, combine_estimate};
use super::window::Slide;
use crate::error::Result;
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::number::{Number, with_number};
use crate::tensor::{DType, Footprint, Tensor, TensorType};
use crate::tiles::Kernel;

#[derive(Clone, Debug, Hash)]
pub(crate) struct Contraction {
    pub(crate) dtype: DType,
    pub(crate) groups: usize,
    pub(crate) rows: usize,
    pub(crate) inner: usize,
    pub(crate) columns: usize,
    pub(crate) field: Vec<Slide>,
    /// Whether the rows are channels, which are stored together and should be cut as channels are.
    pub(crate) has_channel_rows: bool,
}

impl Contraction {
    fn shape(&self, first: usize, size: fn(&Slide) -> usize, last: usize) -> Vec<usize> {
        [first].into_iter().chain(self.field.iter().map(size)).chain([self.groups, last]).collect()
    }

    /// The gradient of the left operand, from the result's and from the right operand turned round.
    pub(crate) fn to_left(&self) -> Self {
        let field = self.field.iter().map(|slide| slide.to_input()).collect();
        Self { inner: self.columns, columns: self.inner, field, ..self.clone() }
    }

    /// The gradient of the right operand, from the left operand transposed and the result's gradient.
    pub(crate) fn to_right(&self) -> Self {
        let field = self.field.iter().map(|slide| slide.to_taps()).collect();
        Self { rows: self.inner, inner: self.rows, field, has_channel_rows: true, ..self.clone() }
    }

    pub(crate) fn is_empty(&self) -> bool {
        let sizes = self.field.iter().flat_map(|slide| [slide.input, slide.output, slide.taps]);
        sizes.chain([self.groups, self.rows, self.inner, self.columns]).any(|size| size == 0)
    }

    /// The same work on only the inputs that are read, with the step between those along each axis.
    fn thinned(&self) -> (Self, Vec<usize>) {
        let thin = |&slide: &Slide| {
            let (count, step) = if slide.taps == 1 {
                (slide.output, slide.stride)
            } else {
                (slide.taps, slide.dilation)
            };
            let is_regular =
                (slide.taps == 1 || slide.output == 1) && slide.pad == 0 && slide.spacing == 1;
            if is_regular && (count - 1) * step < slide.input {
                (Slide { input: count, stride: 1, dilation: 1, ..slide }, step)
            } else {
                (slide, 1)
            }
        };
        let (field, steps) = self.field.iter().map(thin).unzip();
        (Self { field, ..self.clone() }, steps)
    }

    pub(crate) fn plan(&self, builder: &ProgramBuilder) -> Result<Arc<Plan>> {
        let (thinned, _) = self.thinned();
        builder.plan(&thinned, || Plan::best(&thinned, builder.target()))
    }

    pub(crate) fn lower(
        &self,
        builder: &mut ProgramBuilder,
        left: &Tensor,
        right: &Tensor,
    ) -> Result<Tensor> {
        if self.is_empty() {
            return builder.filled(
                &TensorType::new(
                    self.dtype,
                    self.shape(self.rows, |slide| slide.output, self.columns),
                ),
                0.0,
            );
        }
        let (plan, (thinned, steps)) = (self.plan(builder)?, self.thinned());
        plan.describe(builder);
        let thin = |left: Tensor, (axis, step): (usize, usize)| {
            left.stepped(axis + 1, 0, thinned.field[axis].input, step as i64)
        };
        let left = steps.into_iter().enumerate().try_fold(left.clone(), thin)?;
        let ((left, left_turned), (right, right_turned)) = (as_stored(&left)?, as_stored(right)?);

        let is_final = plan.shares() == 1 && plan.passes == 1;
        let partial_type =
            if is_final { self.dtype } else { Combine::Sum.partial_type(self.dtype) };
        let partials = builder.allocate("partial sums", partial_type, &plan.partials);
        for pass in 0..plan.passes {
            let turned = [left_turned, right_turned];
            let work = builder.plan((&thinned, pass, turned), || {
                Ok(Work::new(&plan, pass, turned, builder.target()))
            })?;
            let operands = vec![
                Operand::regions(&left, work.left.clone()),
                Operand::regions(&right, work.right.clone()),
            ];
            let kernel = Kernel::by_size(work, Work::kind, Work::estimate, Work::run);
            builder.compute(
                "multiply and accumulate",
                plan.partials.footprint().tiles(),
                operands,
                &[&partials],
                kernel,
            );
        }
        if plan.shares() == 1 {
            return cast(builder, &partials, self.dtype)?.reshape(&partials.shape()[1..]);
        }
        sum_shares(builder, &plan, &thinned, &partials)
    }
}

/// An operand travels in the order in which it is stored, so that it goes in long runs. Where its first
/// axis is the innermost, that means with its first and last axes swapped, for the tile to transpose.
fn as_stored(operand: &Tensor) -> Result<(Tensor, bool)> {
    let last = operand.rank() - 1;
    let innermost = operand.in_storage_order(&(0..=last).collect::<Vec<_>>())[last];
    if operand.shape()[last] == 1 || innermost == last || (innermost > 0 && operand.shape()[0] > 1)
    {
        return Ok((operand.clone(), false));
    }
    let mut order: Vec<usize> = (0..=last).collect();
    order.swap(0, last);
    Ok((operand.permute(&order)?, true))
}

/// The tiles that share a block of the result each take a part of it, and sum everyone's partials.
fn sum_shares(
    builder: &mut ProgramBuilder,
    plan: &Plan,
    problem: &Contraction,
    partials: &Tensor,
) -> Result<Tensor> {
    let (shares, dtype) = (plan.shares(), problem.dtype);
    let sums = builder.plan(("sum", problem), || {
        let spread = plan.result();
        let blocks = spread.blocks();
        let wanted = blocks.iter().map(|(tile, block)| {
            (*tile, std::iter::once(0..shares).chain(block.iter().cloned()).collect::<Block>())
        });
        Ok((spread.mapping(), Arc::new(boxes(partials.shape(), wanted).disjoint())))
    })?;
    let (mapping, wanted) = &*sums;
    let (result, partial_type) = (builder.allocate("the result", dtype, mapping), partials.dtype());
    let kernel = Kernel::by_size(
        mapping.footprint().clone(),
        Footprint::share,
        move |_, len, target| combine_estimate(target, len, shares, partial_type),
        move |_, _, memory| {
            with_number!(dtype, N => {
                let partials = memory.load::<N>(0);
                memory.update(0, |sums: &mut [N]| {
                    for share in partials.chunks(sums.len()) {
                        sums.iter_mut().zip(share).for_each(|(sum, &part)| *sum = sum.plus(part));
                    }
                });
            });
            Ok(())
        },
    );
    builder.compute(
        "sum the partials",
        mapping.footprint().tiles(),
        vec![Operand::regions(partials, wanted.clone())],
        &[&result],
        kernel,
    );
    Ok(result)
}
