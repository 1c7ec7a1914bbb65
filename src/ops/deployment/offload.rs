//! Moving a weight or some state between where it is kept and where it is used.

use crate::error::Result;
use crate::ops::operator::{Domain, Op, Operator, Request, Role};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{Tensor, TensorType};

/// From a remote tensor, or a micro-batch's state, to a copy on the tiles.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Load;

impl Operator for Load {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let kept = &at.inputs[0];
        Ok(vec![if builder.is_remote(kept) {
            builder.loaded_ahead("load it from streaming memory", kept)?
        } else {
            builder.copied("take this micro-batch's state", kept, &kept.mapping()?)?
        }])
    }

    fn role(&self, _: &Op, _: usize) -> Role {
        Role::Passes
    }

    fn domain(&self, _: usize) -> Domain {
        Domain::OfOutput
    }

    fn fixes_layout(&self, _: usize) -> bool {
        true
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}

/// Writes the first input over the remote tensor or the state that is the second or, with no second, to a
/// new remote tensor.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Store;

impl Operator for Store {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let source = &at.inputs[0];
        let kept = vec![match at.inputs.get(1) {
            Some(kept) => kept.clone(),
            None => builder.allocate_remote("a weight", source.dtype(), &source.mapping()?),
        }];
        if builder.is_remote(&kept[0]) {
            builder.store("store it in streaming memory", &at.inputs[..1], &kept)?;
        } else {
            builder.copy_all("keep this micro-batch's state", &[(source, &kept[0])])?;
        }
        Ok(kept)
    }

    fn role(&self, op: &Op, _: usize) -> Role {
        if op.inputs.len() == 1 { Role::Passes } else { Role::DeadEnd }
    }

    fn domain(&self, _: usize) -> Domain {
        Domain::OfOutput
    }

    fn overwrites(&self, op: &Op, _: usize) -> Option<usize> {
        (op.inputs.len() > 1).then_some(1)
    }

    fn fixes_layout(&self, _: usize) -> bool {
        true
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}
