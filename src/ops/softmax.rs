//! Softmax, from reductions and maps, so that a long row is spread as its input is.

use super::args::Args;
use super::mechanisms::expr::{Unary, inputs};
use super::mechanisms::map::map;
use super::mechanisms::reduce::{Combine, reduce};
use super::op::{Op, Role};
use crate::error::Result;

pub(super) fn softmax(args: &mut Args<'_>) -> Result<Op> {
    let x = args.floats(0)?;
    // Before opset 13 a row is everything from the axis on.
    let axes: Vec<usize> = if args.opset < 13 {
        (args.axis(1, x.rank())?..x.rank()).collect()
    } else {
        vec![args.axis(-1, x.rank())?]
    };
    let (dtype, wide, along) = (x.dtype(), Combine::Sum.partial_type(x.dtype()), axes.clone());
    let op = Op::simple(&[&x], x.kind.clone(), move |builder, x| {
        let [a, b] = inputs();
        let largest = reduce(builder, &x[0], &along, Combine::Max, dtype)?;
        let powers =
            map(builder, "exponentiate", (&a - &b).then(Unary::Exp), &[&x[0], &largest], dtype)?;
        let totals = reduce(builder, &powers, &along, Combine::Sum, wide)?;
        map(builder, "divide by each row's sum", a / b, &[&powers, &totals], dtype)
    });
    Ok(op.role(0, Role::Passes).gradient(move |backward, _| {
        let (y, dy, axes) = (backward.output(0), backward.dy(), axes.clone());
        Ok(backward.emit(Op::simple(&[&y, &dy], x.kind.clone(), move |builder, given| {
            let [y, dy, total] = inputs();
            let weighted =
                map(builder, "weight the gradient", &y * &dy, &[&given[0], &given[1]], dtype)?;
            let totals = reduce(builder, &weighted, &axes, Combine::Sum, wide)?;
            map(
                builder,
                "subtract each row's sum",
                y * (dy - total),
                &[&given[0], &given[1], &totals],
                dtype,
            )
        })))
    }))
}
