//! Exact products of 8-bit integers, on a matrix unit that has only floats.
//!
//! The inner elements go in runs so short that f32 holds every sum. Each run of the operands is widened
//! just before it is used, and the runs' results are added as i32.

use std::ops::Range;

use super::product::Product;
use crate::error::Result;
use crate::ops::mechanisms::contraction::{Contraction, Rearranging};
use crate::ops::mechanisms::expr::inputs;
use crate::ops::mechanisms::map::{cast, map};
use crate::ops::mechanisms::planner::{Planner, Split};
use crate::ops::operator::{Net, Op, Operator, Request, Role, Wish, apply};
use crate::ops::plan::Plan;
use crate::ops::value::Value;
use crate::program::{ProgramBuilder, Site};
use crate::tensor::{DType, Tensor, TensorType};

/// f32 holds every integer up to this.
const EXACT_IN_F32: usize = 1 << f32::MANTISSA_DIGITS;
/// Runs are whole passes of the matrix unit, which takes this many inner elements of f32.
const RUN_GRAIN: usize = 8;
/// A product that needs more runs is taken in integers, on the vector unit (assumed).
const MAX_RUNS: usize = 1024;

/// An operand of 8-bit integers.
#[derive(Clone, Copy)]
pub(crate) struct Quantised<'a> {
    pub(crate) values: &'a Value,
    /// It broadcasts to the values, and is subtracted from them.
    pub(crate) zero_point: Option<&'a Value>,
}

/// The i32 result of `product` on two operands.
pub(crate) fn exact_product(
    net: &mut dyn Net,
    mut product: Product,
    left: Quantised<'_>,
    right: Quantised<'_>,
) -> Result<Value> {
    let largest = |operand: Quantised<'_>| match (operand.values.dtype(), operand.zero_point) {
        (DType::I8, None) => 128,
        _ => 255,
    };
    let Contraction { inner, ref field, .. } = product.problem;
    let taps: usize = field.iter().map(|slide| slide.taps).product();
    let longest = EXACT_IN_F32 / (largest(left) * largest(right)) / taps;
    let (dtype, run) = if inner <= longest {
        (DType::F32, inner)
    } else if inner <= longest * MAX_RUNS {
        let grain = if longest < RUN_GRAIN { 1 } else { RUN_GRAIN };
        let runs = inner.div_ceil(longest / grain * grain);
        (DType::F32, inner.div_ceil(runs).next_multiple_of(grain))
    } else {
        (DType::I32, inner)
    };
    product.problem.dtype = dtype;
    let mut inputs = vec![left.values, right.values];
    let mut zeros = [None; 2];
    for (input, operand) in zeros.iter_mut().zip([left, right]) {
        if let Some(zero_point) = operand.zero_point {
            *input = Some(inputs.len());
            inputs.push(zero_point);
        }
    }
    apply(net, ExactProduct { product, run, zeros }, &inputs)
}

#[derive(Clone, Debug, Hash)]
struct ExactProduct {
    product: Product,
    /// Inner elements in each run but the last.
    run: usize,
    /// Which input is each operand's zero point.
    zeros: [Option<usize>; 2],
}

impl ExactProduct {
    fn runs(&self) -> impl Iterator<Item = Range<usize>> {
        let inner = self.product.problem.inner;
        let run = self.run;
        (0..inner).step_by(run).map(move |start| start..inner.min(start + run))
    }

    fn problem(&self, inner: usize) -> Contraction {
        Contraction { inner, ..self.product.problem.clone() }
    }

    /// A run's problem and its split. A short last run is planned alone.
    fn planned(&self, len: usize, plan: &Plan, site: Site<'_>) -> Result<(Contraction, Split)> {
        let problem = self.problem(len);
        let split = match &plan.split {
            Some(split) if len == self.run => split.clone(),
            _ => problem.splits(site, 1)?[0].clone(),
        };
        Ok((problem, split))
    }

    fn inner_axis(&self, operand: usize) -> usize {
        if operand == 0 { self.product.problem.field.len() + 2 } else { 0 }
    }

    /// One run of an operand, in the working type and less its zero point, which has that type.
    fn widened(
        &self,
        builder: &mut ProgramBuilder,
        operand: usize,
        x: &Tensor,
        zero: Option<&Tensor>,
        run: &Range<usize>,
    ) -> Result<Tensor> {
        let side = &self.product.sides[operand];
        let [a, b] = inputs();
        let part = |whole: &Tensor| side.apply(whole)?.slice(self.inner_axis(operand), run.clone());
        let wide = cast(builder, &part(x)?, self.product.problem.dtype)?;
        let zero = match zero {
            None => return Ok(wide),
            Some(zero) if zero.len() == 1 => zero.reshape(&[])?,
            Some(zero) => part(&zero.broadcast(x.shape())?)?,
        };
        map(builder, "subtract the zero point", a - b, &[&wide, &zero], wide.dtype())
    }
}

impl Operator for ExactProduct {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(DType::I32, &*self.product.shape)])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let Product { problem, sides, shape, .. } = &self.product;
        let [a, b] = inputs();
        if problem.is_empty() {
            return Ok(vec![builder.filled(&at.outputs[0], 0.0)?]);
        }
        builder.describe(match problem.dtype {
            DType::I32 => {
                "no run is short enough to be exact in f32, so it works in i32".to_owned()
            }
            _ => format!(
                "it works in f32, which is exact for each run of {} inner elements",
                self.run
            ),
        });
        let mut zero_point = |operand: usize| {
            self.zeros[operand]
                .map(|input| cast(builder, &at.inputs[input], problem.dtype))
                .transpose()
        };
        let left_zero = zero_point(0)?;
        let right_zero = zero_point(1)?;
        let mut total = None;
        for run in self.runs() {
            let left = self.widened(builder, 0, &at.inputs[0], left_zero.as_ref(), &run)?;
            let right = self.widened(builder, 1, &at.inputs[1], right_zero.as_ref(), &run)?;
            let (problem, split) = self.planned(run.len(), at.plan, builder.site())?;
            let sums = problem.lower(
                builder,
                [&left, &right],
                None,
                Some(&split),
                Rearranging::Neither,
                problem.dtype,
            )?;
            let sums = cast(builder, &sums, DType::I32)?;
            total = Some(match total {
                Some(total) => {
                    map(builder, "add the run's sums", &a + &b, &[&total, &sums], DType::I32)?
                }
                None => sums,
            });
        }
        let total = total.expect("a product that is not empty has a run");
        Ok(vec![sides[2].undo(total)?.reshape(shape)?])
    }

    fn planner(&self, _: &Op) -> Option<Box<dyn Planner>> {
        Some(Box::new(self.problem(self.run)))
    }

    fn role(&self, op: &Op, input: usize) -> Role {
        self.product.role(op, input)
    }

    fn wish(&self, _: &Op, input: usize, plan: &Plan, site: Site<'_>) -> Result<Wish> {
        let side = &self.product.sides[input];
        let axis = self.inner_axis(input);
        let part = |run: Range<usize>| {
            let (problem, split) = self.planned(run.len(), plan, site)?;
            let division = problem.divided(site, &split)?;
            let mut shape = side.shape();
            shape[axis] = run.len();
            let planned =
                if input == 0 { division.left_mapping(&shape) } else { division.right_mapping() };
            Ok(planned.preview(DType::U8))
        };
        side.wish(Tensor::concat(&self.runs().map(part).collect::<Result<Vec<_>>>()?, axis)?)
    }
}
