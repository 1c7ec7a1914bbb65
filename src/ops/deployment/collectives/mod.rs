//! Sums over replicas, as Graphcore's library makes them: a reduce-scatter leaves each replica the sum of
//! its own piece, and an all-gather hands the pieces out.

mod method;
mod pieces;
mod ring;

use self::pieces::Cut;
pub(super) use self::pieces::{own_piece, put_own_piece};
use self::ring::{Purpose, go_round};
use crate::error::Result;
use crate::ops::operator::{Op, Operator, Request};
use crate::ops::value::Value;
use crate::program::{ProgramBuilder, Rings};
use crate::tensor::{Tensor, TensorType};

fn kinds(inputs: &[Value]) -> Vec<TensorType> {
    inputs.iter().map(|input| input.kind.clone()).collect()
}

/// Leaves each replica the sum, over all of them, of its own piece of some whole variables.
fn reduce_scatter(builder: &mut ProgramBuilder, sums: &[Tensor], cut: Cut) -> Result<()> {
    let Rings { within_pods, between_pods } = cut.rings;
    go_round(builder, sums, cut, within_pods, Purpose::Sum)?;
    go_round(builder, sums, cut, between_pods, Purpose::Sum)?;
    go_round(builder, sums, cut, between_pods, Purpose::Gather)
}

/// Sums whole variables over the replicas that share out an optimiser's state.
pub(super) fn sum_over_shards(builder: &mut ProgramBuilder, sums: &[Tensor]) -> Result<()> {
    let cut = Cut::of_all(builder);
    go_round(builder, sums, cut, cut.rings.within_pods, Purpose::Sum)?;
    go_round(builder, sums, cut, cut.rings.within_pods, Purpose::Gather)
}

/// Sums variables of one type over the replicas, in place.
#[derive(Clone, Debug, Hash)]
pub(crate) struct AllReduce;

impl Operator for AllReduce {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(kinds(inputs))
    }

    fn overwrites(&self, _: &Op, slot: usize) -> Option<usize> {
        Some(slot)
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let cut = Cut::of_all(builder);
        reduce_scatter(builder, at.inputs, cut)?;
        go_round(builder, at.inputs, cut, cut.rings.within_pods, Purpose::Gather)?;
        Ok(at.inputs.to_vec())
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}

/// It reads gradients of one type, and then their weights. Of each gradient, only the elements in the
/// replica's own piece of that weight then hold the sum over the replicas.
#[derive(Clone, Debug, Hash)]
pub(crate) struct ReduceScatter;

impl Operator for ReduceScatter {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(kinds(&inputs[..inputs.len() / 2]))
    }

    fn overwrites(&self, _: &Op, slot: usize) -> Option<usize> {
        Some(slot)
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let (gradients, weights) = at.inputs.split_at(at.outputs.len());
        let mut sums = Vec::new();
        for (gradient, weight) in gradients.iter().zip(weights) {
            let cause = "lay the gradient out as its weight";
            sums.push(builder.arranged(cause, gradient, &weight.mapping()?)?);
        }
        reduce_scatter(builder, &sums, Cut::of_each(builder))?;
        Ok(sums)
    }

    fn reads_only_layout(&self, op: &Op, input: usize) -> bool {
        input >= op.outputs.len()
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}

/// Gives every replica the others' pieces of some weights of one type, in place.
#[derive(Clone, Debug, Hash)]
pub(crate) struct AllGather;

impl Operator for AllGather {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(kinds(inputs))
    }

    fn overwrites(&self, _: &Op, slot: usize) -> Option<usize> {
        Some(slot)
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let cut = Cut::of_each(builder);
        go_round(builder, at.inputs, cut, cut.rings.within_pods, Purpose::Gather)?;
        Ok(at.inputs.to_vec())
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}
