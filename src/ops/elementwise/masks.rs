//! Ops that choose each element by comparing its coordinates.

use super::casts::{converted, type_attribute};
use crate::error::{Result, ensure, invalid};
use crate::ops::args::Args;
use crate::ops::constants::{counting, known};
use crate::ops::indexing::picked;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Binary, Expr, inputs};
use crate::ops::operator::Net;
use crate::ops::value::Value;
use crate::tensor::shape::resolve_axis;
use crate::tensor::{Array, DType, TensorType};

/// The numbers below `len`, along an axis that has `later` axes after it.
fn coordinates(net: &mut dyn Net, len: usize, later: usize) -> Result<Value> {
    let kind = TensorType::new(DType::I32, [vec![len], vec![1; later]].concat());
    counting(net, kind)
}

/// For each element of a matrix, how the number of its diagonal compares with `k`.
fn diagonals(
    net: &mut dyn Net,
    [rows, columns]: [usize; 2],
    comparison: Binary,
    k: &Value,
    dtype: DType,
) -> Result<Value> {
    let rows = coordinates(net, rows, 1)?;
    let columns = coordinates(net, columns, 0)?;
    let [row, column, offset] = inputs();
    let expr = (column - row).with(comparison, offset);
    mapped(net, expr, &[&rows, &columns, &k.seen_as([])], dtype)
}

/// The attribute `k`.
fn written_offset(args: &mut Args<'_>) -> Result<Value> {
    let k = args.int("k")?.unwrap_or(0).clamp(i32::MIN.into(), i32::MAX.into());
    Ok(known(args, Array::scalar(DType::I32, k)))
}

/// One mask serves every matrix of the batch.
pub(crate) fn trilu(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let &[.., rows, columns] = x.shape() else {
        return Err(invalid!("its input needs at least two axes, and is {}", x.kind));
    };
    let k = if args.optional(1).is_some() { args.integers(1)? } else { written_offset(args)? };
    ensure!(k.kind.len() == 1, "`k` must be one integer, not {}", k.kind);
    let side = if args.flag("upper", true)? { Binary::GreaterOrEqual } else { Binary::LessOrEqual };
    let mask = diagonals(args, [rows, columns], side, &k, DType::Bool)?;
    let [is_kept, element] = inputs();
    mapped(args, is_kept.select(element, 0.0), &[&mask, &x], x.dtype())
}

pub(crate) fn eye_like(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let &[rows, columns] = x.shape() else {
        return Err(invalid!("its input must have two axes, and is {}", x.kind));
    };
    let dtype = type_attribute(args, "dtype")?.unwrap_or(x.dtype());
    let k = written_offset(args)?;
    diagonals(args, [rows, columns], Binary::Equal, &k, dtype)
}

pub(crate) fn one_hot(args: &mut Args<'_>) -> Result<Value> {
    let indices = args.numbers(0)?;
    let depth = depth(args)?;
    let values = args.input(2)?;
    ensure!(values.kind.len() == 2, "`values` must be [off, on], not {}", values.kind);
    let axis = resolve_axis(args.int("axis")?.unwrap_or(-1), indices.rank() + 1)?;
    let mut shape = indices.shape().to_vec();
    shape.insert(axis, 1);

    let mut hot =
        if indices.dtype().is_float() { converted(args, &indices, DType::I64)? } else { indices };
    if args.opset >= 11 && !hot.dtype().is_unsigned() {
        let index = Expr::Input(0);
        let from_front = index.with(Binary::Less, 0.0).select(&index + depth as f64, &index);
        let dtype = if hot.dtype() == DType::I64 { DType::I64 } else { DType::I32 };
        hot = mapped(args, from_front, &[&hot], dtype)?;
    }
    let classes = coordinates(args, depth, shape.len() - 1 - axis)?;
    let mut value = |at: usize| picked(args, &values.seen_as([2]), 0, vec![at], &[]);
    let off_value = value(0)?;
    let on_value = value(1)?;
    let [index, class, off, on] = inputs();
    let expr = index.with(Binary::Equal, class).select(on, off);
    mapped(args, expr, &[&hot.seen_as(shape), &classes, &off_value, &on_value], values.dtype())
}

/// Reads OneHot's `depth`. A float is truncated.
fn depth(args: &mut Args<'_>) -> Result<usize> {
    let depth = match (args.int("depth")?, args.folded("depth", 1)?) {
        (Some(written), None) => written,
        (None, Some(given)) if given.kind().len() == 1 => given.numbers()[0],
        _ => return Err(invalid!("it needs one `depth`")),
    };
    usize::try_from(depth).map_err(|_| invalid!("`depth` cannot be {depth}"))
}
