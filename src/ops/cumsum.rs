//! CumSum.

use super::args::Args;
use super::mechanisms::rows::Rows;
use super::mechanisms::scan::scan;
use super::op::{Op, Value};
use crate::error::Result;
use crate::tensor::shape::resolve_axis;

pub(super) fn cumsum(args: &mut Args<'_>) -> Result<Op> {
    let x = args.numbers(0)?;
    let axis = resolve_axis(args.required_int("axis", 1)?, x.rank())?;
    let (is_exclusive, is_reversed) =
        (args.flag("exclusive", false)?, args.flag("reverse", false)?);
    let op = summed(&x, axis, is_exclusive, is_reversed);
    Ok(op.gradient(move |backward, _| {
        Ok(backward.emit(summed(&backward.dy(), axis, is_exclusive, !is_reversed)))
    }))
}

fn summed(x: &Value, axis: usize, is_exclusive: bool, is_reversed: bool) -> Op {
    Op::simple(&[x], x.kind.clone(), move |builder, x| {
        let rows = Rows::new(&x[0], &[axis])?;
        rows.restore(&scan(builder, &rows, is_exclusive, is_reversed)?)
    })
}
