//! Sums that lie as a weight does, and state that changes in place.

use crate::error::{Result, ensure};
use crate::ops::indexing::GatherGrad;
use crate::ops::mechanisms::expr::{Expr, inputs};
use crate::ops::mechanisms::map::{cast, map_into, overwrite_rows};
use crate::ops::operator::{Op, Operator, Real, Request};
use crate::ops::value::Value;
use crate::ops::views::without;
use crate::program::ProgramBuilder;
use crate::tensor::{DType, Tensor, TensorType};

/// A new variable that lies as the first input does. It holds any second input times `scale`, or zeros.
#[derive(Clone, Debug, Hash)]
pub(crate) struct NewAccumulator {
    pub(crate) dtype: DType,
    pub(crate) scale: Real,
}

impl Operator for NewAccumulator {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(self.dtype, inputs[0].shape())])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let own = builder.allocate("a sum", self.dtype, &builder.clone_mapping(&at.inputs[0]));
        match at.inputs.get(1) {
            None => map_into(builder, "start the sum at zero", Expr::Constant(0.0), &[], &own)?,
            Some(term) => map_into(
                builder,
                "lay it out as its weight",
                Expr::Input(0).scaled(self.scale.0),
                &[term],
                &own,
            )?,
        }
        Ok(vec![own])
    }

    fn reads_only_layout(&self, _: &Op, input: usize) -> bool {
        input == 0
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}

/// Adds the second input, times `scale`, to the variable that is the first.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Accumulate {
    scale: Real,
    /// The op that would have made a dense term, whose inputs it reads instead.
    lookup: Option<GatherGrad>,
}

impl Accumulate {
    /// `maker` is the op that makes the term.
    pub(crate) fn op(scale: f64, [sum, term]: [Value; 2], maker: Option<&Op>) -> Result<Op> {
        let scale = Real(scale);
        match maker.and_then(|op| GatherGrad::of_table(op, &term)) {
            Some((lookup, read)) => {
                let inputs: Vec<_> = [&sum].into_iter().chain(read).collect();
                Op::new(Self { scale, lookup: Some(lookup) }, &inputs)
            }
            None => Op::new(Self { scale, lookup: None }, &[&sum, &term]),
        }
    }
}

impl Operator for Accumulate {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let own = &at.inputs[0];
        if let Some(lookup) = &self.lookup {
            let rows = cast(builder, &at.inputs[2], own.dtype())?;
            lookup.accumulate(builder, [own, &at.inputs[1], &rows], self.scale.0)?;
            return Ok(vec![own.clone()]);
        }
        let [sum, term] = inputs();
        map_into(
            builder,
            "add to the sum",
            sum + term.scaled(self.scale.0),
            &[own, &at.inputs[1]],
            own,
        )?;
        Ok(vec![own.clone()])
    }

    fn overwrites(&self, _: &Op, _: usize) -> Option<usize> {
        Some(0)
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}

/// It reads an accumulator, and then what each of several stages has made of it. It gives the same variable
/// once all have added to it.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Join;

impl Operator for Join {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, _: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        Ok(vec![at.inputs[0].clone()])
    }

    fn overwrites(&self, _: &Op, _: usize) -> Option<usize> {
        Some(0)
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}

/// Writes the second input over the variable that is the first.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Assign;

impl Operator for Assign {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let state = &at.inputs[0];
        map_into(builder, "update the state in place", Expr::Input(0), &[&at.inputs[1]], state)?;
        Ok(vec![state.clone()])
    }

    fn overwrites(&self, _: &Op, _: usize) -> Option<usize> {
        Some(0)
    }

    fn fixes_layout(&self, _: usize) -> bool {
        true
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}

/// An element-wise op that writes its result over one of its inputs.
#[derive(Clone, Debug, Hash)]
pub(crate) struct InPlace {
    pub(crate) expr: Expr,
    pub(crate) input: usize,
}

impl InPlace {
    /// The flags and the new values, if it only replaces whole rows, as the write to a cache does.
    fn chosen_rows<'a>(&self, inputs: &'a [Tensor]) -> Option<[&'a Tensor; 2]> {
        let Expr::Select(parts) = &self.expr else { return None };
        let [Expr::Input(flags), Expr::Input(new), Expr::Input(old)] = parts[..] else {
            return None;
        };
        let [flags, new, state] = [flags, new, self.input].map(|input| &inputs[input]);
        let has_long_rows = state.shape().last().is_some_and(|&len| len > 1);
        let is_by_row = has_long_rows && flags.shape().last().is_none_or(|&len| len == 1);
        (old == self.input && is_by_row && new.dtype() == state.dtype()).then_some([flags, new])
    }
}

impl Operator for InPlace {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[self.input].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let state = &at.inputs[self.input];
        let inputs: Vec<_> = at.inputs.iter().collect();
        let cause = "update the state in place";
        match self.chosen_rows(at.inputs) {
            Some(chosen) => overwrite_rows(builder, cause, chosen, state)?,
            None => map_into(builder, cause, self.expr.clone(), &inputs, state)?,
        }
        Ok(vec![state.clone()])
    }

    fn overwrites(&self, _: &Op, _: usize) -> Option<usize> {
        Some(self.input)
    }

    fn fixes_layout(&self, _: usize) -> bool {
        true
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}

/// Writes the second input over the start, along an axis, of the variable that is the first.
#[derive(Clone, Debug, Hash)]
pub(crate) struct WriteStart {
    pub(crate) axis: usize,
}

impl Operator for WriteStart {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        let [whole, start] = [&inputs[0], &inputs[1]];
        let others = |value: &Value| without(value.shape(), &[self.axis]);
        ensure!(
            whole.rank() == start.rank() && others(whole) == others(start),
            "{} is no part of the cache {}",
            start.kind,
            whole.kind
        );
        Ok(vec![whole.kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let whole = &at.inputs[0];
        let new = cast(builder, &at.inputs[1], whole.dtype())?;
        let start = whole.slice(self.axis, 0..new.shape()[self.axis])?;
        builder.copy_all("write the prompt's tokens to the cache", &[(&new, &start)])?;
        Ok(vec![whole.clone()])
    }

    fn overwrites(&self, _: &Op, _: usize) -> Option<usize> {
        Some(0)
    }

    fn fixes_layout(&self, _: usize) -> bool {
        true
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}
