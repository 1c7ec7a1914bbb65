//! The operator of every product. Its gradients are products too, and unlike PopART's they create
//! their inputs.

use super::outer::{Along, Outer, planned_operand};
use crate::error::Result;
use crate::ops::broadcast::unbroadcast;
use crate::ops::map::mapped;
use crate::ops::mechanisms::arrangement::Arrangement;
use crate::ops::mechanisms::contraction::{Contraction, Rearranging};
use crate::ops::mechanisms::expr::{Expr, inputs};
use crate::ops::mechanisms::map::map;
use crate::ops::mechanisms::planner::Planner;
use crate::ops::operator::{Backward, Op, Operator, Real, Request, Role, Wish, apply};
use crate::ops::plan::{Plan, Variant, distinct_plans, plans_by_split};
use crate::ops::value::Value;
use crate::program::{ProgramBuilder, Site};
use crate::tensor::{DType, Tensor, TensorType};

/// How one of an op's tensors is seen as one of the contraction's.
#[derive(Clone, Debug, Hash)]
pub(super) struct Side {
    arrangement: Arrangement,
    /// With its first and last axes swapped.
    is_transposed: bool,
    /// With its taps reversed.
    is_flipped: bool,
}

impl From<Arrangement> for Side {
    fn from(arrangement: Arrangement) -> Self {
        Self { arrangement, is_transposed: false, is_flipped: false }
    }
}

impl Side {
    pub(super) fn apply(&self, x: &Tensor) -> Result<Tensor> {
        self.turn(self.arrangement.apply(x)?)
    }

    pub(super) fn undo(&self, x: Tensor) -> Result<Tensor> {
        self.arrangement.undo(&self.turn(x)?)
    }

    /// As the contraction sees it.
    pub(super) fn shape(&self) -> Vec<usize> {
        let mut shape = self.arrangement.merged.clone();
        shape.swap(0, if self.is_transposed { self.arrangement.merged.len() - 1 } else { 0 });
        shape
    }

    /// The wish for a tensor that the contraction would like to lie as `planned` does.
    pub(super) fn wish(&self, planned: Tensor) -> Result<Wish> {
        Ok(Wish { mapping: self.undo(planned)?.mapping()?, name: "the planner's grid".to_owned() })
    }

    /// Doing this twice gives the original.
    fn turn(&self, x: Tensor) -> Result<Tensor> {
        let mut order: Vec<usize> = (0..x.rank()).collect();
        order.swap(0, if self.is_transposed { x.rank() - 1 } else { 0 });
        let mut turned = x.permute(&order)?;
        if self.is_flipped {
            for axis in 1..x.rank() - 2 {
                turned = turned.reverse(axis)?;
            }
        }
        Ok(turned)
    }
}

/// `scale · left·right + bias_scale · bias`, where any bias is a third input and is broadcast.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Product {
    pub(super) problem: Contraction,
    /// Of the left operand, the right operand and the result.
    pub(super) sides: [Side; 3],
    pub(super) scale: Real,
    pub(super) bias_scale: Real,
    pub(super) shape: Vec<usize>,
    pub(super) rearranging: Rearranging,
    /// Which convolution it is, if its result is all that a file's node gives.
    pub(crate) convolution: Option<Convolution>,
    /// How its work is divided among the IPUs of its stage, if that has several.
    pub(super) outer: Option<Outer>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Convolution {
    Direct,
    Transposed,
}

impl Product {
    /// With no scales.
    pub(super) fn new(problem: Contraction, sides: [Arrangement; 3], shape: Vec<usize>) -> Self {
        Self {
            problem,
            sides: sides.map(Side::from),
            scale: Real(1.0),
            bias_scale: Real(1.0),
            shape,
            rearranging: Rearranging::MatrixProduct,
            convolution: None,
            outer: None,
        }
    }

    /// The same, accumulating f16 in f16 or not, whatever `--partials` says.
    pub(crate) fn with_half_partials(&self, has_half_partials: bool) -> Self {
        let mut product = self.clone();
        product.problem.has_half_partials = Some(has_half_partials);
        product
    }

    /// The same, divided along the first of `wishes` that suits so many IPUs.
    pub(crate) fn divided_among(&self, ipus: usize, wishes: [Along; 3]) -> Self {
        Self { outer: Outer::choose(&self.problem, ipus, wishes), ..self.clone() }
    }

    pub(crate) fn along(&self) -> Option<Along> {
        self.outer.map(|outer| outer.along)
    }

    /// Whether each result is one multiplication, and no sum.
    pub(crate) fn is_outer(&self) -> bool {
        self.problem.inner == 1 && self.problem.field.is_empty()
    }

    /// From the result's gradient and the right operand, to the gradient of a left operand of `shape`.
    pub(super) fn to_left(&self, shape: &[usize]) -> Self {
        let [left, right, result] = self.sides.clone();
        let sides = [
            result,
            Side { is_transposed: !right.is_transposed, is_flipped: !right.is_flipped, ..right },
            left,
        ];
        Self {
            problem: self.problem.to_left(),
            outer: self.outer.map(|outer| outer.with_swapped(Along::Columns, Along::Inner)),
            rearranging: Rearranging::DataGradient,
            sides,
            shape: shape.to_vec(),
            convolution: None,
            ..*self
        }
    }

    /// From the left operand and the result's gradient, to the gradient of a right operand of `shape`.
    pub(super) fn to_right(&self, shape: &[usize]) -> Self {
        let [left, right, result] = self.sides.clone();
        let sides = [Side { is_transposed: !left.is_transposed, ..left }, result, right];
        Self {
            problem: self.problem.to_right(),
            outer: self.outer.map(|outer| outer.with_swapped(Along::Rows, Along::Inner)),
            rearranging: Rearranging::WeightGradient,
            sides,
            shape: shape.to_vec(),
            convolution: None,
            ..*self
        }
    }
}

impl Operator for Product {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(self.problem.dtype, &*self.shape)])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let Self { problem, sides, scale, .. } = self;
        let [a, b] = inputs();
        let operand = |nth: usize| sides[nth].apply(&at.inputs[nth]);
        let seed = if at.plan.variant == Some(Variant::Seeded) { at.inputs.get(2) } else { None };
        let seed = seed.map(|bias| sides[2].apply(&bias.broadcast(&self.shape)?)).transpose()?;
        let operands = [&operand(0)?, &operand(1)?];
        let bias = if seed.is_none() { at.inputs.get(2) } else { None };
        // A sum that f16 cannot hold may come within its range once it is scaled or has its bias.
        let is_last = bias.is_none() && scale.0 == 1.0;
        let is_wide = !is_last && problem.dtype == DType::F16;
        let dtype = if is_wide { problem.partial_type(builder.target()) } else { problem.dtype };
        // A resident operand is kept as it arrives, and so is not rearranged on the way.
        let rearranging = if at.plan.is_resident { Rearranging::Neither } else { self.rearranging };
        let product = match (self.outer, at.plan.split.as_ref()) {
            (Some(outer), Some(split)) => {
                outer.lower(problem, builder, operands, split, rearranging, dtype)?
            }
            (_, split) => {
                problem.lower(builder, operands, seed.as_ref(), split, rearranging, dtype)?
            }
        };
        let product = sides[2].undo(product)?.reshape(&self.shape)?;
        Ok(vec![match bias {
            Some(bias) => {
                let sum = a.scaled(scale.0) + b.scaled(self.bias_scale.0);
                map(builder, "add the bias", sum, &[&product, bias], problem.dtype)?
            }
            None if scale.0 == 1.0 => product,
            None => map(builder, "scale the product", a * scale.0, &[&product], problem.dtype)?,
        }])
    }

    fn gradient(&self, op: &Op, input: usize, back: &mut dyn Backward) -> Result<Value> {
        let left = &op.inputs[0];
        let right = &op.inputs[1];
        let dy = back.dy();
        match input {
            0 => apply(back, self.to_left(left.shape()), &[&dy, right]),
            1 => apply(back, self.to_right(right.shape()), &[left, &dy]),
            _ => {
                let sum = unbroadcast(back, dy, &op.inputs[2])?;
                match Expr::Input(0).scaled(self.bias_scale.0) {
                    Expr::Input(_) => Ok(sum),
                    expr => mapped(back, expr, &[&sum], sum.dtype()),
                }
            }
        }
    }

    fn planner(&self, _: &Op) -> Option<Box<dyn Planner>> {
        Some(match self.outer {
            Some(outer) => Box::new(outer.planner(&self.problem)),
            None => Box::new(self.problem.clone()),
        })
    }

    fn plans(&self, op: &Op, site: Site<'_>, constant: Option<usize>) -> Result<Vec<Plan>> {
        let variant = Some(Variant::Seeded).filter(|&seeded| self.has_variant(op, seeded));
        let others =
            plans_by_split(op, site, constant)?.into_iter().map(|plan| Plan { variant, ..plan });
        Ok(distinct_plans([Plan::default()].into_iter().chain(others)))
    }

    fn has_variant(&self, op: &Op, variant: Variant) -> bool {
        let has_plain_bias = op.inputs.len() > 2 && self.scale.0 == 1.0 && self.bias_scale.0 == 1.0;
        variant == Variant::Seeded
            && has_plain_bias
            && self.outer.is_none()
            && op.planner().is_some()
    }

    fn role(&self, _: &Op, input: usize) -> Role {
        if input < 2 && !self.problem.is_empty() {
            Role::Creates { priority: 0 }
        } else {
            Role::DeadEnd
        }
    }

    fn wish(&self, _: &Op, input: usize, plan: &Plan, site: Site<'_>) -> Result<Wish> {
        let side = &self.sides[input];
        let split = plan.split.as_ref().expect("a creator is not empty");
        let operand = (input, &side.shape()[..]);
        side.wish(match self.outer {
            Some(outer) => outer.planned(&self.problem, operand, split, site)?,
            None => planned_operand(&self.problem, operand, split, site)?,
        })
    }
}
