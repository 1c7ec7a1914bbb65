//! Updating a weight in place.

use super::collectives::{own_piece, put_own_piece, sum_over_shards};
use super::optimizer::{BETAS, EPSILON, MOMENTUM, Optimizer};
use crate::error::Result;
use crate::ops::indexing::GatherGrad;
use crate::ops::mechanisms::expr::{Expr, Unary, inputs};
use crate::ops::mechanisms::map::{map, map_into};
use crate::ops::mechanisms::reduce::{Combine, reduce};
use crate::ops::operator::{Op, Operator, Real, Request, Role, Wish};
use crate::ops::plan::Plan;
use crate::ops::value::Value;
use crate::program::{ProgramBuilder, Site, Storage};
use crate::tensor::{Mapping, Tensor, TensorType};

const IN_PLACE: &str = "update the weight in place";

/// How one weight is trained.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct UpdateRule {
    pub(crate) optimizer: Optimizer,
    pub(crate) rate: Real,
    pub(crate) decay: Real,
    /// Whether each replica keeps the state of its own piece, and updates only that piece.
    pub(crate) is_sharded: bool,
    /// Where the optimiser's state lies between steps.
    pub(crate) storage: Storage,
}

/// From a weight, its gradient and any corrections, to the same variable after a step.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Update {
    rule: UpdateRule,
    /// The op that would have made a dense gradient, whose inputs it reads instead.
    lookup: Option<GatherGrad>,
}

impl Update {
    /// `maker` is the op that makes the gradient, if nothing else needs that whole.
    pub(crate) fn op(rule: UpdateRule, inputs: &[Value], maker: Option<&Op>) -> Result<Op> {
        let weight = &inputs[0];
        let changes_only_rows = rule.optimizer == Optimizer::Sgd && rule.decay == Real(0.0);
        let lookup = maker.and_then(|op| GatherGrad::of_table(op, weight));
        match lookup {
            Some((lookup, read)) if changes_only_rows => {
                let inputs: Vec<_> = [weight].into_iter().chain(read).collect();
                Op::new(Self { rule, lookup: Some(lookup) }, &inputs)
            }
            _ => Op::new(Self { rule, lookup: None }, &inputs.iter().collect::<Vec<_>>()),
        }
    }
}

impl Operator for Update {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![inputs[0].kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let whole = &at.inputs[0];
        let rule = self.rule;
        if let Some(lookup) = &self.lookup {
            lookup.descend(builder, at.inputs, rule.rate.0)?;
            return Ok(vec![whole.clone()]);
        }
        let mut step = Step {
            rule,
            whole,
            weight: whole.clone(),
            gradient: at.inputs[1].clone(),
            corrections: &at.inputs[2..],
        };
        if rule.is_sharded || rule.optimizer.has_moments() {
            let cause = "lay the gradient out as its weight";
            step.gradient = builder.arranged(cause, &step.gradient, &whole.mapping()?)?;
        }
        if rule.is_sharded {
            step.weight = own_piece(builder, whole)?;
            step.gradient = own_piece(builder, &step.gradient)?;
        }
        step.take(builder)?;
        if rule.is_sharded {
            put_own_piece(builder, &step.weight, whole)?;
        }
        Ok(vec![whole.clone()])
    }

    /// The gradient of the rows that were looked up should lie where those rows are updated.
    fn role(&self, _: &Op, input: usize) -> Role {
        match &self.lookup {
            Some(lookup) if input == 2 => lookup.role_in_descent(),
            _ => Role::DeadEnd,
        }
    }

    fn wish(&self, _: &Op, _: usize, _: &Plan, site: Site<'_>) -> Result<Wish> {
        self.lookup.as_ref().expect("only a lookup creates an input").wish_in_descent(site)
    }

    fn overwrites(&self, _: &Op, _: usize) -> Option<usize> {
        Some(0)
    }

    /// The all-gather that follows must find the weight itself.
    fn fixes_layout(&self, _: usize) -> bool {
        self.rule.is_sharded
    }

    fn reads_anywhere(&self) -> bool {
        true
    }
}

struct Step<'a> {
    rule: UpdateRule,
    whole: &'a Tensor,
    /// These two are only the replica's own piece, if the rule is sharded.
    weight: Tensor,
    gradient: Tensor,
    corrections: &'a [Tensor],
}

impl Step<'_> {
    fn take(&self, builder: &mut ProgramBuilder) -> Result<()> {
        let UpdateRule { optimizer, storage, .. } = self.rule;
        let mapping = self.weight.mapping()?;
        let dtype = self.weight.dtype().widened();
        let declare = |what: &&str| builder.optimizer_state(what, dtype, &mapping, storage);
        let kept: Vec<_> = optimizer.states().iter().map(declare).collect();
        if storage != Storage::Remote {
            return self.with_state(builder, &kept);
        }
        let state = builder.loaded("load the optimiser's state from streaming memory", &kept)?;
        self.with_state(builder, &state)?;
        builder.store("store the optimiser's state in streaming memory", &state, &kept)
    }

    fn with_state(&self, builder: &mut ProgramBuilder, state: &[Tensor]) -> Result<()> {
        let Real(rate) = self.rule.rate;
        let weight = &self.weight;
        let [old, change] = inputs();
        match state {
            [] => {
                let new = &old - self.decayed(change, &old) * rate;
                map_into(builder, IN_PLACE, new, &[weight, &self.gradient], weight)
            }
            [velocity] => {
                self.blend(builder, velocity, |velocity, gradient| velocity * MOMENTUM + gradient)?;
                map_into(builder, IN_PLACE, old - change * rate, &[weight, velocity], weight)
            }
            [mean, square, ..] => {
                let [first, second] = BETAS;
                self.blend(builder, mean, |mean, gradient| {
                    mean * first + gradient * (1.0 - first)
                })?;
                self.blend(builder, square, |square, gradient| {
                    square * second + &gradient * &gradient * (1.0 - second)
                })?;
                self.by_moments(builder, mean, square)
            }
        }
    }

    fn decayed(&self, term: Expr, weight: &Expr) -> Expr {
        let Real(decay) = self.rule.decay;
        if decay == 0.0 { term } else { term + weight * decay }
    }

    /// `mix` gives the state's next value from its last and the gradient.
    fn blend(
        &self,
        builder: &mut ProgramBuilder,
        state: &Tensor,
        mix: impl Fn(Expr, Expr) -> Expr,
    ) -> Result<()> {
        let [last, mut gradient, weight] = inputs();
        let mut read = vec![state, &self.gradient];
        if !self.rule.optimizer.decouples_decay() && self.rule.decay != Real(0.0) {
            gradient = self.decayed(gradient, &weight);
            read.push(&self.weight);
        }
        map_into(
            builder,
            "update the optimiser's state in place",
            mix(last, gradient),
            &read,
            state,
        )
    }

    fn by_moments(
        &self,
        builder: &mut ProgramBuilder,
        mean: &Tensor,
        square: &Tensor,
    ) -> Result<()> {
        let UpdateRule { optimizer, rate: Real(rate), .. } = self.rule;
        let weight = &self.weight;
        let read = [weight, mean, square, &self.corrections[0], &self.corrections[1]];
        let [old, first, second, first_correction, second_correction] = inputs();
        let spread = (second * second_correction).then(Unary::Sqrt) + EPSILON;
        let mut change = first * first_correction / spread;
        if optimizer.decouples_decay() {
            change = self.decayed(change, &old);
        }
        if optimizer != Optimizer::Lamb {
            return map_into(builder, IN_PLACE, old - change * rate, &read, weight);
        }
        let step = builder.allocate("the step", mean.dtype(), &weight.mapping()?);
        map_into(builder, "work out the step", change, &read, &step)?;
        let trust = self.trust_ratio(builder, &step)?;
        let [old, change, ratio] = inputs();
        map_into(builder, IN_PLACE, old - change * (ratio * rate), &[weight, &step, &trust], weight)
    }

    /// The weight's norm over the step's, or 1 if either is 0 (You and others, 2020).
    fn trust_ratio(&self, builder: &mut ProgramBuilder, step: &Tensor) -> Result<Tensor> {
        let dtype = step.dtype();
        let mut squares = |x: &Tensor| {
            let axes: Vec<_> = (0..x.rank()).collect();
            reduce(builder, x, &axes, Combine::SumOfSquares, dtype)?.reshape(&[])
        };
        let of_weight = squares(self.whole)?;
        let mut of_step = squares(step)?;
        if self.rule.is_sharded {
            let mapping = Mapping::on_tile(&[], of_step.element(0).tile);
            of_step = builder.arranged("get the step's norm ready to sum", &of_step, &mapping)?;
            sum_over_shards(builder, std::slice::from_ref(&of_step))?;
        }
        let [weight, step] = inputs();
        let ratio = weight.then(Unary::Sqrt) / step.then(Unary::Sqrt);
        let trust = weight.select(step.select(ratio, 1.0), 1.0);
        map(
            builder,
            "divide the weight's norm by the step's",
            trust,
            &[&of_weight, &of_step],
            dtype,
        )
    }
}
