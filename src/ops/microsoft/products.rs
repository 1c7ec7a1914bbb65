//! Products, with the transposes before them or the activations after them.

use crate::error::{Result, ensure, unsupported};
use crate::ops::activations::{ramp, rectified};
use crate::ops::args::{Args, check_kind};
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary, inputs};
use crate::ops::products::{conv, gemm, multiplied};
use crate::ops::value::Value;
use crate::ops::views::permuted;

pub(crate) fn fused_matmul(args: &mut Args<'_>) -> Result<Value> {
    let mut a = transposed(args, 0, "transA", "transBatchA")?;
    let b = transposed(args, 1, "transB", "transBatchB")?;
    let alpha = args.float("alpha")?.unwrap_or(1.0);
    let scaled = Expr::Input(0) * alpha;
    // Shrinking first and growing last, nothing overflows that the result itself would not.
    if alpha.abs() < 1.0 {
        a = mapped(args, scaled.clone(), &[&a], a.dtype())?;
    }
    let y = multiplied(args, &a, &b)?;
    if alpha.abs() < 1.0 || alpha == 1.0 { Ok(y) } else { mapped(args, scaled, &[&y], y.dtype()) }
}

/// An operand whose first axis goes before its last if `moves_batch` is set, and whose last two axes then
/// change places if `swaps` is.
fn transposed(
    args: &mut Args<'_>,
    index: usize,
    swaps: &'static str,
    moves_batch: &'static str,
) -> Result<Value> {
    let x = args.floats(index)?;
    let rank = x.rank();
    let mut order: Vec<usize> = (0..rank).collect();
    if args.flag(moves_batch, false)? {
        ensure!(rank >= 3, "`{moves_batch}` needs three or more axes, not {}", x.kind);
        order[..rank - 1].rotate_left(1);
    }
    if args.flag(swaps, false)? && rank >= 2 {
        order.swap(rank - 2, rank - 1);
    }
    permuted(args, &x, order)
}

pub(crate) fn fused_conv(args: &mut Args<'_>) -> Result<Value> {
    let y = conv(args)?;
    let parameters = args.float_list("activation_params")?.unwrap_or_default();
    let formula = activation(args, &parameters)?;
    let Some(z) = args.optional(3) else { return activated(args, formula, y) };
    check_kind("Z", &z, y.dtype(), y.shape())?;
    let [a, b] = inputs();
    mapped(args, formula.substituted(&mut |_| &a + &b), &[&y, &z], y.dtype())
}

pub(crate) fn fused_gemm(args: &mut Args<'_>) -> Result<Value> {
    args.floats(0)?;
    let y = gemm(args)?;
    let mut parameters = Vec::new();
    for name in ["activation_alpha", "activation_beta", "activation_gamma"] {
        parameters.extend(args.float(name)?);
    }
    let formula = activation(args, &parameters)?;
    activated(args, formula, y)
}

fn activated(args: &mut Args<'_>, formula: Expr, y: Value) -> Result<Value> {
    if formula.operations() == 0 { Ok(y) } else { mapped(args, formula, &[&y], y.dtype()) }
}

/// The formula that the attribute `activation` names.
fn activation(args: &mut Args<'_>, parameters: &[f64]) -> Result<Expr> {
    let [x] = inputs();
    let name = args.text("activation")?.unwrap_or_default();
    Ok(match (name, parameters) {
        ("", []) => x,
        ("Relu", []) => x.then(Unary::Relu),
        ("Sigmoid", []) => x.then(Unary::Sigmoid),
        ("Softplus", []) => x.then(Unary::Softplus),
        ("Softsign", []) => x.then(Unary::Softsign),
        ("Tanh", []) => x.then(Unary::Tanh),
        ("HardSwish", []) => x * ramp(1.0 / 6.0, 0.5),
        ("Elu", &[alpha]) => rectified(x.then(Unary::Expm1).scaled(alpha)),
        ("LeakyRelu", &[alpha]) => rectified(x * alpha),
        ("ThresholdedRelu", &[alpha]) => x.with(Binary::Greater, alpha).select(x, 0.0),
        ("Clip", &[least, most]) => x.clamp(least, most),
        ("HardSigmoid", &[alpha, beta]) => ramp(alpha, beta),
        ("ScaledTanh", &[alpha, beta]) => (x * beta).then(Unary::Tanh) * alpha,
        ("ParametricSoftplus", &[alpha, beta]) => (x * beta).then(Unary::Softplus) * alpha,
        ("Selu", &[alpha, gamma]) => rectified(x.then(Unary::Expm1) * alpha) * gamma,
        _ => {
            return Err(unsupported!(
                "the `activation` `{name}` with the parameters {parameters:?} is not supported"
            ));
        }
    })
}
