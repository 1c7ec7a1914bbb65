//! The forms of GELU.

use crate::error::Result;
use crate::ops::args::{Args, check_kind};
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Unary, inputs};
use crate::ops::value::Value;

pub(crate) fn gelu(args: &mut Args<'_>) -> Result<Value> {
    activated(args, Unary::Gelu, None)
}

pub(crate) fn bias_gelu(args: &mut Args<'_>) -> Result<Value> {
    let bias = args.input(1)?;
    activated(args, Unary::Gelu, Some(bias))
}

pub(crate) fn fast_gelu(args: &mut Args<'_>) -> Result<Value> {
    let bias = args.optional(1);
    activated(args, Unary::GeluTanh, bias)
}

pub(crate) fn quick_gelu(args: &mut Args<'_>) -> Result<Value> {
    let x = args.floats(0)?;
    let [a] = inputs();
    let gate = a.scaled(args.float("alpha")?.unwrap_or(1.702)).then(Unary::Sigmoid);
    mapped(args, a * gate, &[&x], x.dtype())
}

fn activated(args: &mut Args<'_>, function: Unary, bias: Option<Value>) -> Result<Value> {
    let x = args.floats(0)?;
    let [a, b] = inputs();
    let Some(bias) = bias else { return mapped(args, a.then(function), &[&x], x.dtype()) };
    check_kind("bias", &bias, x.dtype(), &x.shape()[x.rank().saturating_sub(1)..])?;
    mapped(args, (a + b).then(function), &[&x, &bias], x.dtype())
}
