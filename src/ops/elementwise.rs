//! Element-wise ops, each one expression for the map.

use super::mechanisms::expr::{Binary, Expr};
use super::mechanisms::map::map;
use super::op::{Op, Role, Value};
use crate::tensor::{DType, TensorType};

/// An op that computes `expr` over `inputs`, broadcast to `output`. An input of the output's own
/// type and size takes the layout that is wanted for the output.
pub(super) fn mapped(inputs: &[&Value], output: TensorType, expr: Expr) -> Op {
    let dtype: DType = output.dtype;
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

/// The sum of tensors of one type.
pub(crate) fn sum_of(parts: &[Value]) -> Op {
    let terms: Vec<Expr> = (0..parts.len()).map(Expr::Input).collect();
    mapped(
        &parts.iter().collect::<Vec<_>>(),
        parts[0].kind.clone(),
        Expr::fold(Binary::Add, &terms),
    )
}
