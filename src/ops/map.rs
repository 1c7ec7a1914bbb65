//! The element-wise operator: one expression, whose gradients are derived from it.

use super::plan::{Plan, Variant, with_resident};
use crate::error::Result;
use crate::ops::broadcast::unbroadcast;
use crate::ops::constants::filled;
use crate::ops::mechanisms::expr::{Binary, Expr, Unary};
use crate::ops::mechanisms::map::{map_into, result_mapping};
use crate::ops::operator::{Backward, Domain, Net, Op, Operator, Request, Role, apply};
use crate::ops::value::Value;
use crate::program::{ProgramBuilder, Site};
use crate::tensor::{DType, Tensor, TensorType, shape};

/// Computes `expr` over its inputs, broadcast together.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Map {
    pub(crate) expr: Expr,
    pub(crate) dtype: DType,
}

pub(crate) fn mapped(
    net: &mut dyn Net,
    expr: Expr,
    inputs: &[&Value],
    dtype: DType,
) -> Result<Value> {
    apply(net, Map { expr, dtype }, inputs)
}

/// The sum of tensors of one type.
pub(crate) fn sum_of(net: &mut dyn Net, parts: &[Value]) -> Result<Value> {
    let terms: Vec<Expr> = (0..parts.len()).map(Expr::Input).collect();
    mapped(
        net,
        Expr::fold(Binary::Add, &terms),
        &parts.iter().collect::<Vec<_>>(),
        parts[0].dtype(),
    )
}

impl Map {
    /// The forward pass's tensor, if this is an activation's gradient. The result lies as that does, and
    /// so as the other tensors that the gradients before it will read.
    fn activation(&self) -> Option<usize> {
        match &self.expr {
            Expr::Binary(Binary::ReluGrad | Binary::GeluTanhGrad, pair) => match pair[0] {
                Expr::Input(input) => Some(input),
                _ => None,
            },
            _ => None,
        }
    }

    /// An input's gradient, as [`gradient_by`] takes it, unless that is 0.
    pub(crate) fn slope(&self, op: &Op, input: usize) -> Option<Expr> {
        let [y, dy] = [0, 1].map(|nth| Expr::Input(op.inputs.len() + nth));
        // An output that was rounded when it was stored no longer equals the operand that it chose.
        let is_exact =
            self.expr.only_chooses() && op.inputs.iter().all(|x| x.dtype() == self.dtype);
        let y = if self.expr.is_extreme() && !is_exact { self.expr.clone() } else { y };
        self.expr.slope(input, &y, &dy)
    }
}

impl Operator for Map {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        let shape =
            inputs.iter().try_fold(Vec::new(), |shape, x| shape::broadcast(&shape, x.shape()))?;
        Ok(vec![TensorType::new(self.dtype, shape)])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let inputs: Vec<_> = at.inputs.iter().collect();
        let shape = &at.outputs[0].shape;
        let is_whole = |&input: &usize| inputs[input].len() == at.outputs[0].len();
        let leader = at.plan.leader().or(self.activation().filter(is_whole));
        let leaders = leader.map_or(&inputs[..], |input| &inputs[input..=input]);
        let mapping = result_mapping(builder, leaders, shape, self.dtype);
        let output = builder.allocate("the result", self.dtype, &mapping);
        map_into(builder, "compute each element", self.expr.clone(), &inputs, &output)?;
        Ok(vec![output])
    }

    fn gradient(&self, op: &Op, input: usize, back: &mut dyn Backward) -> Result<Value> {
        match self.slope(op, input) {
            Some(slope) => gradient_by(back, op, input, &slope),
            None => filled(back, &op.inputs[input].kind, 0.0),
        }
    }

    fn plans(&self, op: &Op, _: Site<'_>, constant: Option<usize>) -> Result<Vec<Plan>> {
        let variants = (0..op.inputs.len())
            .map(Variant::Follow)
            .filter(|&variant| self.has_variant(op, variant));
        let mut plans: Vec<_> =
            variants.map(|variant| Plan { variant: Some(variant), ..Plan::default() }).collect();
        // The default follows the only input that is large enough.
        if plans.len() == 1 {
            plans.clear();
        }
        Ok(with_resident(&plans, &[], constant))
    }

    fn has_variant(&self, op: &Op, variant: Variant) -> bool {
        let Variant::Follow(input) = variant else { return false };
        op.inputs.get(input).is_some_and(|input| input.kind.len() == op.outputs[0].len())
    }

    /// As in PopART, a Where passes on no layout.
    fn role(&self, op: &Op, input: usize) -> Role {
        let is_where = matches!(&self.expr, Expr::Select(parts) if parts.iter().all(|part| matches!(part, Expr::Input(_))));
        if is_where { Role::DeadEnd } else { passes_if_alike(op, input) }
    }

    fn domain(&self, input: usize) -> Domain {
        let is_it = |part: &Expr| matches!(*part, Expr::Input(index) if index == input);
        match &self.expr {
            whole if is_it(whole) => Domain::OfOutput,
            Expr::Select(parts) if parts[1..].iter().any(is_it) => Domain::OfOutput,
            Expr::Binary(Binary::ShiftLeft | Binary::ShiftRight, pair) if is_it(&pair[1]) => {
                Domain::Below(8 * self.dtype.host_bytes())
            }
            expr if must_be_positive(expr, &is_it) => Domain::Positive,
            _ => Domain::Any,
        }
    }
}

/// An input of the output's own type and size takes the layout that is wanted for the output.
pub(crate) fn passes_if_alike(op: &Op, input: usize) -> Role {
    let x = &op.inputs[input].kind;
    let y = &op.outputs[0];
    if x.dtype == y.dtype && x.len() == y.len() { Role::Passes } else { Role::DeadEnd }
}

fn must_be_positive(expr: &Expr, is_it: &impl Fn(&Expr) -> bool) -> bool {
    let operand = match expr {
        Expr::Unary(
            Unary::Sqrt | Unary::Log | Unary::Log1p | Unary::Acosh | Unary::Reciprocal,
            x,
        ) => Some(&**x),
        Expr::Binary(Binary::Div | Binary::Mod | Binary::Fmod, pair) => Some(&pair[1]),
        Expr::Binary(Binary::Pow, pair) => Some(&pair[0]),
        _ => None,
    };
    operand.is_some_and(is_it) || expr.parts().iter().any(|part| must_be_positive(part, is_it))
}

/// An element-wise op's gradient, where `slope` reads its inputs, then its output, then that output's
/// gradient. It is summed over any axes along which the input was broadcast.
pub(crate) fn gradient_by(
    back: &mut dyn Backward,
    op: &Op,
    input: usize,
    slope: &Expr,
) -> Result<Value> {
    let x = &op.inputs[input];
    let y = back.output(0);
    let dy = back.dy();
    let all: Vec<_> = op.inputs.iter().chain([&y, &dy]).collect();
    let mut read = vec![op.inputs.len() + 1];
    let terms = slope.renumbered(&mut read);
    summed_for(back, x, terms, &shape::pick(&all, &read))
}

/// Sums `terms` over the axes along which `x` was broadcast. They are not narrowed to its type until
/// then, since a term may overflow where the sum does not.
fn summed_for(net: &mut dyn Net, x: &Value, terms: Expr, read: &[&Value]) -> Result<Value> {
    let dtype = x.dtype();
    if matches!(terms, Expr::Input(0)) && read[0].dtype() == dtype {
        return unbroadcast(net, read[0].clone(), x);
    }
    let is_summed = read.iter().any(|other| other.kind.len() > x.kind.len());
    let terms = mapped(net, terms, read, if is_summed { dtype.widened() } else { dtype })?;
    let sum = unbroadcast(net, terms, x)?;
    if sum.dtype() == dtype { Ok(sum) } else { mapped(net, Expr::Input(0), &[&sum], dtype) }
}
