//! The p-norm, for LpNormalization and GlobalLpPool.

use crate::error::{Result, ensure};
use crate::ops::args::Args;
use crate::ops::elementwise::converted;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary, inputs};
use crate::ops::mechanisms::map::map;
use crate::ops::mechanisms::reduce::{Combine, reduce, reduced_shape};
use crate::ops::operator::{Backward, Op, Operator, Real, Request, apply};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{Tensor, TensorType};

pub(crate) fn lp_norm(args: &mut Args<'_>) -> Result<Value> {
    let x = args.floats(0)?;
    let p = args.int("p")?.unwrap_or(2);
    let [a, b] = inputs();
    ensure!(p == 1 || p == 2, "`p` must be 1 or 2, not {p}");
    let axes = vec![args.axis(-1, x.rank())?];
    let norm = apply(args, Norm { axes, p: Real(p as f64) }, &[&x])?;
    // A row of zeros stays as it is.
    let divisor = mapped(args, a.select(&a, f64::INFINITY), &[&norm], norm.dtype())?;
    mapped(args, a / b, &[&x, &divisor], x.dtype())
}

pub(crate) fn global_lp_pool(args: &mut Args<'_>) -> Result<Value> {
    let x = args.floats(0)?;
    let p = args.float("p")?.unwrap_or(2.0);
    ensure!(p > 0.0 && p.is_finite(), "`p` must be above 0, not {p}");
    let norm = apply(args, Norm { axes: (2..x.rank()).collect(), p: Real(p) }, &[&x])?;
    converted(args, &norm, x.dtype())
}

/// Reduces its axes to size 1, into the widened type.
#[derive(Clone, Debug, Hash)]
struct Norm {
    axes: Vec<usize>,
    p: Real,
}

/// `base` to a power. Common exponents avoid the general power, which is a hundred times slower.
fn raised(base: Expr, exponent: f64) -> Expr {
    match exponent {
        0.5 => base.then(Unary::Sqrt),
        1.0 => base,
        2.0 => base.then(Unary::Square),
        _ => base.with(Binary::Pow, exponent),
    }
}

impl Operator for Norm {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        let x = &inputs[0];
        Ok(vec![TensorType::new(x.dtype().widened(), reduced_shape(x.shape(), &self.axes))])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let x = &at.inputs[0];
        let wide = at.outputs[0].dtype;
        let Real(p) = self.p;
        let [a, b] = inputs();
        if x.len() == 0 {
            return Ok(vec![builder.filled(&at.outputs[0], 0.0)?]);
        }
        let sizes = map(builder, "drop the signs", a.then(Unary::Abs), &[x], x.dtype())?;
        if p == 1.0 {
            return Ok(vec![reduce(builder, &sizes, &self.axes, Combine::Sum, wide)?]);
        }
        // In units of a row's largest element, no power overflows and none that matters underflows.
        let largest = reduce(builder, &sizes, &self.axes, Combine::Max, x.dtype())?;
        let is_usable = a.with(Binary::Less, f64::INFINITY).with(Binary::And, &a);
        let unit =
            map(builder, "choose each row's unit", is_usable.select(&a, 1.0), &[&largest], wide)?;
        let powers =
            map(builder, "raise to the power", raised(&a / &b, p), &[&sizes, &unit], wide)?;
        let sum = reduce(builder, &powers, &self.axes, Combine::Sum, wide)?;
        Ok(vec![map(builder, "take the root", raised(a, p.recip()) * b, &[&sum, &unit], wide)?])
    }

    fn gradient(&self, op: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let read = [&op.inputs[0], &back.dy(), &back.output(0)];
        let [x, dy, y] = inputs();
        let sign = x.with(Binary::Greater, 0.0) - x.with(Binary::Less, 0.0);
        let Real(p) = self.p;
        let (slope, read) = match p {
            1.0 => (sign * dy, &read[..2]),
            2.0 => (x.select(&x / y * dy, 0.0), &read[..]),
            _ => (x.select(sign * raised(x.then(Unary::Abs) / y, p - 1.0) * dy, 0.0), &read[..]),
        };
        mapped(back, slope, read, op.inputs[0].dtype())
    }
}
