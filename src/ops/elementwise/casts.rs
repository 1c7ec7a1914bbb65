//! Changes of element type.

use crate::error::{Result, ensure, invalid};
use crate::ops::args::Args;
use crate::ops::attribute::AttributeValue;
use crate::ops::constants::filled;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Expr, Unary};
use crate::ops::mechanisms::map::reinterpret;
use crate::ops::operator::{Backward, Net, Op, Operator, Request, apply};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{DType, Tensor, TensorType};

/// An attribute that gives a type, as `--precision` leaves it.
pub(crate) fn type_attribute(args: &mut Args<'_>, name: &'static str) -> Result<Option<DType>> {
    Ok(written_type(args, name)?.map(|dtype| args.constants.stored_type(dtype)))
}

/// Reads a type that is given by ONNX's number for it, by ONNX's name, or by ours.
fn written_type(args: &mut Args<'_>, name: &'static str) -> Result<Option<DType>> {
    Ok(Some(match args.attribute(name) {
        None => return Ok(None),
        Some(&AttributeValue::Int(code)) => DType::from_onnx(code)?,
        Some(AttributeValue::Text(text)) if text.eq_ignore_ascii_case("float") => DType::F32,
        Some(AttributeValue::Text(text)) if text.eq_ignore_ascii_case("double") => DType::F64,
        Some(AttributeValue::Text(text)) => text.parse()?,
        Some(_) => return Err(invalid!("`{name}` must be an element type such as \"f16\"")),
    }))
}

fn target_type(args: &mut Args<'_>) -> Result<DType> {
    written_type(args, "to")?
        .ok_or_else(|| invalid!("it needs `to`, an element type such as \"f16\""))
}

pub(crate) fn cast(args: &mut Args<'_>) -> Result<Value> {
    let dtype = target_type(args)?;
    cast_to(args, args.constants.stored_type(dtype))
}

pub(crate) fn cast_like(args: &mut Args<'_>) -> Result<Value> {
    let dtype = args.input(1)?.dtype();
    cast_to(args, dtype)
}

fn cast_to(args: &mut Args<'_>, dtype: DType) -> Result<Value> {
    let saturates = args.flag("saturate", true)?;
    // This applies only to float8e8m0, which is refused as a type.
    args.choice("round_mode", &["up", "down", "nearest"])?;
    let x = args.input(0)?;
    let expr = if dtype.is_fp8() && saturates {
        Expr::Input(0).saturated(dtype)
    } else if dtype.is_packed() && x.dtype().has_fractions() {
        // ONNX rounds a float that becomes a 4-bit integer, though it truncates for wider ones.
        Expr::Input(0).then(Unary::Round)
    } else {
        return converted(args, &x, dtype);
    };
    mapped(args, expr, &[&x], dtype)
}

pub(crate) fn converted(net: &mut dyn Net, x: &Value, dtype: DType) -> Result<Value> {
    if x.dtype() == dtype { Ok(x.clone()) } else { mapped(net, Expr::Input(0), &[x], dtype) }
}

pub(crate) fn bit_cast(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let dtype = target_type(args)?;
    ensure!(x.dtype().width() == dtype.width(), "{} and {dtype} differ in width", x.dtype());
    if x.dtype() == dtype { Ok(x) } else { apply(args, BitCast { dtype }, &[&x]) }
}

#[derive(Clone, Debug, Hash)]
struct BitCast {
    dtype: DType,
}

impl Operator for BitCast {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(self.dtype, inputs[0].shape())])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        Ok(vec![reinterpret(builder, &at.inputs[0], self.dtype)?])
    }

    fn gradient(&self, op: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        filled(back, &op.inputs[0].kind, 0.0)
    }
}
