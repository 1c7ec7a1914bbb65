//! Softmax and its kin, from reductions and maps, so that a long row is spread as its input is.

use crate::error::Result;
use crate::ops::args::Args;
use crate::ops::constants::counting;
use crate::ops::elementwise::converted;
use crate::ops::extremes::ArgExtreme;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary, inputs};
use crate::ops::mechanisms::map::map;
use crate::ops::mechanisms::reduce::{Combine, reduce, reduced_shape};
use crate::ops::mechanisms::sort::Direction;
use crate::ops::norms::short_rows;
use crate::ops::operator::{Backward, Op, Operator, Request, Role, Wish, apply};
use crate::ops::plan::Plan;
use crate::ops::reductions::{Reduction, as_floats, axes_and_shape, widely_reduced};
use crate::ops::value::Value;
use crate::program::{ProgramBuilder, Site};
use crate::tensor::{DType, Tensor, TensorType, shape};

/// In a longer row, the powers that underflow f16 could together show in the sum.
const MAX_UNSCALED_ROW: usize = 4096;
/// Such a row's powers are stored times this, the largest power of two in f16.
const POWER_SCALE: f64 = 32768.0;

/// The input, and the axes of a row. Before opset 13 a row is everything from the axis on.
fn rows(args: &mut Args<'_>) -> Result<(Value, Vec<usize>)> {
    let x = args.floats(0)?;
    let axes = if args.opset < 13 {
        (args.axis(1, x.rank())?..x.rank()).collect()
    } else {
        vec![args.axis(-1, x.rank())?]
    };
    Ok((x, axes))
}

pub(super) fn softmax(args: &mut Args<'_>) -> Result<Value> {
    let (x, axes) = rows(args)?;
    apply(args, Softmax { axes }, &[&x])
}

pub(super) fn log_softmax(args: &mut Args<'_>) -> Result<Value> {
    let (x, axes) = rows(args)?;
    apply(args, LogSoftmax { axes }, &[&x])
}

pub(super) fn hardmax(args: &mut Args<'_>) -> Result<Value> {
    let (x, axes) = rows(args)?;
    if x.kind.len() == 0 {
        return Ok(x);
    }
    let before: usize = x.shape()[..axes[0]].iter().product();
    let len: usize = shape::pick(x.shape(), &axes).iter().product();
    let after = x.kind.len() / before / len;
    let shape = vec![before, 1, after];
    let first = ArgExtreme { axis: 1, direction: Direction::Descending, takes_last: false, shape };
    let first = apply(args, first, &[&x.seen_as([before, len, after])])?;
    let kind = TensorType::new(DType::I64, [len, 1]);
    let places = counting(args, kind)?;
    let is_first = Expr::Input(0).with(Binary::Equal, Expr::Input(1));
    Ok(mapped(args, is_first, &[&first, &places], x.dtype())?.seen_as(x.shape()))
}

pub(super) fn reduce_log_sum_exp(args: &mut Args<'_>) -> Result<Value> {
    let x = args.numbers(0)?;
    let (axes, shape) = axes_and_shape(args, &x)?;
    let terms = as_floats(args, &x)?;
    let y = apply(args, LogSumExp { axes }, &[&terms])?;
    Ok(converted(args, &y, x.dtype())?.seen_as(shape))
}

/// `scale · exp(x - shift)`, and its sum along each row.
struct Powers {
    each: Tensor,
    totals: Tensor,
    scale: f64,
}

impl Powers {
    fn of(
        builder: &mut ProgramBuilder,
        x: &Tensor,
        shift: &Tensor,
        axes: &[usize],
    ) -> Result<Self> {
        let dtype = x.dtype();
        let [a, b] = inputs();
        let len: usize = shape::pick(x.shape(), axes).iter().product();
        let power = (a - b).then(Unary::Exp);
        let (scale, power) = if dtype != dtype.widened() && len > MAX_UNSCALED_ROW {
            (POWER_SCALE, power * POWER_SCALE)
        } else {
            (1.0, power)
        };
        let each = map(builder, "exponentiate", power, &[x, shift], dtype)?;
        let totals = reduce(builder, &each, axes, Combine::Sum, dtype.widened())?;
        Ok(Self { each, totals, scale })
    }

    /// Each power times `inverse` of its row's sum, which as in PopLibs is first narrowed to the
    /// powers' type. A scaled sum's would underflow.
    fn shares(&self, builder: &mut ProgramBuilder, inverse: Expr) -> Result<Tensor> {
        let dtype = self.each.dtype();
        let [a, b] = inputs();
        let narrows = dtype == DType::F16 && self.scale == 1.0;
        let kept = if narrows { dtype } else { self.totals.dtype() };
        let inverse = map(builder, "invert each row's sum", inverse, &[&self.totals], kept)?;
        map(builder, "divide by each row's sum", a * b, &[&self.each, &inverse], dtype)
    }

    /// The logarithm of the unscaled sum, for a map whose first input is the totals.
    fn log_total(&self) -> Expr {
        let total = Expr::Input(0);
        let unscaled = if self.scale == 1.0 { total } else { total / self.scale };
        unscaled.then(Unary::Log)
    }
}

/// Each row's largest element, or 0 if that is not finite and so cannot be subtracted from itself.
fn finite_shift(builder: &mut ProgramBuilder, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
    let largest = reduce(builder, x, axes, Combine::Max, x.dtype())?;
    let [a] = inputs();
    let expr = a.then(Unary::Abs).with(Binary::Less, f64::INFINITY).select(&a, 0.0);
    map(builder, "set infinite maxima aside", expr, &[&largest], x.dtype())
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct Softmax {
    pub(crate) axes: Vec<usize>,
}

impl Operator for Softmax {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let x = &at.inputs[0];
        let largest = reduce(builder, x, &self.axes, Combine::Max, x.dtype())?;
        let powers = Powers::of(builder, x, &largest, &self.axes)?;
        Ok(vec![powers.shares(builder, Expr::Input(0).then(Unary::Reciprocal))?])
    }

    fn gradient(&self, _: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let y = back.output(0);
        let dy = back.dy();
        apply(back, SoftmaxGrad { axes: self.axes.clone() }, &[&y, &dy])
    }

    fn role(&self, op: &Op, _: usize) -> Role {
        short_rows::role(&op.inputs[0].kind, &self.axes)
    }

    fn wish(&self, op: &Op, _: usize, _: &Plan, site: Site<'_>) -> Result<Wish> {
        Ok(short_rows::wish(&op.inputs[0].kind, &self.axes, site))
    }
}

/// A softmax that gives zeros for a row of nothing but -inf.
#[derive(Clone, Debug, Hash)]
pub(crate) struct MaskedSoftmax {
    pub(crate) softmax: Softmax,
}

impl Operator for MaskedSoftmax {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        self.softmax.outputs(inputs)
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let x = &at.inputs[0];
        let [a] = inputs();
        let shift = finite_shift(builder, x, &self.softmax.axes)?;
        let powers = Powers::of(builder, x, &shift, &self.softmax.axes)?;
        Ok(vec![powers.shares(builder, a.select(a.then(Unary::Reciprocal), 0.0))?])
    }

    fn gradient(&self, op: &Op, input: usize, back: &mut dyn Backward) -> Result<Value> {
        self.softmax.gradient(op, input, back)
    }

    fn role(&self, op: &Op, _: usize) -> Role {
        short_rows::role(&op.inputs[0].kind, &self.softmax.axes)
    }

    fn wish(&self, op: &Op, _: usize, _: &Plan, site: Site<'_>) -> Result<Wish> {
        Ok(short_rows::wish(&op.inputs[0].kind, &self.softmax.axes, site))
    }
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct LogSoftmax {
    pub(crate) axes: Vec<usize>,
}

impl Operator for LogSoftmax {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    /// The maximum and the logarithm are subtracted in turn, as their sum could lose the second.
    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let x = &at.inputs[0];
        let dtype = at.inputs[0].dtype();
        let [a, b, c] = inputs();
        let largest = reduce(builder, x, &self.axes, Combine::Max, dtype)?;
        let powers = Powers::of(builder, x, &largest, &self.axes)?;
        let logs = map(
            builder,
            "take the logarithm",
            powers.log_total(),
            &[&powers.totals],
            dtype.widened(),
        )?;
        let read = [x, &largest, &logs];
        Ok(vec![map(builder, "subtract each row's logarithm", a - b - c, &read, dtype)?])
    }

    fn gradient(&self, _: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let y = back.output(0);
        let dy = back.dy();
        let [a, b, c] = inputs();
        let totals = widely_reduced(back, &dy, &self.axes, Reduction::Plain(Combine::Sum))?;
        mapped(back, a - b.then(Unary::Exp) * c, &[&dy, &y, &totals], y.dtype())
    }

    fn role(&self, op: &Op, _: usize) -> Role {
        short_rows::role(&op.inputs[0].kind, &self.axes)
    }

    fn wish(&self, op: &Op, _: usize, _: &Plan, site: Site<'_>) -> Result<Wish> {
        Ok(short_rows::wish(&op.inputs[0].kind, &self.axes, site))
    }
}

/// The logarithm of each row's sum of exponentials. The reduced axes are kept, at size 1.
#[derive(Clone, Debug, Hash)]
struct LogSumExp {
    axes: Vec<usize>,
}

impl Operator for LogSumExp {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(inputs[0].dtype(), reduced_shape(inputs[0].shape(), &self.axes))])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let x = &at.inputs[0];
        if x.len() == 0 {
            return Ok(vec![builder.filled(&at.outputs[0], f64::NEG_INFINITY)?]);
        }
        let shift = finite_shift(builder, x, &self.axes)?;
        let powers = Powers::of(builder, x, &shift, &self.axes)?;
        let expr = powers.log_total() + Expr::Input(1);
        Ok(vec![map(builder, "take the logarithm", expr, &[&powers.totals, &shift], x.dtype())?])
    }

    /// This does not use `exp(x - y)`, which would magnify the rounding of a large `y`.
    fn gradient(&self, op: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let x = &op.inputs[0];
        let dy = back.dy();
        let [a, b] = inputs();
        let softmax = Softmax { axes: self.axes.clone() };
        let shares = apply(back, MaskedSoftmax { softmax }, &[x])?;
        mapped(back, a * b, &[&shares, &dy], x.dtype())
    }
}

/// The gradient of a softmax. It reads the output and that output's gradient.
#[derive(Clone, Debug, Hash)]
struct SoftmaxGrad {
    axes: Vec<usize>,
}

impl Operator for SoftmaxGrad {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let y = &at.inputs[0];
        let dy = &at.inputs[1];
        let dtype = at.inputs[0].dtype();
        let [a, b, total] = inputs();
        let weighted = map(builder, "weight the gradient", &a * &b, &[y, dy], dtype)?;
        // The sum is a weighted mean of the gradients, so f16 holds it, and the last pass runs at f16's rates.
        let kept = if dtype == DType::F16 { dtype } else { Combine::Sum.partial_type(dtype) };
        let totals = reduce(builder, &weighted, &self.axes, Combine::Sum, kept)?;
        let read = [y, dy, &totals];
        Ok(vec![map(builder, "subtract each row's sum", a * (b - total), &read, dtype)?])
    }
}
