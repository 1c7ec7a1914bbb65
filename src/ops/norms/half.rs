//! A layer norm of f16 rows. As in PopLibs, the statistics are narrowed, so that the work on each
//! element runs at f16's rates. What narrowing would lose is carried beside them.

use crate::error::Result;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary, inputs};
use crate::ops::mechanisms::map::map;
use crate::ops::mechanisms::reduce::{Combine, reduce};
use crate::ops::operator::Request;
use crate::program::ProgramBuilder;
use crate::tensor::DType::{F16, F32};
use crate::tensor::{Tensor, shape};

/// The largest power of two in f16.
const MOST_FACTOR: f64 = 32768.0;

/// Whether f16 holds twice any inverse deviation that this epsilon allows.
pub(super) fn holds_inverse(epsilon: f64) -> bool {
    2.0 / epsilon.sqrt() <= MOST_FACTOR
}

/// The result, and those that are wanted of the mean, the inverse deviation and the variance.
pub(super) fn layer_norm(
    builder: &mut ProgramBuilder,
    at: &Request<'_>,
    axes: &[usize],
    epsilon: f64,
) -> Result<Vec<Tensor>> {
    let x = &at.inputs[0];
    let [a, b, c, d] = inputs();
    let count = shape::pick(x.shape(), axes).iter().product::<usize>() as f64;
    let sum = reduce(builder, x, axes, Combine::Sum, F32)?;
    let centre = map(builder, "divide by the count", &a / count, &[&sum], F16)?;
    // f16 can hold half of any difference, but not the whole.
    let halves = map(builder, "subtract the mean", (&a - &b) * 0.5, &[x, &centre], F16)?;
    let squares = reduce(builder, &halves, axes, Combine::SumOfSquares, F32)?;

    // No element is nearer to the mean than the centre is, so what that lost is at most half of the
    // spread about it. Any more is the rounding of the sum, which a constant row would magnify.
    let mean = &a / count;
    let spread = &c * (4.0 / count);
    let half_spread = &c * (2.0 / count);
    let lost = &mean - &b;
    let most = half_spread.then(Unary::Sqrt);
    let variance = (spread - lost.then(Unary::Square)).with(Binary::Max, half_spread);
    let inverse = (&variance + epsilon).then(Unary::Sqrt).then(Unary::Reciprocal);
    let statistic = |builder: &mut _, cause, expr: Expr, dtype| {
        let all = [&sum, &centre, &squares];
        let mut read = Vec::new();
        let expr = expr.renumbered(&mut read);
        map(builder, cause, expr, &shape::pick(&all, &read), dtype)
    };
    let offset = lost.clamp(-most.clone(), most) * 0.5;
    let whole = &inverse * 2.0;
    let mut factors = Vec::new();
    if holds_inverse(epsilon) {
        factors.push(statistic(builder, "invert the deviation", whole.clone(), F16)?);
    } else {
        // So small an epsilon lets the inverse pass f16's range, and it is applied in two parts.
        let first = whole.with(Binary::Min, MOST_FACTOR);
        let first = statistic(builder, "invert the deviation", first, F16)?;
        let read = [&sum, &centre, &squares, &first];
        let rest = map(builder, "keep what the inverse lost", &whole / &d, &read, F16)?;
        factors.extend([first, rest]);
    }

    let scale = &at.inputs[1];
    let is_by_row = |other: &Tensor| {
        shape::broadcast(other.shape(), sum.shape()).is_ok_and(|shape| shape == sum.shape())
    };
    let y = match at.inputs.get(2) {
        // As in a batch norm, a row has one scale and one bias, so that its bias can take in the offset.
        Some(bias) if is_by_row(scale) && is_by_row(bias) => {
            let expr = Expr::Input(4) - offset * whole * d;
            let read = [&sum, &centre, &squares, scale, bias];
            let bias = map(builder, "keep what the mean lost", expr, &read, bias.dtype())?;
            scale_and_shift(builder, a, vec![&halves], &factors, scale, Some(&bias))?
        }
        bias => {
            let offset = statistic(builder, "keep what the mean lost", offset, F16)?;
            scale_and_shift(builder, a - b, vec![&halves, &offset], &factors, scale, bias)?
        }
    };
    let mut outputs = vec![y];
    for (slot, expr) in (1..).zip([mean, inverse, variance]) {
        outputs.push(if at.wanted[slot] {
            statistic(builder, "keep a statistic", expr, at.outputs[slot].dtype)?
        } else {
            sum.clone()
        });
    }
    Ok(outputs)
}

/// Multiplies `centred`, an expression over `read`, by the factors and the scale, and adds the bias.
fn scale_and_shift<'a>(
    builder: &mut ProgramBuilder,
    centred: Expr,
    mut read: Vec<&'a Tensor>,
    factors: &'a [Tensor],
    scale: &'a Tensor,
    bias: Option<&'a Tensor>,
) -> Result<Tensor> {
    let mut expr = centred;
    for factor in factors.iter().chain([scale]) {
        expr = expr * Expr::Input(read.len());
        read.push(factor);
    }
    if let Some(bias) = bias {
        expr = expr + Expr::Input(read.len());
        read.push(bias);
    }
    map(builder, "scale and shift", expr, &read, F16)
}
