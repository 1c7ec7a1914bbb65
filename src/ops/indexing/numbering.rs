//! From the integers that a model gives to the rows that a lookup takes.

use crate::error::Result;
use crate::ops::mechanisms::expr::{Binary, Expr};
use crate::ops::mechanisms::map::map;
use crate::ops::operator::{Domain, Net, Op, Operator, Request, Role, apply};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::shape::strides;
use crate::tensor::{DType, Tensor, TensorType};

/// Turns coordinates into row numbers. One that is out of range gives a number past the last row.
pub(super) fn row_numbers(
    builder: &mut ProgramBuilder,
    at: &Tensor,
    sizes: &[usize],
) -> Result<Tensor> {
    if sizes.len() == 1 {
        return Ok(at.clone());
    }
    let mut terms = Vec::new();
    let mut checks = Vec::new();
    let mut coordinates = Vec::new();
    for (axis, (&size, stride)) in sizes.iter().zip(strides(sizes)).enumerate() {
        let given = Expr::Input(axis);
        let size = size as f64;
        terms.push(given.with(Binary::Less, 0.0).select(&given + size, &given) * stride as f64);
        checks.extend([given.with(Binary::GreaterOrEqual, -size), given.with(Binary::Less, size)]);
        coordinates.push(at.slice(2, axis..axis + 1)?.reshape(&at.shape()[..2])?);
    }
    let row = Expr::fold(Binary::And, &checks)
        .select(Expr::fold(Binary::Add, &terms), sizes.iter().product::<usize>() as f64);
    map(builder, "number the rows", row, &coordinates.iter().collect::<Vec<_>>(), DType::I32)
}

/// Runs [`row_numbers`] for two or more `sizes`, on `[groups, count, coordinates]`.
#[derive(Clone, Debug, Hash)]
pub(super) struct RowNumbers {
    pub(super) sizes: Vec<usize>,
}

impl Operator for RowNumbers {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(DType::I32, &inputs[0].shape()[..2])])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        Ok(vec![row_numbers(builder, &at.inputs[0], &self.sizes)?])
    }

    fn domain(&self, _: usize) -> Domain {
        Domain::Below(self.sizes.iter().copied().min().unwrap_or(1))
    }
}

/// The same integers, which are kept below `bound` if they are generated.
pub(super) fn valid_below(net: &mut dyn Net, x: &Value, bound: usize) -> Result<Value> {
    apply(net, ValidBelow { bound }, &[x])
}

#[derive(Clone, Debug, Hash)]
struct ValidBelow {
    bound: usize,
}

impl Operator for ValidBelow {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, _: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        Ok(at.inputs.to_vec())
    }

    fn role(&self, _: &Op, _: usize) -> Role {
        Role::Passes
    }

    fn domain(&self, _: usize) -> Domain {
        Domain::Below(self.bound)
    }
}
