//! Matrix products and convolutions, forward and backward, as one sum of products.
//!
//! The left operand is `[rows, field.., groups, inner]`, the right `[inner, taps.., groups, columns]`
//! and the result `[rows, outputs.., groups, columns]`. A matrix product has no field.

mod cycles;
mod kernel;
mod plan;
mod problem;
mod product;
mod search;

use std::sync::Arc;

use self::kernel::Pass;
pub(crate) use self::plan::TiledContraction;
pub(crate) use self::problem::Contraction;
use super::map::{self, cast};
use super::partition::{block_of, boxes};
use super::planner::{Dimension, Held, Planner, Split};
use super::reduce::combine_estimate;

use crate::error::Result;
use crate::program::{KernelKind, Operand, ProgramBuilder, Site};
use crate::tensor::number::{Number, with_number};
use crate::tensor::{DType, Footprint, Tensor, TensorType};
use crate::tiles::{Kernel, Target};

/// The shares of an operand's exchange at which the memory for keeping it is priced, in eighths, and how
/// many splits are taken at each (assumed).
const RESIDENT_PRICES: [usize; 3] = [4, 2, 0];
const SPLITS_A_PRICE: usize = 3;

impl Planner for Contraction {
    fn is_empty(&self) -> bool {
        self.is_empty()
    }

    /// Holding the right operand lets the rows be cut most finely.
    fn dimensions(&self) -> Vec<Dimension> {
        self.holding(Held::Right).dimensions_as_held()
    }

    fn splits(&self, site: Site<'_>, most: usize) -> Result<Arc<Vec<Split>>> {
        self.priced_splits(site, most, [search::FULL_PRICE; 2])
    }

    fn resident_splits(&self, site: Site<'_>, input: usize) -> Result<Vec<Split>> {
        let mut splits = Vec::new();
        if input >= 2 {
            return Ok(splits);
        }
        for price in RESIDENT_PRICES {
            let prices = [0, 1].map(|nth| if nth == input { price } else { search::FULL_PRICE });
            splits.extend_from_slice(&self.priced_splits(site, SPLITS_A_PRICE, prices)?);
        }
        Ok(splits)
    }

    fn check(&self, split: &Split) -> Result<()> {
        search::check(&self.under(split), split)
    }

    fn completed(&self, split: Split, site: Site<'_>) -> Result<Split> {
        let (thinned, _) = self.thinned();
        search::completed(&thinned, split, site)
    }
}

impl Contraction {
    fn dimensions_as_held(&self) -> Vec<Dimension> {
        let along = |what| (0..self.field.len()).map(move |axis| format!("{what}{axis}"));
        let names = ["groups", "rows", "columns", "inner"].map(str::to_owned).into_iter();
        Dimension::all(names.chain(along("taps")).chain(along("out")), &self.units())
    }

    /// The type in which it accumulates.
    pub(crate) fn partial_type(&self, target: &Target) -> DType {
        cycles::partial_type(&self.on(target), self.dtype)
    }

    fn priced_splits(
        &self,
        site: Site<'_>,
        most: usize,
        prices: [usize; 2],
    ) -> Result<Arc<Vec<Split>>> {
        let (thinned, _) = self.thinned();
        let best = || Ok(search::best(&thinned, site, most, prices));
        site.anywhere().plan((&thinned, most, prices), best)
    }

    pub(crate) fn divided(&self, site: Site<'_>, split: &Split) -> Result<Arc<TiledContraction>> {
        let (thinned, _) = self.under(split).thinned();
        site.plan((&thinned, split), || TiledContraction::new(&thinned, split, site.tiles()))
    }

    /// Emits the product. Its sums start from `seed`, if there is one, which has the result's shape.
    /// Only an empty contraction has no `split`. The result's type, `dtype`, may be that of the partials.
    pub(crate) fn lower(
        &self,
        builder: &mut ProgramBuilder,
        [left, right]: [&Tensor; 2],
        seed: Option<&Tensor>,
        split: Option<&Split>,
        dtype: DType,
    ) -> Result<Tensor> {
        let Some(split) = split else {
            let shape = self.shape(self.rows, |slide| slide.output, self.columns);
            return builder.filled(&TensorType::new(dtype, shape), 0.0);
        };
        let plan = self.divided(builder.site(), split)?;
        let (thinned, steps) = self.thinned();
        plan.describe(builder);
        let mut left = left.clone();
        for (axis, step) in steps.into_iter().enumerate() {
            left = left.stepped(axis + 1, 0, thinned.field[axis].input, step as i64)?;
        }
        let (left, left_transposed) = as_stored(&left)?;
        let (right, right_transposed) = as_stored(right)?;

        let target = self.on(builder.target()).into_owned();
        let partial_type = if plan.is_final() { dtype } else { self.partial_type(&target) };
        let casts = partial_type != self.partial_type(&target) && self.dtype.is_half();
        let partials = builder.allocate("partial sums", partial_type, &plan.partials);
        for pass in 0..plan.passes {
            let transposed = [left_transposed, right_transposed];
            let seed = if pass == 0 && plan.shares() == 1 { seed } else { None };
            let work = builder
                .plan((&thinned, split, pass, transposed, seed.is_some(), casts), || {
                    Ok(Pass::new(&plan, pass, transposed, seed.is_some(), casts, &target))
                })?;
            let mut operands = vec![
                Operand::regions(&left, work.left.clone()),
                Operand::regions(&right, work.right.clone()),
            ];
            operands.extend(map::operands(seed.as_slice(), &plan.partials)?);
            let kernel = Kernel::by_size(work, Pass::estimate_index, Pass::estimate, Pass::run);
            let kind = if pass == 0 {
                let peak_macs = target.peak_macs(self.dtype);
                KernelKind::Product { macs: self.macs(), dtype: self.dtype, peak_macs }
            } else {
                KernelKind::Plain
            };
            builder.compute_as(
                kind,
                "multiply and accumulate",
                plan.partials.footprint().tiles(),
                operands,
                &[&partials],
                kernel,
            );
        }
        if plan.shares() == 1 {
            return cast(builder, &partials, dtype)?.reshape(&partials.shape()[1..]);
        }
        sum_shares(builder, &plan, split, &partials, seed, dtype)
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
    plan: &TiledContraction,
    split: &Split,
    partials: &Tensor,
    seed: Option<&Tensor>,
    dtype: DType,
) -> Result<Tensor> {
    let shares = plan.shares();
    let sums = builder.plan(("sum", &plan.problem, split), || {
        let spread = plan.result();
        let wanted = spread.blocks().map(|(tile, block)| {
            let range = |axis: usize| if axis == 0 { 0..shares } else { block[axis - 1].clone() };
            (tile, block_of(1 + block.len(), range))
        });
        Ok((spread.mapping(), Arc::new(boxes(partials.shape(), wanted).disjoint())))
    })?;
    let (mapping, wanted) = &*sums;
    let result = builder.allocate("the result", dtype, mapping);
    let partial_type = partials.dtype();
    let mut operands = vec![Operand::regions(partials, wanted.clone())];
    operands.extend(map::operands(seed.as_slice(), mapping)?);
    let terms = shares + usize::from(seed.is_some());
    let kernel = Kernel::by_size(
        mapping.footprint().clone(),
        Footprint::share,
        move |_, len, target| combine_estimate(target, len, terms, partial_type),
        move |_, _, memory| {
            with_number!(dtype, N => {
                let partials = memory.load::<N>(0);
                let seed = (terms > shares).then(|| memory.load::<N>(1));
                memory.update(0, |sums: &mut [N]| {
                    sums.fill(N::ZERO);
                    for share in partials.chunks(sums.len()).chain(seed.as_deref()) {
                        for (sum, &part) in sums.iter_mut().zip(share) {
                            *sum = sum.plus(part);
                        }
                    }
                });
            });
            Ok(())
        },
    );
    builder.compute("sum the partials", mapping.footprint().tiles(), operands, &[&result], kernel);
    Ok(result)
}
