//! Dropout.

use crate::error::Result;
use crate::ops::args::{Args, refuse_training};
use crate::ops::constants::filled;
use crate::ops::operator::{Backward, Net, Op, Operator, Request, Role};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{DType, Tensor, TensorType};

/// Inference only, in which it is the identity and its mask is all true.
pub(super) fn dropout(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let x = args.floats(0)?;
    // These matter in training alone.
    let _ = (args.float("ratio")?, args.int("seed")?, args.optional(1));
    refuse_training(args.is_training()?)?;
    let mode = args.folded("training_mode", 2)?;
    refuse_training(mode.is_some_and(|mode| mode.numbers::<i64>().contains(&1)))?;
    let mask_type = if args.opset < 10 { x.dtype() } else { DType::Bool };
    args.add(Op::new(KeepAll { mask_type }, &[&x])?)
}

#[derive(Clone, Debug, Hash)]
struct KeepAll {
    mask_type: DType,
}

impl Operator for KeepAll {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone(), TensorType::new(self.mask_type, inputs[0].shape())])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let x = at.inputs[0].clone();
        Ok(vec![x.clone(), if at.wanted[1] { builder.filled(&at.outputs[1], 1.0)? } else { x }])
    }

    fn gradient(&self, op: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        back.incoming(0).map_or_else(|| filled(back, &op.outputs[0], 0.0), Ok)
    }

    fn role(&self, _: &Op, _: usize) -> Role {
        Role::Passes
    }
}
