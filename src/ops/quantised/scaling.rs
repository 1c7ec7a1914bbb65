//! The two steps between integers and floats.

use crate::error::Result;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::{Expr, Unary};
use crate::ops::mechanisms::map::cast;
use crate::ops::mechanisms::reduce::Combine;
use crate::ops::operator::{Net, Op, Operator, Request, Role, apply};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{DType, Tensor, TensorType};

/// Rounds `steps`, which reads `inputs`, then adds the zero point, a float, and saturates.
pub(super) fn rounded(
    net: &mut dyn Net,
    steps: Expr,
    inputs: &[&Value],
    zero: Option<&Value>,
    dtype: DType,
) -> Result<Value> {
    let whole = steps.then(Unary::Round);
    let shifted = if zero.is_some() { whole + Expr::Input(inputs.len()) } else { whole };
    let saturated = shifted.clamp(Combine::Max.of_nothing(dtype), Combine::Min.of_nothing(dtype));
    mapped(net, saturated, &inputs.iter().copied().chain(zero).collect::<Vec<_>>(), dtype)
}

/// Does what [`rounded`] does, for an 8-bit float, which is rounded as it is stored.
pub(super) fn as_fp8(
    net: &mut dyn Net,
    steps: Expr,
    inputs: &[&Value],
    zero: Option<&Value>,
    dtype: DType,
    saturates: bool,
) -> Result<Value> {
    let mut expr = if zero.is_some() { steps + Expr::Input(inputs.len()) } else { steps };
    if saturates {
        expr = expr.saturated(dtype);
    }
    mapped(net, expr, &inputs.iter().copied().chain(zero).collect::<Vec<_>>(), dtype)
}

/// Codes as floats. Unlike a Cast it passes a layout on, so that a weight lies where it is used.
pub(super) fn widened(net: &mut dyn Net, x: &Value, dtype: DType) -> Result<Value> {
    apply(net, Widen { dtype }, &[x])
}

#[derive(Clone, Debug, Hash)]
struct Widen {
    dtype: DType,
}

impl Operator for Widen {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(self.dtype, inputs[0].shape())])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        Ok(vec![cast(builder, &at.inputs[0], self.dtype)?])
    }

    fn role(&self, _: &Op, _: usize) -> Role {
        Role::Passes
    }
}
