//! Expand: a broadcast view, whose cost falls on the ops that read it; and its inverse, a sum.

use crate::error::{Result, ensure};
use crate::ops::algorithm::Algorithm;
use crate::ops::args::{Args, sizes};
use crate::ops::mechanisms::reduce::sum_to;
use crate::ops::operator::{Backward, Domain, Net, Op, Operator, Request, Role, apply};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{Tensor, TensorType, shape};

pub(super) const ALGORITHMS: &[Algorithm] = &[Algorithm::View, Algorithm::Copy];

pub(super) fn expand(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let asked = args.required_ints("shape", 1)?;
    ensure!(
        !asked.contains(&-1),
        "`shape` cannot hold -1 in {asked:?}; write 1 to keep an axis as it is"
    );
    expanded(args, &x, &sizes("shape", &asked)?)
}

/// Broadcasts both ways, as ONNX does.
pub(crate) fn expanded(net: &mut dyn Net, x: &Value, shape: &[usize]) -> Result<Value> {
    apply(net, Expand { shape: shape::broadcast(x.shape(), shape)? }, &[x])
}

#[derive(Clone, Debug, Hash)]
pub(super) struct Expand {
    shape: Vec<usize>,
}

impl Operator for Expand {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(inputs[0].dtype(), &*self.shape)])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let mut x = at.inputs[0].clone();
        if at.plan.algorithm == Some(Algorithm::Copy) {
            x = builder.copied("copy the input", &x, &builder.clone_mapping(&x))?;
        }
        Ok(vec![x.broadcast(&self.shape)?])
    }

    fn gradient(&self, op: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let dy = back.dy();
        unbroadcast(back, dy, &op.inputs[0])
    }

    fn algorithms(&self) -> &'static [Algorithm] {
        ALGORITHMS
    }

    fn role(&self, _: &Op, _: usize) -> Role {
        Role::Unwinds
    }

    /// The part of `y` at index 0 along every axis that the input was broadcast along.
    fn unwind(&self, _: &Op, _: usize, _: usize, y: &Tensor, rest: &Tensor) -> Result<Tensor> {
        let added = y.rank() - rest.rank();
        let shape = rest.shape();
        let size = |axis: usize| axis.checked_sub(added).map_or(1, |axis| shape[axis]);
        (0..y.rank()).try_fold(y.clone(), |y, axis| y.slice(axis, 0..size(axis)))?.reshape(shape)
    }

    fn domain(&self, _: usize) -> Domain {
        Domain::OfOutput
    }
}

/// Sums a gradient over the axes along which `x` was broadcast to its shape.
pub(crate) fn unbroadcast(net: &mut dyn Net, gradient: Value, x: &Value) -> Result<Value> {
    if gradient.kind == x.kind {
        return Ok(gradient);
    }
    apply(net, SumTo { shape: x.shape().to_vec() }, &[&gradient])
}

#[derive(Clone, Debug, Hash)]
struct SumTo {
    shape: Vec<usize>,
}

impl Operator for SumTo {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(inputs[0].dtype(), &*self.shape)])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        Ok(vec![sum_to(builder, &at.inputs[0], &at.outputs[0])?])
    }
}
