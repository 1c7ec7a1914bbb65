//! Sums that lie as a weight does, and state that changes in place.

use crate::error::Result;
use crate::ops::mechanisms::expr::{Expr, inputs};
use crate::ops::mechanisms::map::map_into;
use crate::ops::operator::{Op, Operator, Real, Request};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{DType, Tensor, TensorType};

/// A new variable that lies as the first input does. It holds any second input times `scale`, or zeros.
#[derive(Clone, Debug, Hash)]
pub(crate) struct NewAccumulator {
    pub(crate) dtype: DType,
    pub(crate) scale: Real,
}

impl Operator for NewAccumulator {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(self.dtype, inputs[0].shape())])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let own = builder.allocate("a sum", self.dtype, &builder.clone_mapping(&at.inputs[0]));
        match at.inputs.get(1) {
            None => map_into(builder, "start the sum at zero", Expr::Constant(0.0), &[], &own)?,
            Some(term) => map_into(
                builder,
                "lay it out as its weight",
                Expr::Input(0).scaled(self.scale.0),
                &[term],
                &own,
            )?,
        }
        Ok(vec![own])
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}

/// Adds the second input, times `scale`, to the variable that is the first.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Accumulate {
    pub(crate) scale: Real,
}

impl Operator for Accumulate {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let [sum, term] = inputs();
        let own = &at.inputs[0];
        map_into(
            builder,
            "add to the sum",
            sum + term.scaled(self.scale.0),
            &[own, &at.inputs[1]],
            own,
        )?;
        Ok(vec![own.clone()])
    }

    fn overwrites(&self, _: &Op, _: usize) -> Option<usize> {
        Some(0)
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}

/// Writes the second input over the variable that is the first.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Assign;

impl Operator for Assign {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let state = &at.inputs[0];
        map_into(builder, "update the state in place", Expr::Input(0), &[&at.inputs[1]], state)?;
        Ok(vec![state.clone()])
    }

    fn overwrites(&self, _: &Op, _: usize) -> Option<usize> {
        Some(0)
    }

    fn fixes_layout(&self, _: usize) -> bool {
        true
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}
