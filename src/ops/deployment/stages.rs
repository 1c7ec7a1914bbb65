//! How tensors get from one stage of a pipeline to another.

use crate::error::Result;

use crate::ops::mechanisms::counted_loop::{count, start_counter};
use crate::ops::mechanisms::slots::{self, Slot};
use crate::ops::operator::{Domain, Op, Operator, Request};
use crate::ops::value::Value;

use crate::program::ProgramBuilder;
use crate::tensor::{DType, Tensor, TensorType};

/// A copy of another IPU's weight, laid out for its readers here.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Share;

impl Operator for Share {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let mapping = at.created[0].clone().unwrap_or_else(|| builder.mapping_here(&at.inputs[0]));
        Ok(vec![builder.copied(
            "copy the weight from the IPU that owns it",
            &at.inputs[0],
            &mapping,
        )?])
    }

    fn domain(&self, _: usize) -> Domain {
        Domain::OfOutput
    }

    fn creates_output(&self, _: usize) -> bool {
        true
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}

/// A tensor of the stage before.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Receive;

impl Operator for Receive {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        Ok(vec![builder.received(&at.inputs[0])?])
    }

    fn domain(&self, _: usize) -> Domain {
        Domain::OfOutput
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}

/// With no input, a counter at zero. With one, that counter after one more.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Count;

impl Operator for Count {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(DType::U32, [])])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        match at.inputs.first() {
            None => Ok(vec![start_counter(builder)?]),
            Some(counter) => count(builder, counter).map(|()| vec![counter.clone()]),
        }
    }

    fn overwrites(&self, op: &Op, _: usize) -> Option<usize> {
        (!op.inputs.is_empty()).then_some(0)
    }

    fn fixes_layout(&self, _: usize) -> bool {
        true
    }
}

/// From a tensor and the number of its micro-batch, to a stack of its latest values.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Stash {
    pub(crate) entries: usize,
}

impl Operator for Stash {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(inputs[0].dtype(), [&[self.entries], inputs[0].shape()].concat())])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let x = &at.inputs[0];
        let stack = builder.stack("a stash", x.dtype(), &builder.clone_mapping(x), self.entries)?;
        let whole = stack.whole.clone();
        builder.keep_between_rounds(&whole);
        slots::write(
            builder,
            &[Slot { stack, is_reversed: false }],
            &at.inputs[..1],
            &at.inputs[1],
        )?;
        Ok(vec![whole])
    }

    fn fixes_layout(&self, _: usize) -> bool {
        true
    }

    fn domain(&self, input: usize) -> Domain {
        if input == 0 { Domain::OfOutput } else { Domain::Any }
    }
}

/// From a stash and the number of a micro-batch, to what was put there for it.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Restore;

impl Operator for Restore {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(inputs[0].dtype(), &inputs[0].shape()[1..])])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let stack = builder.as_stack(&at.inputs[0]).expect("a stash is a stack");
        slots::read(builder, &[Slot { stack, is_reversed: false }], &at.inputs[1])
    }

    fn domain(&self, input: usize) -> Domain {
        if input == 0 { Domain::OfOutput } else { Domain::Any }
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}
