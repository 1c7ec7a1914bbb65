//! Element-wise ops, each of which is one expression.

use crate::error::{Result, ensure, invalid};
use crate::ops::args::{Args, check_same_type};
use crate::ops::attribute;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary, inputs};
use crate::ops::operator::Net;
use crate::ops::value::Value;
use crate::tensor::{DType, shape};

pub(super) fn unary(args: &mut Args<'_>, operation: Unary) -> Result<Value> {
    let x = match operation {
        Unary::Not => args.typed(0, "bool", |dtype| dtype == DType::Bool)?,
        Unary::Neg | Unary::Abs | Unary::Relu | Unary::Erf => args.numbers(0)?,
        _ => args.floats(0)?,
    };
    mapped(args, Expr::Input(0).then(operation), &[&x], x.dtype())
}

/// Two operands. Before opset 7 the second lines up with the first from `axis`, not from the right.
fn operands(args: &mut Args<'_>) -> Result<(Value, Value)> {
    let (a, b) = (args.input(0)?, args.input(1)?);
    if args.opset >= 7 {
        return Ok((a, b));
    }
    args.flag("broadcast", false)?;
    let Some(axis) = args.int("axis")? else { return Ok((a, b)) };
    let mut shape = b.shape().to_vec();
    shape.resize(shape.len().max(a.rank() - shape::resolve_axis(axis, a.rank())?), 1);
    Ok((a, b.seen_as(shape)))
}

pub(super) fn arithmetic(args: &mut Args<'_>, operation: Binary) -> Result<Value> {
    let (a, b) = operands(args)?;
    args.numbers(0)?;
    args.numbers(1)?;
    if operation != Binary::Pow {
        check_same_type(&[&a, &b])?;
    } else if b.rank() <= a.rank() && args.literal(&b).is_some_and(|b| b.numbers::<f64>() == [2.0])
    {
        return mapped(args, Expr::Input(0).then(Unary::Square), &[&a], a.dtype());
    }
    mapped(args, Expr::Input(0).with(operation, Expr::Input(1)), &[&a, &b], a.dtype())
}

pub(super) fn modulo(args: &mut Args<'_>) -> Result<Value> {
    let operation = if args.flag("fmod", false)? { Binary::Fmod } else { Binary::Mod };
    arithmetic(args, operation)
}

/// Comparisons and logic, which give booleans.
pub(super) fn predicate(args: &mut Args<'_>, operation: Binary) -> Result<Value> {
    let (a, b) = operands(args)?;
    let is_bool = check_same_type(&[&a, &b])? == DType::Bool;
    ensure!(
        is_bool || !matches!(operation, Binary::And | Binary::Or),
        "its inputs must be bool, not {}",
        a.dtype()
    );
    mapped(args, Expr::Input(0).with(operation, Expr::Input(1)), &[&a, &b], DType::Bool)
}

/// Sum, Min and Max.
pub(super) fn variadic(args: &mut Args<'_>, operation: Binary) -> Result<Value> {
    args.numbers(0)?;
    let all = args.all_inputs()?;
    let (all, terms): (Vec<&Value>, Vec<Expr>) =
        all.iter().enumerate().map(|(i, x)| (x, Expr::Input(i))).unzip();
    if let [only] = all[..] {
        return Ok(only.clone());
    }
    mapped(args, Expr::fold(operation, &terms), &all, check_same_type(&all)?)
}

pub(super) fn clip(args: &mut Args<'_>) -> Result<Value> {
    let mut all = vec![args.numbers(0)?];
    let mut bound = |name: &'static str, index: usize, default: f64| match (
        args.float(name)?,
        args.optional(index),
    ) {
        (Some(_), Some(_)) => {
            Err(invalid!("`{name}` is given both as an attribute and as an input"))
        }
        (None, Some(input)) => {
            ensure!(input.kind.len() == 1, "`{name}` must be one number, not {}", input.kind);
            all.push(input.seen_as([]));
            Ok(Expr::Input(all.len() - 1))
        }
        (written, None) => Ok(Expr::from(written.unwrap_or(default))),
    };
    let (least, most) = (bound("min", 1, f64::NEG_INFINITY)?, bound("max", 2, f64::INFINITY)?);
    let all = Vec::from_iter(&all);
    mapped(args, Expr::Input(0).clamp(least, most), &all, check_same_type(&all)?)
}

pub(super) fn select(args: &mut Args<'_>) -> Result<Value> {
    let (condition, a, b) =
        (args.typed(0, "bool", |dtype| dtype == DType::Bool)?, args.input(1)?, args.input(2)?);
    let [is, yes, no] = inputs();
    mapped(args, is.select(yes, no), &[&condition, &a, &b], check_same_type(&[&a, &b])?)
}

pub(super) fn cast(args: &mut Args<'_>) -> Result<Value> {
    let dtype = match args.attribute("to") {
        Some(&attribute::Value::Int(code)) => DType::from_onnx(code)?,
        Some(attribute::Value::Text(name)) if name.eq_ignore_ascii_case("float") => DType::F32,
        Some(attribute::Value::Text(name)) if name.eq_ignore_ascii_case("double") => DType::F64,
        Some(attribute::Value::Text(name)) => name.parse()?,
        _ => return Err(invalid!("it needs `to`, an element type such as \"f16\"")),
    };
    cast_to(args, dtype)
}

pub(super) fn cast_like(args: &mut Args<'_>) -> Result<Value> {
    let dtype = args.input(1)?.dtype();
    cast_to(args, dtype)
}

fn cast_to(args: &mut Args<'_>, dtype: DType) -> Result<Value> {
    // These apply only to 8-bit floats, which are refused as types.
    args.flag("saturate", true)?;
    args.choice("round_mode", &["up", "down", "nearest"])?;
    let x = args.input(0)?;
    converted(args, &x, dtype)
}

pub(crate) fn converted(net: &mut dyn Net, x: &Value, dtype: DType) -> Result<Value> {
    if x.dtype() == dtype { Ok(x.clone()) } else { mapped(net, Expr::Input(0), &[x], dtype) }
}

pub(super) fn gelu(args: &mut Args<'_>) -> Result<Value> {
    let is_exact = args.choice("approximate", &["none", "tanh"])? == "none";
    unary(args, if is_exact { Unary::Gelu } else { Unary::GeluTanh })
}
