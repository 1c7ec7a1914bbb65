//! Views that lay tensors, or copies of one, end to end.

use super::operators::joined;
use crate::error::{Result, ensure, invalid};
use crate::ops::args::{Args, sizes};
use crate::ops::broadcast::unbroadcast;
use crate::ops::operator::{Backward, Domain, Net, Op, Operator, Request, apply};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::shape::resolve_axis;
use crate::tensor::{Tensor, TensorType};

pub(crate) fn concat(args: &mut Args<'_>) -> Result<Value> {
    let parts = args.all_inputs()?;
    let axis = match args.int("axis")? {
        Some(axis) => axis,
        None if args.opset < 4 => 1,
        None => return Err(invalid!("it needs `axis`")),
    };
    joined(args, &parts, resolve_axis(axis, parts[0].rank())?)
}

pub(crate) fn tile(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let mut repeats = args.required_ints("repeats", 1)?;
    if args.opset < 6 {
        let axis = resolve_axis(args.required_int("axis", 2)?, x.rank())?;
        let times = args.required_int("repeats", 1)?;
        repeats = (0..x.rank()).map(|other| if other == axis { times } else { 1 }).collect();
    }
    tiled(args, &x, &sizes("repeats", &repeats)?)
}

pub(crate) fn tiled(net: &mut dyn Net, x: &Value, repeats: &[usize]) -> Result<Value> {
    ensure!(
        repeats.len() == x.rank(),
        "`repeats` has {} counts, but the input is {}",
        repeats.len(),
        x.kind
    );
    // Each repeated axis gets one before it, along which the input is broadcast.
    let mut once = Vec::new();
    let mut repeated = Vec::new();
    let mut shape = Vec::new();
    for (&size, &times) in x.shape().iter().zip(repeats) {
        if times != 1 {
            once.push(1);
            repeated.push(times);
        }
        once.push(size);
        repeated.push(size);
        shape.push(size.saturating_mul(times));
    }
    apply(net, Tile { repeated, shape }, &[&x.seen_as(once)])
}

/// A broadcast, reshaped.
#[derive(Clone, Debug, Hash)]
struct Tile {
    repeated: Vec<usize>,
    shape: Vec<usize>,
}

impl Operator for Tile {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(inputs[0].dtype(), &*self.shape)])
    }

    fn emit(&self, _: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        Ok(vec![at.inputs[0].broadcast(&self.repeated)?.reshape(&self.shape)?])
    }

    fn gradient(&self, op: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let dy = back.dy().seen_as(&*self.repeated);
        unbroadcast(back, dy, &op.inputs[0])
    }

    fn domain(&self, _: usize) -> Domain {
        Domain::OfOutput
    }
}
