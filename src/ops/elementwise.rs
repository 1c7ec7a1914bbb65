//! Element-wise ops: each is one expression for the map, and one for each input's gradient.

use super::args::{Args, refuse_training};
use super::expand::unbroadcast;
use super::mechanisms::expr::{Binary, Expr, Unary, inputs};
use super::mechanisms::map::map;
use super::op::{Domain, Op, Role, Value};
use super::{attribute, views};
use crate::error::{Result, ensure, invalid};
use crate::tensor::{DType, TensorType, shape};

/// An op that computes `expr` over `inputs`, broadcast to `output`. An input of the output's own
/// type and size takes the layout that is wanted for the output.
pub(super) fn mapped(inputs: &[&Value], output: TensorType, expr: Expr) -> Op {
    let dtype = output.dtype;
    let passes = |input: &Value| input.dtype() == dtype && input.kind.len() == output.len();
    let roles = inputs
        .iter()
        .map(|input| if passes(input) { Role::Passes } else { Role::DeadEnd })
        .collect();
    let op = Op::simple(inputs, output, move |builder, inputs| {
        map(
            builder,
            "compute each element",
            expr.clone(),
            &inputs.iter().collect::<Vec<_>>(),
            dtype,
        )
    });
    Op { roles, ..op }
}

/// As [`mapped`]. `gradient` gives an input's gradient from that input's number, the output and the
/// output's gradient; it is then summed over any axes along which the input was broadcast.
pub(super) fn differentiable(
    inputs: &[&Value],
    dtype: DType,
    expr: Expr,
    gradient: impl Fn(usize, Expr, Expr) -> Expr + Send + Sync + 'static,
) -> Result<Op> {
    let forward: Vec<Value> = inputs.iter().map(|&input| input.clone()).collect();
    Ok(mapped(inputs, output_of(inputs, dtype)?, expr).gradient(move |backward, index| {
        let (x, dy, count) = (&forward[index], backward.dy(), forward.len());
        let (all, mut read) =
            ([&forward[..], &[backward.output(0), dy.clone()]].concat(), vec![count + 1]);
        let full = match gradient(index, Expr::Input(count), Expr::Input(count + 1))
            .renumbered(&mut read)
        {
            Expr::Input(0) if dy.dtype() == x.dtype() => dy,
            expr => {
                let read: Vec<&Value> = read.iter().map(|&input| &all[input]).collect();
                backward.emit(mapped(&read, TensorType::new(x.dtype(), dy.shape()), expr))
            }
        };
        Ok(unbroadcast(full, x, backward))
    }))
}

fn output_of(inputs: &[&Value], dtype: DType) -> Result<TensorType> {
    let shape =
        inputs.iter().try_fold(Vec::new(), |shape, x| shape::broadcast(&shape, x.shape()))?;
    Ok(TensorType::new(dtype, shape))
}

pub(super) fn check_same_type(inputs: &[&Value]) -> Result<DType> {
    let dtype = inputs[0].dtype();
    let other = inputs.iter().find(|input| input.dtype() != dtype);
    other.map_or(Ok(dtype), |other| {
        Err(invalid!("its inputs must have one type, not {dtype} and {}", other.dtype()))
    })
}

/// The sum of tensors of one type.
pub(crate) fn sum_of(parts: &[Value]) -> Op {
    let terms: Vec<Expr> = (0..parts.len()).map(Expr::Input).collect();
    mapped(
        &parts.iter().collect::<Vec<_>>(),
        parts[0].kind.clone(),
        Expr::fold(Binary::Add, &terms),
    )
}

pub(super) fn unary(args: &mut Args<'_>, operation: Unary) -> Result<Op> {
    let x = match operation {
        Unary::Not => args.typed(0, "bool", |dtype| dtype == DType::Bool)?,
        Unary::Neg | Unary::Abs | Unary::Relu | Unary::Erf => args.numbers(0)?,
        _ => args.floats(0)?,
    };
    let needs_positive = matches!(operation, Unary::Sqrt | Unary::Log | Unary::Reciprocal);
    Ok(unary_of(&x, operation)?
        .domain(0, if needs_positive { Domain::Positive } else { Domain::Any }))
}

fn unary_of(x: &Value, operation: Unary) -> Result<Op> {
    differentiable(&[x], x.dtype(), Expr::Input(0).then(operation), move |_, y, dy| {
        let x = Expr::Input(0);
        match operation {
            Unary::Neg | Unary::Not => -dy,
            Unary::Abs => dy * (x.with(Binary::Greater, 0.0) - x.with(Binary::Less, 0.0)),
            Unary::Square => dy * x * 2.0,
            Unary::Sqrt => dy / y * 0.5,
            Unary::Reciprocal => -(dy * y.then(Unary::Square)),
            Unary::Exp => dy * y,
            Unary::Log => dy / x,
            Unary::Sigmoid => dy * (&y - y.then(Unary::Square)),
            Unary::Tanh => dy * (Expr::from(1.0) - y.then(Unary::Square)),
            Unary::Erf => {
                dy * (-x.then(Unary::Square)).then(Unary::Exp) * std::f64::consts::FRAC_2_SQRT_PI
            }
            Unary::Relu => y.with(Binary::Greater, 0.0).select(dy, 0.0),
        }
    })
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

pub(super) fn arithmetic(args: &mut Args<'_>, operation: Binary) -> Result<Op> {
    let (a, b) = operands(args)?;
    args.numbers(0)?;
    args.numbers(1)?;
    if operation != Binary::Pow {
        check_same_type(&[&a, &b])?;
    } else if b.rank() <= a.rank() && args.literal(&b).is_some_and(|b| b.numbers::<f64>() == [2.0])
    {
        return unary_of(&a, Unary::Square);
    }
    let op = differentiable(
        &[&a, &b],
        a.dtype(),
        Expr::Input(0).with(operation, Expr::Input(1)),
        move |index, y, dy| {
            let [a, b] = inputs();
            match (operation, index) {
                (Binary::Sub, 1) => -dy,
                (Binary::Mul, _) => dy * Expr::Input(1 - index),
                (Binary::Div, 0) => dy / b,
                (Binary::Div, _) => -(dy * y / b),
                (Binary::Mod | Binary::Fmod, 1) => dy * ((y - a) / b),
                (Binary::Pow, 0) => b.select(dy * &b * a.with(Binary::Pow, &b - 1.0), 0.0),
                (Binary::Pow, _) => a.select(dy * y * a.then(Unary::Log), 0.0),
                _ => dy,
            }
        },
    )?;
    Ok(match operation {
        Binary::Div | Binary::Mod | Binary::Fmod => op.domain(1, Domain::Positive),
        Binary::Pow => op.domain(0, Domain::Positive),
        _ => op,
    })
}

pub(super) fn modulo(args: &mut Args<'_>) -> Result<Op> {
    let operation = if args.flag("fmod", false)? { Binary::Fmod } else { Binary::Mod };
    arithmetic(args, operation)
}

/// Comparisons and logic, which give booleans.
pub(super) fn predicate(args: &mut Args<'_>, operation: Binary) -> Result<Op> {
    let (a, b) = operands(args)?;
    let is_bool = check_same_type(&[&a, &b])? == DType::Bool;
    ensure!(
        is_bool || !matches!(operation, Binary::And | Binary::Or),
        "its inputs must be bool, not {}",
        a.dtype()
    );
    Ok(mapped(
        &[&a, &b],
        output_of(&[&a, &b], DType::Bool)?,
        Expr::Input(0).with(operation, Expr::Input(1)),
    ))
}

/// Sum, Min and Max. Equal extremes share the gradient evenly, as in PyTorch.
pub(super) fn variadic(args: &mut Args<'_>, operation: Binary) -> Result<Op> {
    args.numbers(0)?;
    let all = args.all_inputs()?;
    let (all, terms): (Vec<&Value>, Vec<Expr>) =
        all.iter().enumerate().map(|(i, x)| (x, Expr::Input(i))).unzip();
    if let [only] = all[..] {
        return views::reshaped(only, only.shape().to_vec());
    }
    differentiable(
        &all,
        check_same_type(&all)?,
        Expr::fold(operation, &terms),
        move |index, y, dy| {
            if operation == Binary::Add {
                return dy;
            }
            let ties: Vec<Expr> = terms.iter().map(|x| x.with(Binary::Equal, &y)).collect();
            ties[index].select(dy / Expr::fold(Binary::Add, &ties), 0.0)
        },
    )
}

pub(super) fn clip(args: &mut Args<'_>) -> Result<Op> {
    let mut all = vec![args.numbers(0)?];
    let mut bound =
        |name: &'static str, index: usize| match (args.float(name)?, args.optional(index)) {
            (Some(_), Some(_)) => {
                Err(invalid!("`{name}` is given both as an attribute and as an input"))
            }
            (None, Some(input)) => {
                ensure!(input.kind.len() == 1, "`{name}` must be one number, not {}", input.kind);
                all.push(input.seen_as([]));
                Ok(Some(Expr::Input(all.len() - 1)))
            }
            (written, None) => Ok(written.map(Expr::from)),
        };
    let (low, high, x) = (bound("min", 1)?, bound("max", 2)?, Expr::Input(0));
    let raised = low.as_ref().map_or(x.clone(), |low| x.with(Binary::Max, low));
    let clipped = high.as_ref().map_or(raised.clone(), |high| raised.with(Binary::Min, high));
    let all: Vec<&Value> = all.iter().collect();
    differentiable(&all, check_same_type(&all)?, clipped, move |index, y, dy| {
        let is_capped = high.as_ref().map_or(0.0.into(), |high| raised.with(Binary::Greater, high));
        match (index, &low) {
            (0, _) => x.with(Binary::Equal, y).select(dy, 0.0),
            (1, Some(low @ Expr::Input(_))) => {
                is_capped.select(0.0, x.with(Binary::Less, low).select(dy, 0.0))
            }
            _ => is_capped.select(dy, 0.0),
        }
    })
}

pub(super) fn select(args: &mut Args<'_>) -> Result<Op> {
    let (condition, a, b) =
        (args.typed(0, "bool", |dtype| dtype == DType::Bool)?, args.input(1)?, args.input(2)?);
    let [is, yes, no] = inputs();
    let op = differentiable(
        &[&condition, &a, &b],
        check_same_type(&[&a, &b])?,
        is.select(yes, no),
        move |index, _, dy| {
            if index == 1 { is.select(dy, 0.0) } else { is.select(0.0, dy) }
        },
    )?;
    Ok(Op { roles: vec![Role::DeadEnd; 3], ..op }
        .domain(1, Domain::OfOutput)
        .domain(2, Domain::OfOutput))
}

pub(super) fn cast(args: &mut Args<'_>) -> Result<Op> {
    let dtype = match args.attribute("to") {
        Some(&attribute::Value::Int(code)) => DType::from_onnx(code)?,
        Some(attribute::Value::Text(name)) if name.eq_ignore_ascii_case("float") => DType::F32,
        Some(attribute::Value::Text(name)) if name.eq_ignore_ascii_case("double") => DType::F64,
        Some(attribute::Value::Text(name)) => name.parse()?,
        _ => return Err(invalid!("it needs `to`, an element type such as \"f16\"")),
    };
    cast_to(args, dtype)
}

pub(super) fn cast_like(args: &mut Args<'_>) -> Result<Op> {
    let dtype = args.input(1)?.dtype();
    cast_to(args, dtype)
}

fn cast_to(args: &mut Args<'_>, dtype: DType) -> Result<Op> {
    // These apply only to 8-bit floats, which are refused as types.
    args.flag("saturate", true)?;
    args.choice("round_mode", &["up", "down", "nearest"])?;
    let x = args.input(0)?;
    if x.dtype() == dtype {
        return views::reshaped(&x, x.shape().to_vec());
    }
    Ok(differentiable(&[&x], dtype, Expr::Input(0), |_, _, dy| dy)?.domain(0, Domain::OfOutput))
}

pub(super) fn gelu(args: &mut Args<'_>) -> Result<Op> {
    use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
    const CUBIC: f64 = 0.044_715;
    let (input, x, root) = (args.floats(0)?, Expr::Input(0), FRAC_2_SQRT_PI * FRAC_1_SQRT_2);
    let square = x.then(Unary::Square);
    // A curve from -1 to 1, and its slope.
    let (curve, slope) = if args.choice("approximate", &["none", "tanh"])? == "tanh" {
        let curve = (&x * (&square * (CUBIC * root) + root)).then(Unary::Tanh);
        (
            curve.clone(),
            (Expr::from(1.0) - curve.then(Unary::Square)) * (square * (3.0 * CUBIC * root) + root),
        )
    } else {
        ((&x * FRAC_1_SQRT_2).then(Unary::Erf), (square * -0.5).then(Unary::Exp) * root)
    };
    differentiable(&[&input], input.dtype(), &x * (&curve + 1.0) * 0.5, move |_, _, dy| {
        dy * (&curve + &x * &slope + 1.0) * 0.5
    })
}

/// Inference only, in which it is the identity and its mask is all true.
pub(super) fn dropout(args: &mut Args<'_>) -> Result<Op> {
    let x = args.floats(0)?;
    // These matter in training alone.
    let _ = (args.float("ratio")?, args.int("seed")?, args.optional(1));
    refuse_training(args.is_training()?)?;
    let mode = args.constant("training_mode", 2)?;
    refuse_training(mode.is_some_and(|mode| mode.numbers::<i64>().contains(&1)))?;
    let mask = TensorType::new(if args.opset < 10 { x.dtype() } else { DType::Bool }, x.shape());
    let op = Op::new(&[&x], vec![x.kind.clone(), mask.clone()], move |builder, request| {
        let x = request.inputs[0].clone();
        Ok(vec![x.clone(), if request.wanted[1] { builder.filled(&mask, 1.0)? } else { x }])
    });
    Ok(op.role(0, Role::Passes).gradient(move |backward, _| {
        Ok(backward.incoming(0).unwrap_or_else(|| backward.emit(super::zeros(x.kind.clone()))))
    }))
}
