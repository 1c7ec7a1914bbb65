//! The operators that draw. As in PopART, the seed is a tensor that each tile is sent. It is state, so
//! that every micro-batch and every trip of a loop draws anew.

use super::generator::{Bits, draw, draw_issues};
use crate::error::Result;
use crate::ops::constants::filled;
use crate::ops::deployment::Count;
use crate::ops::mechanisms::expr::{Binary, rate_column};
use crate::ops::mechanisms::map::result_mapping;
use crate::ops::operator::{Backward, Domain, Known, Net, Op, Operator, Real, Request, apply};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{DType, Mapping, Tensor, TensorType};
use crate::tiles::TileMemory;

/// State that is `seed` for the first draw, and goes up by one for each draw after it.
fn seed_tensor(net: &mut dyn Net, seed: u32) -> Result<Value> {
    let state = net.constant(TensorType::new(DType::U32, []), Known::Seed(seed.wrapping_sub(1)));
    apply(net, Count, &[&state])
}

#[derive(Clone, Copy, Debug, Hash)]
pub(super) enum Distribution {
    /// From `low` to below `high`.
    Uniform {
        low: Real,
        high: Real,
    },
    Normal {
        mean: Real,
        scale: Real,
    },
}

impl Distribution {
    fn write(self, bits: &[Bits], memory: &mut TileMemory<'_>) {
        match self {
            Self::Uniform { low: Real(low), high: Real(high) } => {
                let between = |bits: &Bits| low + (high - low) * bits.fraction();
                memory.store(0, &bits.iter().map(between).collect::<Vec<_>>());
                // Rounding to the element type can reach the open end.
                memory.update(0, |stored: &mut [f64]| {
                    for draw in stored {
                        if *draw >= high {
                            *draw = low;
                        }
                    }
                });
            }
            Self::Normal { mean: Real(mean), scale: Real(scale) } => {
                memory.store(
                    0,
                    &bits.iter().map(|bits| mean + scale * bits.normal()).collect::<Vec<_>>(),
                );
            }
        }
    }
}

pub(super) fn drawn(
    net: &mut dyn Net,
    seed: u32,
    kind: TensorType,
    distribution: Distribution,
) -> Result<Value> {
    let seed = seed_tensor(net, seed)?;
    apply(net, Draw { kind, distribution }, &[&seed])
}

#[derive(Clone, Debug, Hash)]
struct Draw {
    kind: TensorType,
    distribution: Distribution,
}

impl Operator for Draw {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![self.kind.clone()])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let dtype = self.kind.dtype;
        let distribution = self.distribution;
        let mapping =
            at.created[0].clone().unwrap_or_else(|| Mapping::linear(&self.kind, builder.tiles()));
        let write =
            move |bits: &[Bits], memory: &mut TileMemory<'_>| distribution.write(bits, memory);
        Ok(vec![draw(builder, &[&at.inputs[0]], dtype, &mapping, draw_issues(dtype), write)?])
    }

    fn creates_output(&self, _: usize) -> bool {
        true
    }
}

/// Draws 1 with each probability in `chances`, and otherwise 0.
pub(super) fn successes(
    net: &mut dyn Net,
    seed: u32,
    chances: &Value,
    dtype: DType,
) -> Result<Value> {
    let seed = seed_tensor(net, seed)?;
    apply(net, Trial { dtype, is_complement: false }, &[&seed, chances])
}

/// Draws a mask that is laid out as `x` is. Each element is false with the probability `ratio`.
pub(crate) fn survivors(net: &mut dyn Net, seed: u32, ratio: &Value, x: &Value) -> Result<Value> {
    let seed = seed_tensor(net, seed)?;
    apply(net, Trial { dtype: DType::Bool, is_complement: true }, &[&seed, ratio, x])
}

/// Compares uniform draws with its second input. Its last gives the shape and the layout.
#[derive(Clone, Debug, Hash)]
struct Trial {
    dtype: DType,
    is_complement: bool,
}

impl Operator for Trial {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(self.dtype, inputs[inputs.len() - 1].shape())])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let &Self { dtype, is_complement } = self;
        let like = &at.inputs[at.inputs.len() - 1];
        let mapping = result_mapping(builder, &[like], like.shape(), like.dtype());
        let issues =
            draw_issues(like.dtype()) + Binary::Less.issues(false)[rate_column(like.dtype())];
        let write = move |bits: &[Bits], memory: &mut TileMemory<'_>| {
            let outcome = |(bits, &chance): (&Bits, &f64)| {
                i64::from((bits.fraction() < chance) != is_complement)
            };
            let chances = memory.load::<f64>(1);
            memory.store(0, &bits.iter().zip(chances.iter()).map(outcome).collect::<Vec<_>>());
        };
        Ok(vec![draw(builder, &[&at.inputs[0], &at.inputs[1]], dtype, &mapping, issues, write)?])
    }

    fn gradient(&self, op: &Op, input: usize, back: &mut dyn Backward) -> Result<Value> {
        filled(back, &op.inputs[input].kind, 0.0)
    }

    /// Generated inputs are whole numbers that are probabilities. A ratio of 1 would leave nothing to scale.
    fn domain(&self, input: usize) -> Domain {
        match input {
            1 => Domain::Below(if self.is_complement { 1 } else { 2 }),
            _ => Domain::Any,
        }
    }
}
