//! Views that show every element once.

use crate::error::{Result, ensure, invalid};
use crate::ops::args::{Args, resolve_axes, sizes};
use crate::ops::op::{Op, Value};
use crate::tensor::shape::inverse;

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
