//! If.

use crate::error::{Result, ensure};
use crate::ops::args::Args;
use crate::ops::map::mapped;
use crate::ops::mechanisms::expr::inputs;
use crate::ops::value::Value;
use crate::tensor::DType;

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
    let (yes, no) =
        (args.constants.body(BRANCHES[1], &[])?, args.constants.body(BRANCHES[0], &[])?);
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
