//! A chain of element-wise ops becomes one expression, which the last of them computes.

use super::survey::Survey;
use crate::graph::arena::Arena;
use crate::graph::network::Network;
use crate::graph::node::NodeId;
use crate::ops::{Binary, Expr, Map, Op, Unary, Value};
use crate::tensor::DType;

/// In one kernel. A gradient repeats parts of the expression, and so grows as the square of this.
const MAX_OPERATIONS: usize = 16;

pub(super) fn merge_all(survey: &Survey<'_>, network: Network) -> Network {
    // A row is known by its type, so a recognised function gives its own to the chain.
    let mut has_function: Vec<_> = network
        .nodes()
        .map(|(_, node)| node.op.is::<Map>() && !node.row.fused.is_empty())
        .collect();
    // A constant that joins an expression is no longer a tensor, but is still as narrowing left it.
    let notes: Vec<_> = network.narrowing_notes().collect();
    let mut draft = network.into_draft();
    draft.notes.extend(notes);

    for last in (0..draft.node_count()).map(NodeId) {
        let makers: Vec<_> =
            draft.node(last).inputs().filter_map(|input| draft.maker_id(input)).collect();
        for first in makers {
            let before = &draft.node(first).op;
            let after = &draft.node(last).op;
            let before_output = draft.node(first).outputs[0];
            let is_allowed = before.is::<Map>()
                && after.is::<Map>()
                && survey.can_join(&draft, &[first], last)
                && (!survey.has_gradient(before_output) || keeps_gradients(before, after));
            if is_allowed
                && let Some(op) = merged(&draft, survey, first, last)
                && survey.is_no_dearer(&draft, &op, &[first, last])
            {
                let row = draft.node(last).row.id;
                draft.note_fusion(row, &[first, last]);
                draft.node_mut(last).op = op;
                if has_function[first.0] && !has_function[last.0] {
                    has_function[last.0] = true;
                    draft.rows.edit(row).op_type =
                        draft.rows.get(draft.node(first).row.id).op_type.clone();
                }
            }
        }
    }
    draft.finish()
}

/// Nested extremes would share a tie's gradient otherwise, and a slope must not read a narrowed result.
fn keeps_gradients(before: &Op, after: &Op) -> bool {
    let is_extreme = |op: &Op| op.as_a::<Map>().is_some_and(|map| map.expr.is_extreme());
    let from = before.outputs[0].dtype;
    let to = after.outputs[0].dtype;
    let nests_extremes = is_extreme(before) && is_extreme(after);
    let changes_float = from != to && from.is_float() && to.is_float();
    !nests_extremes && !changes_float
}

/// `last` with the expression of `first` in place of its result, if that gives the same values for no
/// more work.
fn merged(network: &Arena, survey: &Survey<'_>, first: NodeId, last: NodeId) -> Option<Op> {
    let before = &network.node(first).op;
    let after = &network.node(last).op;
    let link = network.node(first).outputs[0];
    let inner = before.as_a::<Map>()?;
    let outer = after.as_a::<Map>()?;
    let kind = &before.outputs[0];
    let mut uses = Vec::new();
    outer.expr.substituted(&mut |index| {
        if after.inputs[index].id == link {
            uses.push(&after.inputs[index].kind);
        }
        Expr::Input(index)
    });
    let is_computed_once = uses == [kind] && kind.len() == after.outputs[0].len();
    if !is_computed_once || inner.expr.operations() + outer.expr.operations() > MAX_OPERATIONS {
        return None;
    }
    let working = working_type(before, after)?;

    let mut inputs: Vec<Value> = Vec::new();
    let mut operand = |value: &Value| {
        if let Some(number) = survey.number(network, value.id) {
            return Expr::Constant(number);
        }
        let seen = inputs.iter().position(|input| input.id == value.id && input.kind == value.kind);
        Expr::Input(seen.unwrap_or_else(|| {
            inputs.push(value.clone());
            inputs.len() - 1
        }))
    };
    let expr = outer.expr.substituted(&mut |index| match &after.inputs[index] {
        value if value.id == link => {
            inner.expr.substituted(&mut |input| operand(&before.inputs[input]))
        }
        value => operand(value),
    });
    let keeps_type = working == outer.dtype || inputs.iter().any(|input| input.dtype() == working);
    let op = Op::new(Map { expr, dtype: outer.dtype }, &inputs.iter().collect::<Vec<_>>()).ok()?;
    (keeps_type && !inputs.is_empty() && op.outputs == after.outputs).then_some(op)
}

/// The one type that both ops compute in, unless storing the first's result changes it by more than
/// the rounding of a float.
fn working_type(before: &Op, after: &Op) -> Option<DType> {
    let inner = before.as_a::<Map>()?;
    let result = after.outputs[0].dtype;
    let read = before.inputs.iter().chain(&after.inputs).map(Value::dtype);
    let mut numeric = read.filter(|&dtype| dtype != DType::Bool);
    let working = numeric.next().unwrap_or(DType::Bool);
    let is_cast = inner.expr.operations() == 0;
    let is_stored_as_it_is = match inner.dtype {
        DType::Bool => working == DType::Bool || inner.expr.is_truth(),
        // Kernels hold narrower integers in a wider type, and wrap them only as they are stored.
        dtype if dtype.is_integer() => {
            dtype == DType::I64
                || (result == dtype && commutes_with_wrapping(&after.as_a::<Map>()?.expr))
        }
        dtype => !dtype.is_half() || result == dtype || result == DType::Bool,
    };
    (numeric.all(|dtype| dtype == working) && !is_cast && is_stored_as_it_is).then_some(working)
}

fn commutes_with_wrapping(expr: &Expr) -> bool {
    use Binary::*;
    let does = match expr {
        Expr::Input(_) | Expr::Constant(_) => true,
        Expr::Unary(operation, _) => matches!(operation, Unary::Neg | Unary::BitwiseNot),
        Expr::Binary(operation, _) => {
            matches!(operation, Add | Sub | Mul | BitwiseAnd | BitwiseOr | BitwiseXor)
        }
        Expr::Select(_) | Expr::Clamp(_) => false,
    };
    does && expr.parts().iter().all(commutes_with_wrapping)
}
