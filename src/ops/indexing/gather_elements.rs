//! GatherElements, and its inverse.

use super::fixed::FixedRows;
use super::lines::Lines;
use crate::error::Result;
use crate::ops::args::Args;
use crate::ops::mechanisms::expr::Binary;
use crate::ops::mechanisms::lookup::Access;
use crate::ops::mechanisms::planner::Planner;
use crate::ops::operator::{Backward, Domain, Net, Op, Operator, Request, Role, Wish, apply};
use crate::ops::plan::Plan;
use crate::ops::value::Value;
use crate::program::{ProgramBuilder, Site};
use crate::tensor::{Tensor, TensorType};

pub(crate) fn gather_elements(args: &mut Args<'_>) -> Result<Value> {
    let x = args.input(0)?;
    let at = args.integers(1)?;
    let axis = args.axis(0, x.rank())?;
    let lines = Lines::new(x.shape(), &at, axis)?;
    match FixedRows::along(args, x.shape(), &at, axis)? {
        Some(rows) => rows.gathered(args, &x),
        None => apply(args, GatherElements { lines }, &[&x, &at]),
    }
}

pub(crate) fn gathered_along(
    net: &mut dyn Net,
    x: &Value,
    at: &Value,
    axis: usize,
) -> Result<Value> {
    apply(net, GatherElements { lines: Lines::new(x.shape(), at, axis)? }, &[x, at])
}

#[derive(Clone, Debug, Hash)]
struct GatherElements {
    lines: Lines,
}

impl Operator for GatherElements {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(inputs[0].dtype(), inputs[1].shape())])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let split = at.plan.split.as_ref();
        Ok(vec![self.lines.gather(builder, &at.inputs[0], &at.inputs[1], split)?])
    }

    fn gradient(&self, op: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let lines = self.lines.clone();
        let shape = op.inputs[0].shape().to_vec();
        let dy = back.dy();
        apply(back, SpreadAlong { lines, shape, are_distinct: false }, &[&op.inputs[1], &dy])
    }

    fn planner(&self, op: &Op) -> Option<Box<dyn Planner>> {
        Some(Box::new(self.lines.lookup(op.outputs[0].dtype, Access::Read)))
    }

    fn role(&self, op: &Op, input: usize) -> Role {
        self.lines.role(self.lines.lookup(op.outputs[0].dtype, Access::Read), input)
    }

    fn wish(&self, op: &Op, input: usize, plan: &Plan, site: Site<'_>) -> Result<Wish> {
        self.lines.wish(self.lines.lookup(op.outputs[0].dtype, Access::Read), input, plan, site)
    }

    fn domain(&self, input: usize) -> Domain {
        if input == 0 { Domain::OfOutput } else { self.lines.index_domain() }
    }
}

/// The gradient of a sort: zeros with `len` along `axis`, and `values` at the distinct indices `at`.
pub(crate) fn scattered_along(
    net: &mut dyn Net,
    at: &Value,
    values: &Value,
    axis: usize,
    len: usize,
) -> Result<Value> {
    let mut shape = at.shape().to_vec();
    shape[axis] = len;
    let lines = Lines::new(&shape, at, axis)?;
    apply(net, SpreadAlong { lines, shape, are_distinct: true }, &[at, values])
}

/// Takes indices and values, and gives zeros with the values added at the indices.
#[derive(Clone, Debug, Hash)]
struct SpreadAlong {
    lines: Lines,
    shape: Vec<usize>,
    /// Whether no index repeats. The values are then written, and the lookup lays them out.
    are_distinct: bool,
}

impl Operator for SpreadAlong {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(inputs[1].dtype(), &*self.shape)])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let combine = (!self.are_distinct).then_some(Binary::Add);
        Ok(vec![self.lines.spread(builder, &self.shape, &at.inputs[0], &at.inputs[1], combine)?])
    }

    fn role(&self, op: &Op, input: usize) -> Role {
        let lookup = self.lines.lookup(op.outputs[0].dtype, Access::Write);
        if self.are_distinct && input == 1 { self.lines.role(lookup, 2) } else { Role::DeadEnd }
    }

    fn wish(&self, op: &Op, _: usize, plan: &Plan, site: Site<'_>) -> Result<Wish> {
        self.lines.wish(self.lines.lookup(op.outputs[0].dtype, Access::Write), 2, plan, site)
    }
}
