//! Reductions over any axes.

use crate::error::Result;
use crate::ops::args::{Args, resolve_axes};
use crate::ops::elementwise::converted;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary, inputs};
use crate::ops::mechanisms::map::{cast, map};
use crate::ops::mechanisms::reduce::{Combine, mean, reduce, reduced_shape};
use crate::ops::operator::{Backward, Net, Op, Operator, Request, apply};
use crate::ops::value::Value;
use crate::ops::views::without;
use crate::program::ProgramBuilder;
use crate::tensor::{DType, Tensor, TensorType, shape};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reduction {
    Plain(Combine),
    Mean,
    L2,
}

/// The output's shape, by the attribute `keepdims`.
pub(super) fn output_shape(args: &mut Args<'_>, x: &Value, axes: &[usize]) -> Result<Vec<usize>> {
    Ok(if args.flag("keepdims", true)? {
        reduced_shape(x.shape(), axes)
    } else {
        without(x.shape(), axes)
    })
}

pub(super) fn reduction(args: &mut Args<'_>, kind: Reduction) -> Result<Value> {
    let x = if matches!(kind, Reduction::Plain(Combine::Max | Combine::Min)) {
        args.input(0)?
    } else {
        args.numbers(0)?
    };
    let (axes, shape) = axes_and_shape(args, &x)?;
    // Squares of integers pass their type's range long before the root does.
    let terms = if kind == Reduction::L2 { as_floats(args, &x)? } else { x.clone() };
    let y = apply(args, Reduce { kind, axes, shape }, &[&terms])?;
    converted(args, &y, x.dtype())
}

/// The axes that a reduction takes, and its output's shape.
pub(super) fn axes_and_shape(args: &mut Args<'_>, x: &Value) -> Result<(Vec<usize>, Vec<usize>)> {
    let mut axes = resolve_axes(&args.ints_at("axes", 1)?.unwrap_or_default(), x.rank())?;
    if !args.flag("noop_with_empty_axes", false)? && axes.is_empty() {
        axes.extend(0..x.rank());
    }
    let shape = output_shape(args, x, &axes)?;
    Ok((axes, shape))
}

pub(super) fn as_floats(net: &mut dyn Net, x: &Value) -> Result<Value> {
    converted(net, x, if x.dtype().is_float() { x.dtype() } else { DType::F64 })
}

pub(super) fn reduce_l1(args: &mut Args<'_>) -> Result<Value> {
    let x = args.numbers(0)?;
    let (axes, shape) = axes_and_shape(args, &x)?;
    let sizes = mapped(args, Expr::Input(0).then(Unary::Abs), &[&x], x.dtype())?;
    apply(args, Reduce { kind: Reduction::Plain(Combine::Sum), axes, shape }, &[&sizes])
}

pub(super) fn reduce_log_sum(args: &mut Args<'_>) -> Result<Value> {
    let x = args.numbers(0)?;
    let (axes, shape) = axes_and_shape(args, &x)?;
    let terms = as_floats(args, &x)?;
    let sum = widely_reduced(args, &terms, &axes, Reduction::Plain(Combine::Sum))?;
    mapped(args, Expr::Input(0).then(Unary::Log), &[&sum.seen_as(shape)], x.dtype())
}

/// GlobalAveragePool and GlobalMaxPool.
pub(super) fn global_pool(args: &mut Args<'_>, kind: Reduction) -> Result<Value> {
    let x = args.floats(0)?;
    let axes: Vec<usize> = (2..x.rank()).collect();
    let shape = reduced_shape(x.shape(), &axes);
    apply(args, Reduce { kind, axes, shape }, &[&x])
}

/// Reduces `axes` to size 1, into the widened type, with no wide copy of `x`.
pub(crate) fn widely_reduced(
    net: &mut dyn Net,
    x: &Value,
    axes: &[usize],
    kind: Reduction,
) -> Result<Value> {
    let reduce = Reduce { kind, axes: axes.to_vec(), shape: reduced_shape(x.shape(), axes) };
    if x.dtype().widened() == x.dtype() {
        apply(net, reduce, &[x])
    } else {
        apply(net, WideReduce { reduce }, &[x])
    }
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct Reduce {
    pub(crate) kind: Reduction,
    pub(crate) axes: Vec<usize>,
    /// The output's shape, with or without the reduced axes.
    pub(crate) shape: Vec<usize>,
}

impl Operator for Reduce {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(inputs[0].dtype(), &*self.shape)])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let y = self.kind.lower(builder, &at.inputs[0], &self.axes, at.outputs[0].dtype)?;
        Ok(vec![y.reshape(&self.shape)?])
    }

    fn gradient(&self, op: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let x = &op.inputs[0];
        let axes = self.axes.clone();
        let [first, second, third] = inputs();
        let [y, dy] =
            [back.output(0), back.dy()].map(|value| value.seen_as(reduced_shape(x.shape(), &axes)));
        let spread = |divisor| SumGrad { shape: x.shape().to_vec(), divisor };
        let count = shape::pick(x.shape(), &axes).iter().product();
        match self.kind {
            // A wide gradient is divided before it is narrowed.
            Reduction::Plain(Combine::Sum) | Reduction::Mean if dy.dtype() != x.dtype() => {
                let share = if self.kind == Reduction::Mean { first / count as f64 } else { first };
                let share = mapped(back, share, &[&dy], x.dtype())?;
                apply(back, spread(None), &[&share])
            }
            Reduction::Plain(Combine::Sum) => apply(back, spread(None), &[&dy]),
            Reduction::Mean => apply(back, spread(Some(count)), &[&dy]),
            Reduction::Plain(Combine::SumOfSquares) => {
                mapped(back, first * second * 2.0, &[x, &dy], x.dtype())
            }
            Reduction::Plain(Combine::Product) => to_factors(back, x, &axes, &dy),
            Reduction::L2 => {
                mapped(back, second.select(first * third / &second, 0.0), &[x, &y, &dy], x.dtype())
            }
            Reduction::Plain(Combine::Max | Combine::Min) => {
                apply(back, ExtremeGrad { axes }, &[x, &y, &dy])
            }
        }
    }
}

/// A reduction whose result stays in the widened type.
#[derive(Clone, Debug, Hash)]
struct WideReduce {
    reduce: Reduce,
}

impl Operator for WideReduce {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(inputs[0].dtype().widened(), &*self.reduce.shape)])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        self.reduce.emit(builder, at)
    }

    fn gradient(&self, op: &Op, input: usize, back: &mut dyn Backward) -> Result<Value> {
        self.reduce.gradient(op, input, back)
    }
}

/// A product's gradient. Zeros are counted apart, so that nothing is divided by one.
fn to_factors(net: &mut dyn Net, x: &Value, axes: &[usize], dy: &Value) -> Result<Value> {
    let [element, product, zeros, gradient] = inputs();
    let is_zero = element.with(Binary::Equal, 0.0);
    let factor = element.select(&element, 1.0);
    let mut total = |expr: &Expr, combine| {
        let terms = mapped(net, expr.clone(), &[x], x.dtype())?;
        widely_reduced(net, &terms, axes, Reduction::Plain(combine))
    };
    let totals = [total(&factor, Combine::Product)?, total(&is_zero, Combine::Sum)?];
    let expr = (zeros - is_zero).select(0.0, product / factor * gradient);
    mapped(net, expr, &[x, &totals[0], &totals[1], dy], x.dtype())
}

impl Reduction {
    fn lower(
        self,
        builder: &mut ProgramBuilder,
        x: &Tensor,
        axes: &[usize],
        dtype: DType,
    ) -> Result<Tensor> {
        let is_trivial = axes.iter().all(|&axis| x.shape()[axis] == 1);
        match self {
            Self::Mean
            | Self::Plain(Combine::Sum | Combine::Product | Combine::Max | Combine::Min)
                if is_trivial =>
            {
                cast(builder, x, dtype)
            }
            Self::Plain(combine) => reduce(builder, x, axes, combine, dtype),
            Self::Mean => mean(builder, x, axes, Combine::Sum, dtype),
            Self::L2 => {
                let wide = Combine::Sum.partial_type(dtype);
                let squares = reduce(builder, x, axes, Combine::SumOfSquares, wide)?;
                let root = Expr::Input(0).then(Unary::Sqrt);
                map(builder, "take the square root", root, &[&squares], dtype)
            }
        }
    }
}

/// The gradient of a sum or a mean. As in PopART, the division comes after the broadcast.
#[derive(Clone, Debug, Hash)]
struct SumGrad {
    shape: Vec<usize>,
    divisor: Option<usize>,
}

impl Operator for SumGrad {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(inputs[0].dtype(), &*self.shape)])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let dy = at.inputs[0].broadcast(&self.shape)?;
        let Some(count) = self.divisor else { return Ok(vec![dy]) };
        let share = Expr::Input(0) / count as f64;
        Ok(vec![map(builder, "broadcast and divide", share, &[&dy], dy.dtype())?])
    }
}

/// The gradient of a maximum or a minimum. It reads the input, its extremes and their gradient, which
/// equal extremes share evenly, as in PyTorch.
#[derive(Clone, Debug, Hash)]
struct ExtremeGrad {
    axes: Vec<usize>,
}

impl Operator for ExtremeGrad {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let [x, y, dy] = [0, 1, 2].map(|nth| &at.inputs[nth]);
        let [a, b, c] = inputs();
        let dtype = x.dtype();
        let wide = Combine::Sum.partial_type(x.dtype());
        let is_extreme =
            map(builder, "find the extremes", a.with(Binary::Equal, &b), &[x, y], dtype)?;
        let ties = reduce(builder, &is_extreme, &self.axes, Combine::Sum, wide)?;
        let share = a.select(c / b, 0.0);
        Ok(vec![map(builder, "share the gradient", share, &[&is_extreme, &ties, dy], dtype)?])
    }
}
