//! If, and the three operators around the sides of a branch.
//!
//! The first output of each is the condition. The next operator reads it, so that none of the three is
//! ever pruned or moved without the others.

use crate::error::{Result, ensure};
use crate::ops::args::Args;
use crate::ops::operator::{Boundary, Domain, Net, Op, Operator, Request};
use crate::ops::value::Value;
use crate::program::{ChoiceId, ProgramBuilder};
use crate::tensor::{DType, Tensor, TensorType};

const IF_TRUE: &str = "then_branch";
const IF_FALSE: &str = "else_branch";

/// A condition that is known leaves one side. So does one that is given, if the sides differ in their
/// shapes or one cannot be read.
pub(crate) fn branch(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let condition = args.typed(0, "bool", |dtype| dtype == DType::Bool)?;
    ensure!(condition.kind.len() == 1, "the condition must be one bool, not {}", condition.kind);
    args.attribute(IF_FALSE);
    args.attribute(IF_TRUE);
    let holds = match args.known(&condition) {
        Some(holds) => holds,
        None => {
            let mark = args.constants.mark();
            match at_run_time(args, &condition.seen_as([])) {
                Ok(outputs) => return Ok(outputs),
                Err(error) => {
                    args.constants.rewind(mark);
                    args.constants.fold(condition.id).map_err(|_| error)?
                }
            }
        }
    };
    args.constants.body(if holds.bytes()[0] == 0 { IF_FALSE } else { IF_TRUE }, &[])
}

fn at_run_time(args: &mut Args<'_>, condition: &Value) -> Result<Vec<Value>> {
    let started =
        args.add(Op::new(BranchStart { choice: ChoiceId(condition.id.0) }, &[condition])?)?;
    let first = args.constants.body(IF_TRUE, &[])?;
    let results =
        args.add(Op::new(BranchMiddle, &started.iter().chain(&first).collect::<Vec<_>>())?)?;
    let second = args.constants.body(IF_FALSE, &[])?;
    ensure!(
        first.len() == second.len(),
        "one branch has {} outputs and the other {}",
        first.len(),
        second.len()
    );
    for (first, second) in first.iter().zip(&second) {
        ensure!(
            first.kind == second.kind,
            "its condition is known only at run time, but one branch gives {} and the other {}",
            first.kind,
            second.kind
        );
    }
    let mut results =
        args.add(Op::new(BranchEnd, &results.iter().chain(&second).collect::<Vec<_>>())?)?;
    Ok(results.split_off(1))
}

fn kinds(values: &[Value]) -> Vec<TensorType> {
    values.iter().map(|value| value.kind.clone()).collect()
}

/// Reads the condition.
#[derive(Clone, Debug, Hash)]
pub(crate) struct BranchStart {
    choice: ChoiceId,
}

impl Operator for BranchStart {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(kinds(inputs))
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        builder.open_branch(&at.inputs[0], self.choice)?;
        Ok(at.inputs.to_vec())
    }

    fn fixes_layout(&self, _: usize) -> bool {
        true
    }

    fn boundary(&self) -> Option<Boundary> {
        Some(Boundary::BranchStart)
    }
}

/// Reads the condition and the first side's results, and gives variables that either side fills.
#[derive(Clone, Debug, Hash)]
pub(crate) struct BranchMiddle;

impl Operator for BranchMiddle {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(kinds(inputs))
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let mut outputs = vec![at.inputs[0].clone()];
        for result in &at.inputs[1..] {
            outputs.push(builder.allocate(
                "a result",
                result.dtype(),
                &builder.clone_mapping(result),
            ));
        }
        copy_results(builder, &at.inputs[1..], &outputs[1..])?;
        builder.open_other_side();
        Ok(outputs)
    }

    fn domain(&self, input: usize) -> Domain {
        if input == 0 { Domain::Any } else { Domain::OfOutput }
    }

    fn fixes_layout(&self, _: usize) -> bool {
        true
    }

    fn boundary(&self) -> Option<Boundary> {
        Some(Boundary::BranchMiddle)
    }
}

/// Reads all that [`BranchMiddle`] gives, and then the second side's results. Gives the former.
#[derive(Clone, Debug, Hash)]
pub(crate) struct BranchEnd;

impl Operator for BranchEnd {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(kinds(&inputs[..inputs.len().div_ceil(2)]))
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let (outputs, second) = at.inputs.split_at(at.outputs.len());
        copy_results(builder, second, &outputs[1..])?;
        builder.close_branch();
        Ok(outputs.to_vec())
    }

    fn domain(&self, input: usize) -> Domain {
        if input == 0 { Domain::Any } else { Domain::OfOutput }
    }

    fn overwrites(&self, _: &Op, slot: usize) -> Option<usize> {
        (slot > 0).then_some(slot)
    }

    fn boundary(&self) -> Option<Boundary> {
        Some(Boundary::BranchEnd)
    }
}

fn copy_results(
    builder: &mut ProgramBuilder,
    of_side: &[Tensor],
    of_branch: &[Tensor],
) -> Result<()> {
    builder.copy_all(
        "copy the results of the side that ran",
        &of_side.iter().zip(of_branch).collect::<Vec<_>>(),
    )
}
