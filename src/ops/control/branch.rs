//! If.

use crate::error::{Result, ensure};
use crate::ops::args::Args;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::inputs;
use crate::ops::operator::{Backward, Domain, Net, Op, Operator, Request, Role, apply};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{DType, Tensor, TensorType};

const BRANCHES: [&str; 2] = ["else_branch", "then_branch"];

/// A condition that is known leaves one branch. Otherwise both run and each output is selected, so
/// that the steps do not depend on values; and where that cannot be, the condition must be given.
pub(crate) fn branch(args: &mut Args<'_>) -> Result<Vec<Value>> {
    let condition = args.typed(0, "bool", |dtype| dtype == DType::Bool)?;
    ensure!(condition.kind.len() == 1, "the condition must be one bool, not {}", condition.kind);
    BRANCHES.into_iter().for_each(|name| _ = args.attribute(name));
    let holds = match args.known(&condition) {
        Some(holds) => holds,
        None => {
            let mark = args.constants.mark();
            match both(args, &condition.seen_as([])) {
                Ok(outputs) => return Ok(outputs),
                Err(error) => {
                    args.constants.rewind(mark);
                    args.constants.fold(condition.id).map_err(|_| error)?
                }
            }
        }
    };
    args.constants.body(BRANCHES[usize::from(holds.bytes()[0])], &[])
}

fn both(args: &mut Args<'_>, condition: &Value) -> Result<Vec<Value>> {
    let mut read = |taken_if: bool| {
        let guard =
            |net: &mut dyn Net, x: &Value| apply(net, IntoBranch { taken_if }, &[x, condition]);
        args.constants.guarded_body(BRANCHES[usize::from(taken_if)], &guard)
    };
    let yes = read(true)?;
    let no = read(false)?;
    ensure!(
        yes.len() == no.len(),
        "one branch has {} outputs and the other {}",
        yes.len(),
        no.len()
    );
    let mut outputs = Vec::new();
    for (yes, no) in yes.iter().zip(&no) {
        ensure!(
            yes.kind == no.kind,
            "its condition is known only at run time, but one branch gives {} and the other {}",
            yes.kind,
            no.kind
        );
        let [is, a, b] = inputs();
        outputs.push(mapped(args, is.select(a, b), &[condition, yes, no], yes.dtype())?);
    }
    args.constants.note_both_branches();
    Ok(outputs)
}

/// From a tensor and the condition, the tensor itself. It stops the gradient of a branch that is not
/// taken, whose zeros may have become NaN on their way.
#[derive(Clone, Debug, Hash)]
struct IntoBranch {
    taken_if: bool,
}

impl Operator for IntoBranch {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, _: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        Ok(vec![at.inputs[0].clone()])
    }

    fn gradient(&self, op: &Op, _: usize, back: &mut dyn Backward) -> Result<Value> {
        let dy = back.dy();
        let [holds, a] = inputs();
        let kept = if self.taken_if { holds.select(a, 0.0) } else { holds.select(0.0, a) };
        mapped(back, kept, &[&op.inputs[1], &dy], dy.dtype())
    }

    fn role(&self, _: &Op, input: usize) -> Role {
        if input == 0 { Role::Passes } else { Role::DeadEnd }
    }

    fn domain(&self, input: usize) -> Domain {
        if input == 0 { Domain::OfOutput } else { Domain::Any }
    }
}
