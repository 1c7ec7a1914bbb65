//! Matching a formula against the nodes that give a tensor, however an exporter has spelt it.

use std::collections::BTreeMap;

use super::survey::Survey;
use crate::graph::arena::Arena;
use crate::graph::node::NodeId;
use crate::ops::{Binary, Expr, Map, Op, Reduce, Reduction, Unary, ValueId};
use crate::tensor::DType;

/// One way in which formulas fit.
#[derive(Clone, Default)]
pub(super) struct Match {
    /// The tensor that each of their inputs stands for.
    pub(super) tensors: BTreeMap<usize, ValueId>,
    pub(super) nodes: Vec<NodeId>,
    /// Those that all of its reductions take, ascending.
    pub(super) axes: Option<Vec<usize>>,
}

pub(super) struct Matcher<'a> {
    pub(super) network: &'a Arena,
    pub(super) survey: &'a Survey<'a>,
    /// The type of a match's result, and the one that the file gives it.
    pub(super) dtype: DType,
    pub(super) declared: DType,
}

impl Matcher<'_> {
    /// Each way to extend `so_far` in which a tensor is `formula`.
    pub(super) fn tensor(&self, formula: &Expr, id: ValueId, so_far: &Match) -> Vec<Match> {
        // What `--precision` keeps wide for the sake of an epsilon is still the same formula.
        let tensor = self.network.tensor(id);
        if tensor.kind.dtype != self.dtype && tensor.declared != self.declared {
            return Vec::new();
        }
        let mut found = so_far.clone();
        let fits = match *formula {
            Expr::Input(index) => *found.tensors.entry(index).or_insert(id) == id,
            Expr::Constant(wanted) => self
                .survey
                .number(self.network, id)
                .is_some_and(|found| self.is_near(found, wanted)),
            _ => {
                let Some(maker) = self.network.maker_id(id) else { return Vec::new() };
                let op = &self.network.node(maker).op;
                let Some(map) = op.as_a::<Map>() else { return Vec::new() };
                found.nodes.push(maker);
                return self.part(formula, &map.expr, op, &found);
            }
        };
        if fits { vec![found] } else { Vec::new() }
    }

    /// As [`Self::tensor`], where the tensor bound to `input` is a reduction of `formula` that keeps its axes.
    pub(super) fn reduction(
        &self,
        input: usize,
        kind: Reduction,
        formula: &Expr,
        so_far: &Match,
    ) -> Vec<Match> {
        let step = || {
            let maker = self.network.maker_id(so_far.tensors[&input])?;
            let op = &self.network.node(maker).op;
            let reduce = op.as_a::<Reduce>()?;
            let mut found = so_far.clone();
            let x = &op.inputs[0];
            let mut axes = reduce.axes.clone();
            axes.sort_unstable();
            found.nodes.push(maker);
            let fits = reduce.kind == kind
                && reduce.shape.len() == x.rank()
                && x.kind == self.network.tensor(x.id).kind
                && *found.axes.get_or_insert(axes.clone()) == axes;
            fits.then(|| self.tensor(formula, x.id, &found))
        };
        step().unwrap_or_default()
    }

    /// For a part of the expression of `op`.
    fn part(&self, formula: &Expr, part: &Expr, op: &Op, so_far: &Match) -> Vec<Match> {
        match (formula, part) {
            (_, &Expr::Input(index)) => {
                let input = &op.inputs[index];
                if input.kind == self.network.tensor(input.id).kind || input.kind.len() == 1 {
                    self.tensor(formula, input.id, so_far)
                } else {
                    Vec::new()
                }
            }
            (&Expr::Constant(wanted), &Expr::Constant(found)) => {
                if self.is_near(found, wanted) {
                    vec![so_far.clone()]
                } else {
                    Vec::new()
                }
            }
            _ => {
                let operands = |spelling: &Expr| {
                    let pairs = spelling.parts().iter().zip(part.parts());
                    pairs.fold(vec![so_far.clone()], |ways, (formula, part)| {
                        ways.iter().flat_map(|way| self.part(formula, part, op, way)).collect()
                    })
                };
                let all = spellings(formula);
                all.iter()
                    .filter(|spelling| is_same_operation(spelling, part))
                    .flat_map(operands)
                    .collect()
            }
        }
    }

    /// Within the type's rounding, or the six digits to which models write irrational constants.
    fn is_near(&self, found: f64, wanted: f64) -> bool {
        let tolerance = match self.dtype {
            DType::BF16 => 4e-3,
            DType::F16 => 5e-4,
            DType::F32 => 5e-6,
            _ => 1e-12,
        };
        (found - wanted).abs() <= tolerance * wanted.abs()
    }
}

fn is_same_operation(a: &Expr, b: &Expr) -> bool {
    match (a, b) {
        (Expr::Unary(a, _), Expr::Unary(b, _)) => a == b,
        (Expr::Binary(a, _), Expr::Binary(b, _)) => a == b,
        (Expr::Clamp(_), Expr::Clamp(_)) => true,
        _ => false,
    }
}

/// The ways to write a formula's outermost operation.
fn spellings(formula: &Expr) -> Vec<Expr> {
    let mut all = vec![formula.clone()];
    match (formula, formula.parts()) {
        (Expr::Unary(Unary::Square, _), [x]) => all.push(x * x),
        (Expr::Unary(Unary::Reciprocal, _), [x]) => {
            all.push(Expr::from(1.0) / x);
            if let Expr::Unary(Unary::Sqrt, square) = x {
                all.push(square.with(Binary::Pow, -0.5));
            }
        }
        (Expr::Binary(Binary::Pow, _), [x, Expr::Constant(3.0)]) => {
            all.extend([x.then(Unary::Square) * x, x * x.then(Unary::Square)]);
        }
        (Expr::Binary(Binary::Add, _), [a, b]) => all.push(b + a),
        (Expr::Binary(Binary::Mul, _), [left, c]) => {
            all = products(left, c);
            if let (Expr::Binary(Binary::Mul, _), [a, b]) = (left, left.parts()) {
                all.extend(products(&(a * c), b).into_iter().chain(products(&(b * c), a)));
            }
        }
        _ => {}
    }
    all
}

fn products(a: &Expr, b: &Expr) -> Vec<Expr> {
    let quotient = |top: &Expr, factor: &Expr| match factor {
        Expr::Constant(factor) => Some(top / factor.recip()),
        Expr::Unary(Unary::Reciprocal, divisor) => Some(top / &**divisor),
        _ => None,
    };
    [a * b, b * a].into_iter().chain(quotient(a, b)).chain(quotient(b, a)).collect()
}
