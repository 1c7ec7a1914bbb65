//! Views that lay tensors, or copies of one, end to end.

use std::sync::Arc;

use super::slice::{Window, sliced};
use crate::error::{Result, ensure, invalid};
use crate::ops::args::{Args, sizes};
use crate::ops::expand::unbroadcast;
use crate::ops::op::{Domain, Op, Role, Value};
use crate::tensor::shape::resolve_axis;
use crate::tensor::{Tensor, TensorType};

pub(crate) fn joined(parts: &[Value], axis: usize) -> Result<Op> {
    let output = TensorType::joined(parts.iter().map(|part| &part.kind), axis)?;
    let mut op = Op::simple(&parts.iter().collect::<Vec<_>>(), output, move |_, parts| {
        Tensor::concat(parts, axis)
    });
    let (mut windows, mut start) = (Vec::new(), 0);
    for (index, part) in parts.iter().enumerate() {
        let own = start..start + part.shape()[axis];
        windows.push(Window::span(axis, start, own.len()));
        start = own.end;
        let unwind = move |_: usize, y: &Tensor, _: &Tensor| y.slice(axis, own.clone());
        op = op.role(index, Role::Unwinds(Arc::new(unwind))).domain(index, Domain::OfOutput);
    }
    Ok(op.gradient(move |backward, index| {
        Ok(backward.emit(sliced(&backward.dy(), vec![windows[index]], None)?))
    }))
}

pub(crate) fn concat(args: &mut Args<'_>) -> Result<Op> {
    let parts = args.all_inputs()?;
    let axis = args
        .int("axis")?
        .or((args.opset < 4).then_some(1))
        .ok_or_else(|| invalid!("it needs `axis`"))?;
    joined(&parts, resolve_axis(axis, parts[0].rank())?)
}

pub(crate) fn tile(args: &mut Args<'_>) -> Result<Op> {
    let (x, mut repeats) = (args.input(0)?, args.required_ints("repeats", 1)?);
    if args.opset < 6 {
        let axis = resolve_axis(args.required_int("axis", 2)?, x.rank())?;
        repeats = (0..x.rank())
            .map(|other| if other == axis { repeats.iter().product() } else { 1 })
            .collect();
    }
    let repeats = sizes("repeats", &repeats)?;
    ensure!(
        repeats.len() == x.rank(),
        "`repeats` has {} counts, but the input is {}",
        repeats.len(),
        x.kind
    );
    // Each repeated axis gets one before it, along which the input is broadcast.
    let (mut once, mut repeated, mut shape) = (Vec::new(), Vec::new(), Vec::new());
    for (&size, &times) in x.shape().iter().zip(&repeats) {
        once.extend((times != 1).then_some(1).into_iter().chain([size]));
        repeated.extend((times != 1).then_some(times).into_iter().chain([size]));
        shape.push(size * times);
    }
    let (x, for_gradient) = (x.seen_as(once), repeated.clone());
    let op = Op::simple(&[&x], TensorType::new(x.dtype(), &*shape), move |_, x| {
        x[0].broadcast(&repeated)?.reshape(&shape)
    });
    let op = op.domain(0, Domain::OfOutput);
    Ok(op.gradient(move |backward, _| {
        Ok(unbroadcast(backward.dy().seen_as(&*for_gradient), &x, backward))
    }))
}
