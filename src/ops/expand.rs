//! Expand: a broadcast view, whose cost falls on the ops that read it.

use std::sync::Arc;

use super::args::{Args, sizes};
use super::mechanisms::reduce::sum_to;
use super::op::{Backward, Domain, Op, Role, Value};
use super::table::Algorithm;
use crate::error::{Result, ensure};
use crate::tensor::{Tensor, TensorType, shape};

pub(super) const ALGORITHMS: &[Algorithm] = &[
    Algorithm::new("view", "a broadcast view of the input, which costs nothing").used_by_vendor(),
    Algorithm::new("copy", "a broadcast view of a copy of the input"),
];

pub(super) fn expand(args: &mut Args<'_>) -> Result<Op> {
    let (x, asked) = (args.input(0)?, args.required_ints("shape", 1)?);
    ensure!(
        !asked.contains(&-1),
        "`shape` cannot hold -1 in {asked:?}; write 1 to keep an axis as it is"
    );
    let shape = shape::broadcast(x.shape(), &sizes("shape", &asked)?)?;
    let output = TensorType::new(x.dtype(), &*shape);
    let op = Op::new(&[&x], vec![output], move |builder, request| {
        let mut x = request.inputs[0].clone();
        if request.algorithm == "copy" {
            x = builder.copied("copy the input", &x, &builder.clone_mapping(&x))?;
        }
        Ok(vec![x.broadcast(&shape)?])
    });
    let original = x.shape().to_vec();
    let unwind = move |_: usize, y: &Tensor, _: &Tensor| first_slice(y, &original);
    let op = op.role(0, Role::Unwinds(Arc::new(unwind))).domain(0, Domain::OfOutput);
    Ok(op.gradient(move |backward, _| Ok(unbroadcast(backward.dy(), &x, backward))))
}

/// The part of `y` at index 0 along every axis that a tensor of `shape` was broadcast along.
fn first_slice(y: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let added = y.rank() - shape.len();
    let size = |axis: usize| axis.checked_sub(added).map_or(1, |axis| shape[axis]);
    (0..y.rank()).try_fold(y.clone(), |y, axis| y.slice(axis, 0..size(axis)))?.reshape(shape)
}

/// Sums a gradient over the axes along which `x` was broadcast to its shape.
pub(super) fn unbroadcast(gradient: Value, x: &Value, backward: &mut dyn Backward) -> Value {
    if gradient.kind == x.kind {
        return gradient;
    }
    let shape = x.shape().to_vec();
    backward.emit(Op::simple(&[&gradient], x.kind.clone(), move |builder, dy| {
        sum_to(builder, &dy[0], &shape)
    }))
}
