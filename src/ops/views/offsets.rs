//! Integers that are not known when the model is loaded, but whose differences are.

use super::operators::{Concat, placeholder};
use crate::ops::args::Args;
use crate::ops::map::Map;
use crate::ops::mechanisms::expr::{Binary, Expr};
use crate::ops::operator::Op;
use crate::ops::value::Value;
use crate::ops::value::ValueId;

/// The most ops that an integer is followed back through, and the most elements in a tensor on the way.
const MAX_DEPTH: usize = 12;
const MAX_LEN: usize = 64;

/// `times · unknown + plus`, where the unknown is one element of a tensor.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Term {
    pub(super) unknown: Option<(ValueId, usize, i64)>,
    pub(super) plus: i64,
}

impl Term {
    fn scaled(self, times: i64) -> Option<Self> {
        let unknown = match self.unknown {
            Some((id, position, own)) => Some((id, position, own.checked_mul(times)?)),
            None => None,
        };
        Some(Self { unknown, plus: self.plus.checked_mul(times)? })
    }

    fn with(self, operation: Binary, other: Self) -> Option<Self> {
        match (operation, self.unknown, other.unknown) {
            (Binary::Add, None, unknown) | (Binary::Add, unknown, None) => {
                Some(Self { unknown, plus: self.plus.checked_add(other.plus)? })
            }
            (Binary::Sub, ..) => self.with(Binary::Add, other.scaled(-1)?),
            (Binary::Mul, None, _) => other.scaled(self.plus),
            (Binary::Mul, _, None) => self.scaled(other.plus),
            _ => None,
        }
    }
}

/// The element of a tensor of integers at a row-major position.
pub(super) fn term(args: &mut Args<'_>, value: &Value, position: usize) -> Term {
    followed(args, value, position, MAX_DEPTH)
}

fn followed(args: &mut Args<'_>, value: &Value, position: usize, depth: usize) -> Term {
    let is_small = value.kind.len() <= MAX_LEN;
    if let Some(values) = is_small.then(|| args.known(value)).flatten() {
        return Term { unknown: None, plus: values.numbers()[position] };
    }
    let maker =
        args.constants.maker(value.id).filter(|op| is_small && depth > 0 && op.outputs.len() == 1);
    let earlier = maker.and_then(|op| through(args, &op, position, depth - 1));
    earlier.unwrap_or(Term { unknown: Some((value.id, position, 1)), plus: 0 })
}

fn through(args: &mut Args<'_>, op: &Op, position: usize, depth: usize) -> Option<Term> {
    let first =
        op.inputs.first().filter(|_| op.inputs.iter().all(|input| input.dtype().is_integer()))?;
    if let Some(views) = op.operator.view(&placeholder(&first.kind)) {
        return Some(followed(args, first, views.ok()?[0].element(position).2, depth));
    }
    if let Some(Concat { cuts, .. }) = op.as_a().filter(|_| first.rank() == 1) {
        let part = cuts.partition_point(|&cut| cut <= position) - 1;
        return Some(followed(args, &op.inputs[part], position - cuts[part], depth));
    }
    let mut operand = |expr: &Expr| {
        let &Expr::Input(index) = expr else { return None };
        let input = &op.inputs[index];
        let len = op.inputs[index].kind.len();
        (len == 1 || len == op.outputs[0].len())
            .then(|| followed(args, input, position % len, depth))
    };
    match &op.as_a::<Map>()?.expr {
        Expr::Binary(operation, pair) => operand(&pair[0])?.with(*operation, operand(&pair[1])?),
        cast => operand(cast),
    }
}
