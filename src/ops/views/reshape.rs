//! Views that show every element once.

use crate::error::{Result, ensure, invalid};
use crate::ops::args::{Args, resolve_axes, sizes};
use crate::ops::op::{Op, Value};
use crate::tensor::shape::{checked_len, inverse, resolve_axis};

pub(crate) fn reshaped(x: &Value, shape: Vec<usize>) -> Result<Op> {
    let original = x.shape().to_vec();
    Op::views(x, move |x| Ok(vec![x.reshape(&shape)?]), move |_, y, _| y.reshape(&original))
}

pub(crate) fn permuted(x: &Value, order: Vec<usize>) -> Result<Op> {
    ensure!(
        order.len() == x.rank(),
        "`perm` names {} axes, but the input is {}",
        order.len(),
        x.kind
    );
    let back = inverse(&order);
    Op::views(x, move |x| Ok(vec![x.permute(&order)?]), move |_, y, _| y.permute(&back))
}

pub(crate) fn identity(args: &mut Args<'_>) -> Result<Op> {
    let x = args.input(0)?;
    reshaped(&x, x.shape().to_vec())
}

pub(crate) fn transpose(args: &mut Args<'_>) -> Result<Op> {
    let x = args.input(0)?;
    let order = args.ints("perm")?.map(|perm| resolve_axes(&perm, x.rank())).transpose()?;
    permuted(&x, order.unwrap_or_else(|| (0..x.rank()).rev().collect()))
}

pub(crate) fn reshape(args: &mut Args<'_>) -> Result<Op> {
    let x = args.input(0)?;
    let (asked, allows_zero) = (args.required_ints("shape", 1)?, args.flag("allowzero", false)?);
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
    reshaped(&x, shape)
}

pub(crate) fn flatten(args: &mut Args<'_>) -> Result<Op> {
    let (x, axis) = (args.input(0)?, args.int("axis")?.unwrap_or(1));
    let axis = if axis == x.rank() as i64 { x.rank() } else { resolve_axis(axis, x.rank())? };
    let (outer, inner) = x.shape().split_at(axis);
    reshaped(&x, vec![outer.iter().product(), inner.iter().product()])
}

pub(crate) fn squeeze(args: &mut Args<'_>) -> Result<Op> {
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
    reshaped(&x, without(x.shape(), &axes))
}

/// `shape` less some axes.
pub(crate) fn without(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    (0..shape.len()).filter(|axis| !axes.contains(axis)).map(|axis| shape[axis]).collect()
}

pub(crate) fn unsqueeze(args: &mut Args<'_>) -> Result<Op> {
    let (x, axes) = (args.input(0)?, args.required_ints("axes", 1)?);
    checked_len(&vec![1; x.rank() + axes.len()])?;
    let (mut axes, mut shape) = (resolve_axes(&axes, x.rank() + axes.len())?, x.shape().to_vec());
    axes.sort_unstable();
    axes.into_iter().for_each(|axis| shape.insert(axis, 1));
    reshaped(&x, shape)
}
