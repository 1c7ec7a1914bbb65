//! Activations, each a formula that runs as one element-wise map.

use crate::error::{Result, ensure};
use crate::ops::args::{Args, check_same_type};
use crate::ops::elementwise::converted;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary};
use crate::ops::value::Value;
use crate::tensor::{DType, shape};

const X: Expr = Expr::Input(0);

/// Selu's `alpha` and `gamma`, which opset 1 gave to fewer digits.
const SELU: [f64; 2] = [1.673_263_192_176_818_8, 1.050_701_022_148_132_3];
const SELU_IN_OPSET_1: [f64; 2] = [1.6732, 1.0507];

fn activate(args: &mut Args<'_>, formula: Expr) -> Result<Value> {
    let x = args.floats(0)?;
    mapped(args, formula, &[&x], x.dtype())
}

fn alpha(args: &mut Args<'_>, default: f64) -> Result<f64> {
    Ok(args.float("alpha")?.unwrap_or(default))
}

/// The identity above 0. At 0 the slope is that of `below`, as in PyTorch.
pub(super) fn rectified(below: Expr) -> Expr {
    X.with(Binary::Greater, 0.0).select(X, below)
}

pub(super) fn leaky_relu(args: &mut Args<'_>) -> Result<Value> {
    let formula = rectified(X * alpha(args, 0.01)?);
    activate(args, formula)
}

pub(super) fn prelu(args: &mut Args<'_>) -> Result<Value> {
    let x = args.numbers(0)?;
    let mut slope = args.input(1)?;
    // Before opset 7, a list of slopes has one for each channel.
    if args.opset < 7 && slope.rank() == 1 && x.shape().get(1) == slope.shape().first() {
        slope = slope.seen_as([slope.shape(), &vec![1; x.rank() - 2]].concat());
    }
    let fits = shape::broadcast(x.shape(), slope.shape()).is_ok_and(|shape| shape == x.shape());
    ensure!(fits, "the slope, {}, does not broadcast to the input, {}", slope.kind, x.kind);
    mapped(args, rectified(X * Expr::Input(1)), &[&x, &slope], check_same_type(&[&x, &slope])?)
}

pub(super) fn thresholded_relu(args: &mut Args<'_>) -> Result<Value> {
    let formula = X.with(Binary::Greater, alpha(args, 1.0)?).select(X, 0.0);
    activate(args, formula)
}

pub(super) fn elu(args: &mut Args<'_>) -> Result<Value> {
    let formula = rectified(X.then(Unary::Expm1).scaled(alpha(args, 1.0)?));
    activate(args, formula)
}

pub(super) fn celu(args: &mut Args<'_>) -> Result<Value> {
    let alpha = alpha(args, 1.0)?;
    ensure!(alpha != 0.0, "`alpha` cannot be 0");
    activate(args, rectified(X.scaled(alpha.recip()).then(Unary::Expm1).scaled(alpha)))
}

pub(super) fn selu(args: &mut Args<'_>) -> Result<Value> {
    let defaults = if args.opset < 6 { SELU_IN_OPSET_1 } else { SELU };
    let alpha = alpha(args, defaults[0])?;
    let gamma = args.float("gamma")?.unwrap_or(defaults[1]);
    activate(args, rectified(X.then(Unary::Expm1) * alpha) * gamma)
}

pub(super) fn ramp(alpha: f64, beta: f64) -> Expr {
    (X * alpha + beta).clamp(0.0, 1.0)
}

pub(super) fn hard_sigmoid(args: &mut Args<'_>) -> Result<Value> {
    let formula = ramp(alpha(args, 0.2)?, args.float("beta")?.unwrap_or(0.5));
    activate(args, formula)
}

pub(super) fn hard_swish(args: &mut Args<'_>) -> Result<Value> {
    activate(args, X * ramp(1.0 / 6.0, 0.5))
}

pub(super) fn mish(args: &mut Args<'_>) -> Result<Value> {
    activate(args, X * X.then(Unary::Softplus).then(Unary::Tanh))
}

pub(super) fn shrink(args: &mut Args<'_>) -> Result<Value> {
    let x = args.numbers(0)?;
    let bias = args.float("bias")?.unwrap_or(0.0);
    let edge = args.float("lambd")?.unwrap_or(0.5);
    let above = X.with(Binary::Greater, edge).select(X - bias, 0.0);
    let formula = X.with(Binary::Less, -edge).select(X + bias, above);
    // Among integers the constants are truncated, which is harmless only for these.
    let is_exact = x.dtype().is_float() || (edge >= 0.0 && bias >= 0.0 && bias.fract() == 0.0);
    let wide = if is_exact { x.clone() } else { converted(args, &x, DType::F64)? };
    mapped(args, formula, &[&wide], x.dtype())
}

fn gelu_formula(args: &mut Args<'_>) -> Result<Expr> {
    let is_exact = args.choice("approximate", &["none", "tanh"])? == "none";
    Ok(X.then(if is_exact { Unary::Gelu } else { Unary::GeluTanh }))
}

fn swish_formula(args: &mut Args<'_>) -> Result<Expr> {
    Ok(X * X.scaled(alpha(args, 1.0)?).then(Unary::Sigmoid))
}

pub(super) fn gelu(args: &mut Args<'_>) -> Result<Value> {
    gelu_formula(args).and_then(|formula| activate(args, formula))
}

pub(super) fn swish(args: &mut Args<'_>) -> Result<Value> {
    swish_formula(args).and_then(|formula| activate(args, formula))
}

pub(super) fn geglu(args: &mut Args<'_>) -> Result<Value> {
    gelu_formula(args).and_then(|gate| gated(args, gate))
}

pub(super) fn swiglu(args: &mut Args<'_>) -> Result<Value> {
    swish_formula(args).and_then(|gate| gated(args, gate))
}

/// A formula of the first input, times the second.
fn gated(args: &mut Args<'_>, gate: Expr) -> Result<Value> {
    let a = args.floats(0)?;
    let b = args.floats(1)?;
    ensure!(a.kind == b.kind, "its inputs must be alike, not {} and {}", a.kind, b.kind);
    mapped(args, gate * Expr::Input(1), &[&a, &b], a.dtype())
}
