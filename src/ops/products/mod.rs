//! MatMul, Gemm and Conv, which share the contraction's planner. So do their gradients, and unlike
//! PopART's, those create their inputs too.

mod conv;
mod matmul;

pub(super) use conv::conv;
pub(super) use matmul::{gemm, matmul};

use super::elementwise::mapped;
use super::expand::unbroadcast;
use super::mechanisms::arrangement::Arrangement;
use super::mechanisms::contraction::{Contraction, Plan};
use super::mechanisms::expr::{Expr, inputs};
use super::mechanisms::map::map;
use super::op::{Op, Value, Wish};
use crate::error::Result;
use crate::tensor::{DType, Mapping, Tensor, TensorType};

/// How one of an op's tensors is seen as one of the contraction's.
#[derive(Clone)]
struct Side {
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
    /// Its own inverse.
    fn turn(&self, x: Tensor) -> Result<Tensor> {
        let mut order: Vec<usize> = (0..x.rank()).collect();
        order.swap(0, if self.is_transposed { x.rank() - 1 } else { 0 });
        (1..x.rank() - 2)
            .filter(|_| self.is_flipped)
            .try_fold(x.permute(&order)?, |x, axis| x.reverse(axis))
    }
}

/// `scale · left·right + bias_scale · bias`.
#[derive(Clone)]
struct Product {
    problem: Contraction,
    /// Of the left operand, the right operand and the result.
    sides: [Side; 3],
    scale: f64,
}

impl Product {
    /// The op without a gradient. A bias is broadcast to the output.
    fn forward(
        &self,
        operands: [&Value; 2],
        bias: Option<&(Value, f64)>,
        output: TensorType,
    ) -> Op {
        let all: Vec<&Value> = operands.into_iter().chain(bias.map(|bias| &bias.0)).collect();
        let (Self { problem, sides, scale }, shape, bias_scale) =
            (self.clone(), output.shape.clone(), bias.map(|bias| bias.1));
        let mut op = Op::simple(&all, output, move |builder, given| {
            let operand =
                |index: usize| sides[index].turn(sides[index].arrangement.apply(&given[index])?);
            let product = problem.lower(builder, &operand(0)?, &operand(1)?)?;
            let (product, [a, b]) =
                (sides[2].arrangement.undo(&product)?.reshape(&shape)?, inputs());
            match bias_scale {
                Some(beta) => map(
                    builder,
                    "add the bias",
                    scaled(a, scale) + scaled(b, beta),
                    &[&product, &given[2]],
                    problem.dtype,
                ),
                None if scale != 1.0 => {
                    map(builder, "scale the product", a * scale, &[&product], problem.dtype)
                }
                None => Ok(product),
            }
        });
        let mappings: [fn(&Plan, &[usize]) -> Mapping; 2] =
            [Plan::left_mapping, Plan::right_mapping];
        for (index, mapping) in
            mappings.into_iter().enumerate().filter(|_| !self.problem.is_empty())
        {
            let (problem, side) = (self.problem.clone(), self.sides[index].clone());
            op = op.creates(index, 0, move |builder| {
                let mut shape = side.arrangement.merged.clone();
                shape.swap(
                    0,
                    if side.is_transposed { side.arrangement.merged.len() - 1 } else { 0 },
                );
                let planned =
                    side.turn(mapping(&*problem.plan(builder)?, &shape).preview(DType::U8))?;
                Ok(Wish {
                    mapping: side.arrangement.undo(&planned)?.mapping()?,
                    name: "the planner's grid".to_owned(),
                })
            });
        }
        op
    }

    fn into_op(
        self,
        left: Value,
        right: Value,
        bias: Option<(Value, f64)>,
        output: TensorType,
    ) -> Op {
        self.forward([&left, &right], bias.as_ref(), output).gradient(move |backward, index| {
            let (dy, [of_left, of_right, of_result], scale) =
                (backward.dy(), self.sides.clone(), self.scale);
            let op = match (index, &bias) {
                (0, _) => {
                    let sides = [
                        of_result,
                        Side { is_transposed: true, is_flipped: true, ..of_right },
                        of_left,
                    ];
                    Self { problem: self.problem.to_left(), sides, scale }.forward(
                        [&dy, &right],
                        None,
                        left.kind.clone(),
                    )
                }
                (2, Some((bias, beta))) => {
                    let sum = unbroadcast(dy, bias, backward);
                    if *beta == 1.0 {
                        return Ok(sum);
                    }
                    mapped(&[&sum], sum.kind.clone(), Expr::Input(0) * *beta)
                }
                _ => {
                    let sides = [Side { is_transposed: true, ..of_left }, of_result, of_right];
                    Self { problem: self.problem.to_right(), sides, scale }.forward(
                        [&left, &dy],
                        None,
                        right.kind.clone(),
                    )
                }
            };
            Ok(backward.emit(op))
        })
    }
}

fn scaled(term: Expr, scale: f64) -> Expr {
    if scale == 1.0 { term } else { term * scale }
}
