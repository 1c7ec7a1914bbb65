//! Local response normalisation. It has no gradient.

use crate::error::{Result, ensure, invalid, within_limit};
use crate::ops::args::Args;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary};
use crate::ops::mechanisms::map::map;
use crate::ops::operator::{Operator, Real, Request, apply};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{Tensor, TensorType};

/// The most channels in the window, each of which is an operand of one map.
const MAX_WINDOW: i64 = 63;

pub(crate) fn lrn(args: &mut Args<'_>) -> Result<Value> {
    let x = args.floats(0)?;
    let size = args.int("size")?.ok_or_else(|| invalid!("it needs `size`"))?;
    ensure!(x.rank() >= 2, "the input needs a batch and channels, and is {}", x.kind);
    ensure!(size > 0, "`size` must be at least 1, not {size}");
    within_limit!(
        size <= MAX_WINDOW,
        "`size` is {size}, over the limit of {MAX_WINDOW}; use a smaller one"
    );
    let alpha = args.float("alpha")?.unwrap_or(1e-4);
    let beta = args.float("beta")?.unwrap_or(0.75);
    let bias = args.float("bias")?.unwrap_or(1.0);
    let [alpha, beta, bias] = [alpha, beta, bias].map(Real);
    apply(args, LocalNorm { size: size as usize, alpha, beta, bias }, &[&x])
}

#[derive(Clone, Debug, Hash)]
struct LocalNorm {
    size: usize,
    alpha: Real,
    beta: Real,
    bias: Real,
}

impl Operator for LocalNorm {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let Self { size, alpha: Real(alpha), beta: Real(beta), bias: Real(bias) } = *self;
        let x = at.inputs;
        let kind = &at.outputs[0];
        // A narrow type cannot hold its squares, so the last map squares each neighbour for itself.
        let is_narrow = kind.dtype != kind.dtype.widened();
        let square = |input: usize| Expr::Input(input).then(Unary::Square);
        let terms = if is_narrow {
            x[0].clone()
        } else {
            map(builder, "square", square(0), &[&x[0]], kind.dtype)?
        };
        let zero = builder.filled(&TensorType::new(kind.dtype, []), 0.0)?;
        let border = |channels: usize| {
            zero.broadcast(&[&[kind.shape[0], channels], &kind.shape[2..]].concat())
        };
        let padded = Tensor::concat(&[border((size - 1) / 2)?, terms, border(size / 2)?], 1)?;
        let shifted = (0..size)
            .map(|shift| padded.slice(1, shift..shift + kind.shape[1]))
            .collect::<Result<Vec<_>>>()?;
        let term = |input| if is_narrow { square(input) } else { Expr::Input(input) };
        let sum = Expr::fold(Binary::Add, &(1..=size).map(term).collect::<Vec<_>>());
        let expr = Expr::Input(0) * (sum * (alpha / size as f64) + bias).with(Binary::Pow, -beta);
        let read: Vec<_> = x.iter().chain(&shifted).collect();
        Ok(vec![map(builder, "normalise by the neighbouring channels", expr, &read, kind.dtype)?])
    }
}
