//! Integers that are not known when the model is loaded, but whose differences are.

use super::operators::{Concat, placeholder};
use crate::ops::args::Args;
use crate::ops::map::Map;
use crate::ops::mechanisms::expr::{Binary, Expr};
use crate::ops::operator::Op;
use crate::ops::value::{Value, ValueId};

/// The most ops that an integer is followed back through, and the most elements in a tensor on the way.
const MAX_DEPTH: usize = 12;
const MAX_LEN: usize = 64;

/// A multiple of one element of a tensor whose values are not known.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Unknown {
    tensor: ValueId,
    position: usize,
    times: i64,
}

/// The sum of a known integer and, perhaps, an unknown one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Term {
    unknown: Option<Unknown>,
    plus: i64,
}

impl Term {
    pub(crate) fn known(self) -> Option<i64> {
        self.unknown.is_none().then_some(self.plus)
    }

    pub(crate) fn distance_to(self, other: Self) -> Option<i64> {
        if self.unknown == other.unknown { other.plus.checked_sub(self.plus) } else { None }
    }

    /// Whether its unknown is in this tensor.
    pub(super) fn follows(self, tensor: ValueId) -> bool {
        self.unknown.is_some_and(|unknown| unknown.tensor == tensor)
    }

    /// Its value where the unknown element has this one.
    pub(super) fn at(self, element: i64) -> i64 {
        let times = self.unknown.map_or(0, |unknown| unknown.times);
        element.saturating_mul(times).saturating_add(self.plus)
    }

    /// Its value in each micro-batch, if its unknown is in an input whose values were given.
    pub(super) fn given_values(self, args: &Args<'_>) -> Vec<i64> {
        let Some(Unknown { tensor, position, .. }) = self.unknown else { return Vec::new() };
        let batches = args.constants.given(tensor).into_iter();
        batches.map(|values| self.at(values.numbers()[position])).collect()
    }

    fn scaled(self, times: i64) -> Option<Self> {
        let unknown = match self.unknown {
            Some(unknown) => Some(Unknown { times: unknown.times.checked_mul(times)?, ..unknown }),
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
pub(crate) fn term(args: &mut Args<'_>, value: &Value, position: usize) -> Term {
    followed(args, value, position, MAX_DEPTH)
}

fn followed(args: &mut Args<'_>, value: &Value, position: usize, depth: usize) -> Term {
    let is_small = value.kind.len() <= MAX_LEN;
    if is_small && let Some(values) = args.known(value) {
        return Term { unknown: None, plus: values.numbers()[position] };
    }
    if is_small
        && depth > 0
        && let Some(op) = args.constants.maker(value.id)
        && op.outputs.len() == 1
        && let Some(term) = through(args, &op, position, depth - 1)
    {
        return term;
    }
    Term { unknown: Some(Unknown { tensor: value.id, position, times: 1 }), plus: 0 }
}

fn through(args: &mut Args<'_>, op: &Op, position: usize, depth: usize) -> Option<Term> {
    if !op.inputs.iter().all(|input| input.dtype().is_integer()) {
        return None;
    }
    let first = op.inputs.first()?;
    if let Some(views) = op.operator.view(&placeholder(&first.kind)) {
        return Some(followed(args, first, views.ok()?[0].element(position).address, depth));
    }
    if first.rank() == 1
        && let Some(Concat { cuts, .. }) = op.as_a()
    {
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
