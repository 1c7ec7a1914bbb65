//! Matrix products and convolutions, forward and backward, as one sum of products.
//!
//! The left operand is `[rows, field.., groups, inner]`, the right `[inner, taps.., groups, columns]`
//! and the result `[rows, outputs.., groups, columns]`. A matrix product has no field.

mod cycles;
mod kernel;
mod one_row;
mod operands;
mod plan;
mod problem;
mod product;
mod search;
mod sums;

use std::sync::Arc;

use self::kernel::Pass;
pub(crate) use self::operands::Rearranging;
use self::operands::Sent;
pub(crate) use self::plan::TiledContraction;
pub(crate) use self::problem::Contraction;
use super::map::{self, cast};

use super::planner::{Dimension, Held, Planner, Split};

use crate::error::Result;
use crate::program::{KernelKind, Operand, ProgramBuilder, Site};

use crate::tensor::{DType, Tensor, TensorType};
use crate::tiles::{Kernel, Target};

/// The shares of an operand's exchange at which the memory for keeping it is priced, in eighths, and how
/// many splits are taken at each (assumed).
const RESIDENT_PRICES: [usize; 3] = [4, 2, 0];
const SPLITS_A_PRICE: usize = 3;
/// The code of a product's vertex. With the vertex that sums partials, a matrix product has 1,610 bytes
/// (graphcore/popliner). A convolution is assumed to have a vertex of its own, of the same size.
const CODE_BYTES: u64 = 1090;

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
        rearranging: Rearranging,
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
        let left = Sent::of(builder, &plan, split, &left, Held::Left, rearranging)?;
        let right = Sent::of(builder, &plan, split, right, Held::Right, rearranging)?;

        let target = self.on(builder.target()).into_owned();
        let partial_type = if plan.is_final() { dtype } else { self.partial_type(&target) };
        let casts = partial_type != self.partial_type(&target) && self.dtype.is_half();
        let partials = builder.allocate("partial sums", partial_type, &plan.partials);
        for pass in 0..plan.passes {
            let transposed = [left.is_transposed, right.is_transposed];
            let seed = if pass == 0 && plan.shares() == 1 { seed } else { None };
            let work = builder
                .plan((&thinned, split, pass, transposed, seed.is_some(), casts), || {
                    Ok(Pass::new(&plan, pass, transposed, seed.is_some(), casts, &target))
                })?;
            let mut operands = vec![
                Operand::regions(&left.tensor, work.left.clone()),
                Operand::regions(&right.tensor, work.right.clone()),
            ];
            operands.extend(map::operands(seed.as_slice(), &plan.partials)?);
            let kernel = Kernel::by_size(work, Pass::estimate_index, Pass::estimate, Pass::run)
                .with_code(thinned.field.is_empty(), CODE_BYTES);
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
        sums::sum_shares(builder, &plan, split, partials, seed, dtype)
    }
}
