//! Arithmetic, comparisons and logic, each of which is one expression.

use crate::error::{Result, ensure};
use crate::ops::args::{Args, check_same_type};
use crate::ops::constants::filled;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary, inputs};
use crate::ops::value::Value;
use crate::tensor::{DType, TensorType, shape};

pub(crate) fn unary(args: &mut Args<'_>, operation: Unary) -> Result<Value> {
    let x = match operation {
        Unary::Not => args.typed(0, "bool", |dtype| dtype == DType::Bool)?,
        Unary::BitwiseNot => args.integers(0)?,
        Unary::Neg | Unary::Abs | Unary::Sign | Unary::Relu | Unary::Erf => args.numbers(0)?,
        _ => args.floats(0)?,
    };
    mapped(args, Expr::Input(0).then(operation), &[&x], x.dtype())
}

/// Two operands. Before opset 7 the second lines up with the first from `axis`, not from the right.
fn operands(args: &mut Args<'_>) -> Result<(Value, Value)> {
    let a = args.input(0)?;
    let b = args.input(1)?;
    if args.opset >= 7 {
        return Ok((a, b));
    }
    args.flag("broadcast", false)?;
    let Some(axis) = args.int("axis")? else { return Ok((a, b)) };
    let mut shape = b.shape().to_vec();
    shape.resize(shape.len().max(a.rank() - shape::resolve_axis(axis, a.rank())?), 1);
    Ok((a, b.seen_as(shape)))
}

pub(crate) fn arithmetic(args: &mut Args<'_>, operation: Binary) -> Result<Value> {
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

pub(crate) fn modulo(args: &mut Args<'_>) -> Result<Value> {
    let operation = if args.flag("fmod", false)? { Binary::Fmod } else { Binary::Mod };
    arithmetic(args, operation)
}

/// Comparisons and logic, which give booleans.
pub(crate) fn predicate(args: &mut Args<'_>, operation: Binary) -> Result<Value> {
    let (a, b) = operands(args)?;
    let is_bool = check_same_type(&[&a, &b])? == DType::Bool;
    ensure!(
        is_bool || !matches!(operation, Binary::And | Binary::Or | Binary::Xor),
        "its inputs must be bool, not {}",
        a.dtype()
    );
    mapped(args, Expr::Input(0).with(operation, Expr::Input(1)), &[&a, &b], DType::Bool)
}

pub(crate) fn is_nan(args: &mut Args<'_>) -> Result<Value> {
    let x = args.floats(0)?;
    mapped(args, Expr::Input(0).then(Unary::IsNan), &[&x], DType::Bool)
}

pub(crate) fn is_inf(args: &mut Args<'_>) -> Result<Value> {
    let x = args.floats(0)?;
    let element = Expr::Input(0);
    let finds_negative = args.flag("detect_negative", true)?;
    let finds_positive = args.flag("detect_positive", true)?;
    let expr = if finds_negative && finds_positive {
        element.then(Unary::Abs).with(Binary::Equal, f64::INFINITY)
    } else if finds_negative {
        element.with(Binary::Equal, f64::NEG_INFINITY)
    } else if finds_positive {
        element.with(Binary::Equal, f64::INFINITY)
    } else {
        return filled(args, &TensorType::new(DType::Bool, x.shape()), 0.0);
    };
    mapped(args, expr, &[&x], DType::Bool)
}

pub(crate) fn bitwise(args: &mut Args<'_>, operation: Binary) -> Result<Value> {
    let a = args.integers(0)?;
    let b = args.integers(1)?;
    let dtype = check_same_type(&[&a, &b])?;
    mapped(args, Expr::Input(0).with(operation, Expr::Input(1)), &[&a, &b], dtype)
}

pub(crate) fn bit_shift(args: &mut Args<'_>) -> Result<Value> {
    let is_given = args.text("direction")?.is_some_and(|direction| !direction.is_empty());
    ensure!(is_given, "it needs `direction`, which is LEFT or RIGHT");
    let is_left = args.choice("direction", &["LEFT", "RIGHT"])? == "LEFT";
    bitwise(args, if is_left { Binary::ShiftLeft } else { Binary::ShiftRight })
}

pub(crate) fn mean(args: &mut Args<'_>) -> Result<Value> {
    args.floats(0)?;
    let all = args.all_inputs()?;
    if let [only] = &all[..] {
        return Ok(only.clone());
    }
    let terms: Vec<_> = (0..all.len()).map(Expr::Input).collect();
    let all: Vec<_> = all.iter().collect();
    mapped(args, Expr::fold(Binary::Add, &terms) / all.len() as f64, &all, check_same_type(&all)?)
}

/// Sum, Min and Max.
pub(crate) fn variadic(args: &mut Args<'_>, operation: Binary) -> Result<Value> {
    args.numbers(0)?;
    let all = args.all_inputs()?;
    let all: Vec<_> = all.iter().collect();
    let terms: Vec<_> = (0..all.len()).map(Expr::Input).collect();
    if let [only] = all[..] {
        return Ok(only.clone());
    }
    mapped(args, Expr::fold(operation, &terms), &all, check_same_type(&all)?)
}

pub(crate) fn clip(args: &mut Args<'_>) -> Result<Value> {
    let mut all = vec![args.numbers(0)?];
    let widest =
        if args.opset < 11 && all[0].dtype().is_float() { f32::MAX.into() } else { f64::INFINITY };
    let mut bound = |name: &'static str, index: usize, default: f64| {
        let written = args.float(name)?;
        let Some(input) = args.optional(index) else {
            return Ok(Expr::from(args.storable(written.unwrap_or(default), all[0].dtype())));
        };
        ensure!(written.is_none(), "`{name}` is given both as an attribute and as an input");
        ensure!(input.kind.len() == 1, "`{name}` must be one number, not {}", input.kind);
        all.push(input.seen_as([]));
        Ok(Expr::Input(all.len() - 1))
    };
    let least = bound("min", 1, -widest)?;
    let most = bound("max", 2, widest)?;
    let all: Vec<_> = all.iter().collect();
    mapped(args, Expr::Input(0).clamp(least, most), &all, check_same_type(&all)?)
}

pub(crate) fn select(args: &mut Args<'_>) -> Result<Value> {
    let condition = args.typed(0, "bool", |dtype| dtype == DType::Bool)?;
    let a = args.input(1)?;
    let b = args.input(2)?;
    let [holds, yes, no] = inputs();
    mapped(args, holds.select(yes, no), &[&condition, &a, &b], check_same_type(&[&a, &b])?)
}
