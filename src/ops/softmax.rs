//! Softmax, from reductions and maps, so that a long row is spread as its input is.

use crate::error::Result;
use crate::ops::args::Args;
use crate::ops::mechanisms::expr::{Unary, inputs};
use crate::ops::mechanisms::map::map;
use crate::ops::mechanisms::reduce::{Combine, reduce};
use crate::ops::operator::{Backward, Op, Operator, Request, Role, apply};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{Tensor, TensorType};

pub(super) fn softmax(args: &mut Args<'_>) -> Result<Value> {
    let x = args.floats(0)?;
    // Before opset 13 a row is everything from the axis on.
    let axes = if args.opset < 13 {
        (args.axis(1, x.rank())?..x.rank()).collect()
    } else {
        vec![args.axis(-1, x.rank())?]
    };
    apply(args, Softmax { axes }, &[&x])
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
        let (x, dtype, [a, b]) = (&at.inputs[0], at.inputs[0].dtype(), inputs());
        let largest = reduce(builder, x, &self.axes, Combine::Max, dtype)?;
        let powers =
            map(builder, "exponentiate", (&a - &b).then(Unary::Exp), &[x, &largest], dtype)?;
        let totals =
            reduce(builder, &powers, &self.axes, Combine::Sum, Combine::Sum.partial_type(dtype))?;
        Ok(vec![map(builder, "divide by each row's sum", a / b, &[&powers, &totals], dtype)?])
    }

    fn gradient(&self, _: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let (y, dy) = (back.output(0), back.dy());
        apply(back, SoftmaxGrad { axes: self.axes.clone() }, &[&y, &dy])
    }

    fn role(&self, _: &Op, _: usize) -> Role {
        Role::Passes
    }
}

/// From the output and its gradient.
#[derive(Clone, Debug, Hash)]
struct SoftmaxGrad {
    axes: Vec<usize>,
}

impl Operator for SoftmaxGrad {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let (y, dy, dtype, [a, b, total]) =
            (&at.inputs[0], &at.inputs[1], at.inputs[0].dtype(), inputs());
        let weighted = map(builder, "weight the gradient", &a * &b, &[y, dy], dtype)?;
        let totals =
            reduce(builder, &weighted, &self.axes, Combine::Sum, Combine::Sum.partial_type(dtype))?;
        Ok(vec![map(
            builder,
            "subtract each row's sum",
            a * (b - total),
            &[y, dy, &totals],
            dtype,
        )?])
    }
}
