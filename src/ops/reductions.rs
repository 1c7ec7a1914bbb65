//! Reductions over any axes, and the positions of extremes.

use crate::error::{Result, ensure};
use crate::ops::args::{Args, resolve_axes};
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary, inputs};
use crate::ops::mechanisms::map::map;
use crate::ops::mechanisms::reduce::{Combine, mean, reduce, reduced_shape};
use crate::ops::mechanisms::rows::Rows;
use crate::ops::mechanisms::sort::{Direction, Job, sort_rows};
use crate::ops::operator::{Backward, Op, Operator, Request, apply};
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
    let mut axes = resolve_axes(&args.ints_at("axes", 1)?.unwrap_or_default(), x.rank())?;
    if !args.flag("noop_with_empty_axes", false)? && axes.is_empty() {
        axes.extend(0..x.rank());
    }
    let shape = output_shape(args, &x, &axes)?;
    apply(args, Reduce { kind, axes, shape }, &[&x])
}

pub(super) fn global_average_pool(args: &mut Args<'_>) -> Result<Value> {
    let x = args.floats(0)?;
    let axes: Vec<usize> = (2..x.rank()).collect();
    let shape = reduced_shape(x.shape(), &axes);
    apply(args, Reduce { kind: Reduction::Mean, axes, shape }, &[&x])
}

#[derive(Clone, Debug, Hash)]
pub(crate) struct Reduce {
    pub(crate) kind: Reduction,
    pub(crate) axes: Vec<usize>,
    /// Of the output, with or without the reduced axes.
    pub(crate) shape: Vec<usize>,
}

impl Operator for Reduce {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(inputs[0].dtype(), &*self.shape)])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        Ok(vec![self.kind.lower(builder, &at.inputs[0], &self.axes)?.reshape(&self.shape)?])
    }

    fn gradient(&self, op: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let (x, axes, [first, second, third]) = (&op.inputs[0], self.axes.clone(), inputs());
        let [y, dy] =
            [back.output(0), back.dy()].map(|value| value.seen_as(reduced_shape(x.shape(), &axes)));
        let spread = |divisor| Spread { shape: x.shape().to_vec(), divisor };
        match self.kind {
            Reduction::Plain(Combine::Sum) => apply(back, spread(None), &[&dy]),
            Reduction::Mean => {
                apply(back, spread(Some(shape::pick(x.shape(), &axes).iter().product())), &[&dy])
            }
            Reduction::Plain(Combine::SumOfSquares) => {
                mapped(back, first * second * 2.0, &[x, &dy], x.dtype())
            }
            Reduction::L2 => {
                mapped(back, second.select(first * third / &second, 0.0), &[x, &y, &dy], x.dtype())
            }
            Reduction::Plain(Combine::Max | Combine::Min) => {
                apply(back, ToExtremes { axes }, &[x, &y, &dy])
            }
        }
    }
}

impl Reduction {
    fn lower(self, builder: &mut ProgramBuilder, x: &Tensor, axes: &[usize]) -> Result<Tensor> {
        let (dtype, is_trivial) = (x.dtype(), axes.iter().all(|&axis| x.shape()[axis] == 1));
        match self {
            Self::Mean | Self::Plain(Combine::Sum | Combine::Max | Combine::Min) if is_trivial => {
                Ok(x.clone())
            }
            Self::Plain(combine) => reduce(builder, x, axes, combine, dtype),
            Self::Mean => mean(builder, x, axes, Combine::Sum, dtype),
            Self::L2 => {
                let squares = reduce(
                    builder,
                    x,
                    axes,
                    Combine::SumOfSquares,
                    Combine::Sum.partial_type(dtype),
                )?;
                map(
                    builder,
                    "take the square root",
                    Expr::Input(0).then(Unary::Sqrt),
                    &[&squares],
                    dtype,
                )
            }
        }
    }
}

/// The gradient of a sum or a mean. As in PopART, the division comes after the broadcast.
#[derive(Clone, Debug, Hash)]
struct Spread {
    shape: Vec<usize>,
    divisor: Option<usize>,
}

impl Operator for Spread {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(inputs[0].dtype(), &*self.shape)])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let dy = at.inputs[0].broadcast(&self.shape)?;
        let Some(count) = self.divisor else { return Ok(vec![dy]) };
        Ok(vec![map(
            builder,
            "broadcast and divide",
            Expr::Input(0) / count as f64,
            &[&dy],
            dy.dtype(),
        )?])
    }
}

/// From the input, its extremes and their gradient. Equal extremes share it evenly, as in PyTorch.
#[derive(Clone, Debug, Hash)]
struct ToExtremes {
    axes: Vec<usize>,
}

impl Operator for ToExtremes {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let ([x, y, dy], [a, b, c]) = ([0, 1, 2].map(|nth| &at.inputs[nth]), inputs());
        let (dtype, wide) = (x.dtype(), Combine::Sum.partial_type(x.dtype()));
        let is_extreme =
            map(builder, "find the extremes", a.with(Binary::Equal, &b), &[x, y], dtype)?;
        let ties = reduce(builder, &is_extreme, &self.axes, Combine::Sum, wide)?;
        Ok(vec![map(
            builder,
            "share the gradient",
            a.select(c / b, 0.0),
            &[&is_extreme, &ties, dy],
            dtype,
        )?])
    }
}

/// ArgMax and ArgMin.
pub(super) fn position_of_extreme(args: &mut Args<'_>, direction: Direction) -> Result<Value> {
    let x = args.numbers(0)?;
    let (axis, takes_last) = (args.axis(0, x.rank())?, args.flag("select_last_index", false)?);
    ensure!(x.shape()[axis] > 0, "axis {axis} of {} is empty, so it has no extreme", x.kind);
    let shape = output_shape(args, &x, &[axis])?;
    apply(args, ArgExtreme { axis, direction, takes_last, shape }, &[&x])
}

/// A top-1.
#[derive(Clone, Debug, Hash)]
pub(crate) struct ArgExtreme {
    pub(crate) axis: usize,
    pub(crate) direction: Direction,
    pub(crate) takes_last: bool,
    pub(crate) shape: Vec<usize>,
}

impl Operator for ArgExtreme {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(DType::I64, &*self.shape)])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let (x, &Self { axis, direction, takes_last, .. }) = (&at.inputs[0], self);
        let rows = Rows::new(&if takes_last { x.reverse(axis)? } else { x.clone() }, &[axis])?;
        let job = Job {
            k: 1,
            direction,
            index_type: DType::I64,
            wants_keys: false,
            is_charged_as_stable: false,
        };
        let mut positions = sort_rows(builder, &rows, &job, None)?.indices;
        if takes_last {
            let from_front = Expr::from(rows.len as f64 - 1.0) - Expr::Input(0);
            positions =
                map(builder, "count from the front", from_front, &[&positions], DType::I64)?;
        }
        Ok(vec![rows.restore(&positions)?.reshape(&self.shape)?])
    }
}
