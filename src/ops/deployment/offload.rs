//! Moving a weight between streaming memory and the tiles.

use crate::error::Result;
use crate::ops::operator::{Domain, Op, Operator, Request, Role};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{Tensor, TensorType};

/// From a remote tensor to a copy on the tiles.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Load;

impl Operator for Load {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        Ok(vec![builder.loaded_ahead("load the weight from streaming memory", &at.inputs[0])?])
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

/// Writes the first input over the remote tensor that is the second or, with no second, to a new one.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Store;

impl Operator for Store {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let source = &at.inputs[0];
        let remote = vec![match at.inputs.get(1) {
            Some(remote) => remote.clone(),
            None => builder.allocate_remote("a weight", source.dtype(), &source.mapping()?),
        }];
        builder.store("store the weight in streaming memory", &at.inputs[..1], &remote)?;
        Ok(remote)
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
