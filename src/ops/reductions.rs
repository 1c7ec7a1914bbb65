//! Reductions over any axes, and the positions of extremes.

use super::args::{Args, resolve_axes};
use super::elementwise::mapped;
use super::mechanisms::expr::{Binary, Expr, Unary, inputs};
use super::mechanisms::map::map;
use super::mechanisms::reduce::{Combine, mean, reduce, reduced_shape};
use super::mechanisms::rows::Rows;
use super::op::{Op, Value};
use super::sort::{Direction, Job, sort_rows};
use super::views::reshape::without;
use crate::error::{Result, ensure};
use crate::program::ProgramBuilder;
use crate::tensor::{DType, Tensor, TensorType};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reduction {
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

pub(super) fn reduction(args: &mut Args<'_>, kind: Reduction) -> Result<Op> {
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
    reduced(x, axes, shape, kind)
}

pub(super) fn global_average_pool(args: &mut Args<'_>) -> Result<Op> {
    let x = args.floats(0)?;
    let axes: Vec<usize> = (2..x.rank()).collect();
    let shape = reduced_shape(x.shape(), &axes);
    reduced(x, axes, shape, Reduction::Mean)
}

fn reduced(x: Value, axes: Vec<usize>, shape: Vec<usize>, kind: Reduction) -> Result<Op> {
    let reduced = axes.clone();
    let op = Op::simple(&[&x], TensorType::new(x.dtype(), &*shape), move |builder, x| {
        kind.lower(builder, &x[0], &reduced)?.reshape(&shape)
    });
    Ok(op.gradient(move |backward, _| {
        let kept = reduced_shape(x.shape(), &axes);
        let (y, dy) = (backward.output(0).seen_as(&*kept), backward.dy().seen_as(kept));
        Ok(backward.emit(kind.gradient(&x, &y, &dy, axes.clone())))
    }))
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

    /// `y` and `dy` keep the reduced axes.
    fn gradient(self, x: &Value, y: &Value, dy: &Value, axes: Vec<usize>) -> Op {
        let (kind, shape, dtype) = (x.kind.clone(), x.shape().to_vec(), x.dtype());
        let [first, second, third] = inputs();
        match self {
            Self::Plain(Combine::Sum) => {
                Op::simple(&[dy], kind, move |_, dy| dy[0].broadcast(&shape))
            }
            // As in PopART, the division comes after the broadcast.
            Self::Mean => Op::simple(&[dy], kind, move |builder, dy| {
                let count: usize = axes.iter().map(|&axis| shape[axis]).product();
                map(
                    builder,
                    "broadcast and divide",
                    &first / count as f64,
                    &[&dy[0].broadcast(&shape)?],
                    dtype,
                )
            }),
            Self::Plain(Combine::SumOfSquares) => mapped(&[x, dy], kind, first * second * 2.0),
            Self::L2 => mapped(&[x, y, dy], kind, second.select(first * third / &second, 0.0)),
            // Equal extremes share the gradient evenly, as in PyTorch.
            Self::Plain(Combine::Max | Combine::Min) => {
                Op::simple(&[x, y, dy], kind, move |builder, inputs| {
                    let is_extreme = map(
                        builder,
                        "find the extremes",
                        first.with(Binary::Equal, &second),
                        &[&inputs[0], &inputs[1]],
                        dtype,
                    )?;
                    let ties = reduce(
                        builder,
                        &is_extreme,
                        &axes,
                        Combine::Sum,
                        Combine::Sum.partial_type(dtype),
                    )?;
                    map(
                        builder,
                        "share the gradient",
                        first.select(&third / &second, 0.0),
                        &[&is_extreme, &ties, &inputs[2]],
                        dtype,
                    )
                })
            }
        }
    }
}

/// ArgMax and ArgMin, which are a top-1.
pub(super) fn position_of_extreme(args: &mut Args<'_>, direction: Direction) -> Result<Op> {
    let x = args.numbers(0)?;
    let (axis, takes_last) = (args.axis(0, x.rank())?, args.flag("select_last_index", false)?);
    let (shape, len) = (output_shape(args, &x, &[axis])?, x.shape()[axis]);
    ensure!(len > 0, "axis {axis} of {} is empty, so it has no extreme", x.kind);
    Ok(Op::simple(&[&x], TensorType::new(DType::I64, &*shape), move |builder, x| {
        let rows =
            Rows::new(&if takes_last { x[0].reverse(axis)? } else { x[0].clone() }, &[axis])?;
        let job = Job {
            k: 1,
            direction,
            index_type: DType::I64,
            wants_keys: false,
            is_charged_as_stable: false,
        };
        let mut positions = sort_rows(builder, &rows, &job, "merge")?.indices;
        if takes_last {
            let from_front = Expr::from(len as f64 - 1.0) - Expr::Input(0);
            positions =
                map(builder, "count from the front", from_front, &[&positions], DType::I64)?;
        }
        rows.restore(&positions)?.reshape(&shape)
    }))
}
