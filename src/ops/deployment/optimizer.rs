//! Updating a weight in place.

use std::str::FromStr;

use crate::error::{Error, Result, invalid};
use crate::names::keyword;
use crate::ops::indexing::GatherGrad;
use crate::ops::mechanisms::expr::{Expr, Unary, inputs};
use crate::ops::mechanisms::map::map_into;
use crate::ops::operator::{Op, Operator, Real, Request};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{Tensor, TensorType};

/// Adam's defaults, from Kingma and Ba (2015).
const BETAS: [f64; 2] = [0.9, 0.999];
const EPSILON: f64 = 1e-8;

#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub(crate) enum Optimizer {
    Sgd,
    Adam,
}

impl Optimizer {
    /// The type of its ops in a profile.
    pub(crate) fn op_type(self) -> &'static str {
        match self {
            Self::Sgd => "SGD",
            Self::Adam => "Adam",
        }
    }

    /// How many tensors it keeps for each weight.
    pub(crate) fn states(self) -> usize {
        if self == Self::Adam { BETAS.len() } else { 0 }
    }
}

impl FromStr for Optimizer {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        let found = [Self::Sgd, Self::Adam]
            .into_iter()
            .find(|known| keyword(known.op_type()) == keyword(typed));
        found.ok_or_else(|| invalid!("there is no optimiser `{typed}`; choose `sgd` or `adam`"))
    }
}

/// From a weight and its gradient, to the same variable after the first step.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Update {
    optimizer: Optimizer,
    rate: Real,
    /// The op that would have made a dense gradient, whose inputs it reads instead.
    lookup: Option<GatherGrad>,
}

impl Update {
    /// `maker` is the op that makes the gradient, if nothing else needs that whole.
    pub(crate) fn op(
        optimizer: Optimizer,
        rate: f64,
        [weight, gradient]: [&Value; 2],
        maker: Option<&Op>,
    ) -> Result<Op> {
        let is_lookup = |op: &&Op| op.is::<GatherGrad>() && op.outputs[0] == weight.kind;
        let maker = if optimizer == Optimizer::Sgd { maker.filter(is_lookup) } else { None };
        let read = maker.map_or(std::slice::from_ref(gradient), |op| &op.inputs);
        let lookup = maker.and_then(Op::as_a).cloned();
        Op::new(
            Self { optimizer, rate: Real(rate), lookup },
            &[weight].into_iter().chain(read).collect::<Vec<_>>(),
        )
    }
}

impl Operator for Update {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let weight = &at.inputs[0];
        let gradient = &at.inputs[1];
        let Real(rate) = self.rate;
        let [old, first, second] = inputs();
        let cause = "update the weight in place";
        if let Some(lookup) = &self.lookup {
            lookup.descend(builder, at.inputs, rate)?;
            return Ok(vec![weight.clone()]);
        }
        if self.optimizer == Optimizer::Sgd {
            map_into(builder, cause, old - first * rate, &[weight, gradient], weight)?;
            return Ok(vec![weight.clone()]);
        }
        let mapping = weight.mapping()?;
        let dtype = weight.dtype().widened();
        let gradient =
            builder.arranged("lay the gradient out as its weight", gradient, &mapping)?;
        let mut moment = |what: &str, beta: f64, term: Expr| {
            let state = builder.optimizer_state(what, dtype, &mapping);
            let blend = Expr::Input(0) * beta + term * (1.0 - beta);
            map_into(builder, "update a moment in place", blend, &[&state, &gradient], &state)
                .map(|()| state)
        };
        let mean = moment("the first moment", BETAS[0], Expr::Input(1))?;
        let square = moment("the second moment", BETAS[1], Expr::Input(1) * Expr::Input(1))?;
        // The corrections for the moments' bias are those of the first step.
        let spread = (second * (1.0 - BETAS[1]).recip()).then(Unary::Sqrt) + EPSILON;
        let step = first * (rate / (1.0 - BETAS[0])) / spread;
        map_into(builder, cause, old - step, &[weight, &mean, &square], weight)?;
        Ok(vec![weight.clone()])
    }

    fn overwrites(&self, _: &Op, _: usize) -> Option<usize> {
        Some(0)
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}
