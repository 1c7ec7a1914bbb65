//! Views that show every element once.

use super::operators::{permuted, reshaped, without};
use crate::error::{Result, ensure, invalid};
use crate::ops::args::{Args, resolve_axes, sizes};
use crate::ops::value::Value;
use crate::tensor::shape::{checked_len, resolve_axis};

pub(crate) fn transpose(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let order = args.ints("perm")?.map(|perm| resolve_axes(&perm, x.rank())).transpose()?;
    let order = order.unwrap_or_else(|| (0..x.rank()).rev().collect());
    ensure!(
        order.len() == x.rank(),
        "`perm` names {} axes, but the input is {}",
        order.len(),
        x.kind
    );
    permuted(args, &x, order)
}

pub(crate) fn reshape(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let asked = args.required_ints("shape", 1)?;
    let allows_zero = args.flag("allowzero", false)?;
    let size = |(axis, &size): (usize, &i64)| match size {
        0 if !allows_zero => x.shape().get(axis).map(|&size| size as i64).ok_or_else(|| {
            invalid!("the 0 in {asked:?} copies axis {axis}, which {} does not have", x.kind)
        }),
        -1 => Ok(1),
        size => Ok(size),
    };
    let mut shape =
        sizes("shape", &asked.iter().enumerate().map(size).collect::<Result<Vec<_>>>()?)?;
    let free: Vec<usize> = (0..asked.len()).filter(|&axis| asked[axis] == -1).collect();
    if let Some(&axis) = free.first() {
        let known: usize = shape.iter().product();
        let fits = free.len() == 1 && known > 0 && x.kind.len().is_multiple_of(known);
        ensure!(fits, "{} cannot be reshaped to {asked:?}", x.kind);
        shape[axis] = x.kind.len() / known;
    }
    reshaped(args, &x, shape)
}

pub(crate) fn flatten(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let axis = args.int("axis")?.unwrap_or(1);
    let axis = if axis == x.rank() as i64 { x.rank() } else { resolve_axis(axis, x.rank())? };
    let (outer, inner) = x.shape().split_at(axis);
    reshaped(args, &x, vec![outer.iter().product(), inner.iter().product()])
}

pub(crate) fn squeeze(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let axes = match args.ints_at("axes", 1)? {
        Some(axes) => resolve_axes(&axes, x.rank())?,
        None => (0..x.rank()).filter(|&axis| x.shape()[axis] == 1).collect(),
    };
    ensure!(
        axes.iter().all(|&axis| x.shape()[axis] == 1),
        "the axes {axes:?} of {} are not all of size 1",
        x.kind
    );
    reshaped(args, &x, without(x.shape(), &axes))
}

pub(crate) fn unsqueeze(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let axes = args.required_ints("axes", 1)?;
    checked_len(&vec![1; x.rank() + axes.len()])?;
    let mut axes = resolve_axes(&axes, x.rank() + axes.len())?;
    let mut shape = x.shape().to_vec();
    axes.sort_unstable();
    for axis in axes {
        shape.insert(axis, 1);
    }
    reshaped(args, &x, shape)
}
