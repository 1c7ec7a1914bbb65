//! The two operators at the ends of a loop's body.

use super::trips::{Driver, end_trip};
use crate::error::{Result, ensure, invalid};
use crate::ops::constants::filled;
use crate::ops::mechanisms::counted_loop::start_counter;
use crate::ops::mechanisms::slots::{self, Slot};
use crate::ops::operator::{Boundary, Domain, Net, Op, Operator, Request, Role};
use crate::ops::plan::{Plan, Variant};
use crate::ops::value::Value;
use crate::program::{ProgramBuilder, Site};
use crate::tensor::{DType, Grain, Mapping, Tensor, TensorType};

/// Reads the first value of each state, and then the sequences. Gives the trip's number, each state,
/// and a slice of each sequence.
#[derive(Clone, Debug, Hash)]
pub(crate) struct LoopStart {
    pub(crate) trips: usize,
    pub(crate) states: usize,
    pub(crate) sequences: Vec<Slicing>,
}

#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Slicing {
    pub(crate) is_reversed: bool,
    /// Whether another loop stacked it, so that it can be sliced where it lies.
    pub(crate) is_stash: bool,
}

/// Reads the trip's number, each state, each state's next value, and the values to stack. Gives the
/// number of trips, the last states and the stacks.
#[derive(Clone, Debug, Hash)]
pub(crate) struct LoopEnd {
    pub(crate) trips: usize,
    pub(crate) states: usize,
    /// For each stack, whether it is filled from its end.
    pub(crate) reversed: Vec<bool>,
    pub(crate) driver: Driver,
}

/// What a loop's body is given.
pub(super) struct Trip {
    pub(super) number: Value,
    pub(super) states: Vec<Value>,
    pub(super) slices: Vec<Value>,
}

/// What a body gives, with each value to stack; or what the whole loop does, with each stack.
pub(super) struct Carried {
    pub(super) states: Vec<Value>,
    pub(super) stacked: Vec<Value>,
}

/// Adds a loop over the first axis of `sequences`, each of which says whether it is read from its end.
/// `is_reversed` says the same of each stack.
pub(super) fn looped<N: Net>(
    net: &mut N,
    driver: Driver,
    trips: usize,
    states: &[Value],
    sequences: &[(Value, bool)],
    is_reversed: impl Fn(usize) -> bool,
    body: impl FnOnce(&mut N, Trip) -> Result<Carried>,
) -> Result<Carried> {
    let slicing =
        sequences.iter().map(|&(_, is_reversed)| Slicing { is_reversed, is_stash: false });
    let start = LoopStart { trips, states: states.len(), sequences: slicing.collect() };
    let start = Op::new(
        start,
        &states.iter().chain(sequences.iter().map(|(sequence, _)| sequence)).collect::<Vec<_>>(),
    )?;
    // With no trips, the body is read only for its types.
    let given = match trips {
        0 => start.outputs.iter().map(|kind| filled(net, kind, 0.0)).collect::<Result<_>>()?,
        _ => net.add(start)?,
    };
    let (own, slices) = given.split_at(1 + states.len());
    let next = body(
        net,
        Trip { number: own[0].clone(), states: own[1..].to_vec(), slices: slices.to_vec() },
    )?;
    let end = LoopEnd {
        trips,
        states: states.len(),
        reversed: (0..next.stacked.len()).map(is_reversed).collect(),
        driver,
    };
    let end =
        Op::new(end, &own.iter().chain(&next.states).chain(&next.stacked).collect::<Vec<_>>())?;
    if trips == 0 {
        let empty = end.outputs[own.len()..].iter().map(|kind| filled(net, kind, 0.0));
        return Ok(Carried { states: states.to_vec(), stacked: empty.collect::<Result<_>>()? });
    }
    let mut last = net.add(end)?;
    Ok(Carried { stacked: last.split_off(own.len()), states: last.split_off(1) })
}

/// As many tiles as whole vectors allow, so that tensors of one shape lie alike and a stack is spread.
fn spread_finely(builder: &ProgramBuilder, kind: &TensorType) -> Mapping {
    let size = Grain::of(kind.dtype).size;
    let least = builder.target().fragment_bytes as usize / kind.dtype.tile_bytes();
    Mapping::spread(&kind.shape, Grain { size, least }, builder.tiles(), 0)
}

/// The layout of a sequence's slices, if they are laid out across its first axis and so lie alike.
fn mapping_of_slices(builder: &ProgramBuilder, sequence: &Tensor) -> Option<Mapping> {
    let (&count, shape) = sequence.shape().split_first()?;
    let slice = |index: usize| {
        let slice = sequence.stepped(0, index, 1, 1).ok()?.reshape(shape).ok()?;
        builder.mapping_in_place(&slice)
    };
    let first = slice(0)?;
    let whole = builder.mapping_in_place(sequence)?;
    let tiles = first.footprint().tiles();
    let lie_alike =
        tiles == whole.footprint().tiles() && tiles == slice(count - 1)?.footprint().tiles();
    (lie_alike && tiles.len() > 1).then_some(first)
}

impl Operator for LoopStart {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        let (states, sequences) = inputs.split_at(self.states);
        let slice = |sequence: &Value| match sequence.shape() {
            [count, shape @ ..] if *count == self.trips => {
                Ok(TensorType::new(sequence.dtype(), shape))
            }
            _ => Err(invalid!("{} is not a sequence of {} slices", sequence.kind, self.trips)),
        };
        let own = [TensorType::new(DType::U32, [])]
            .into_iter()
            .chain(states.iter().map(|state| state.kind.clone()));
        own.map(Ok).chain(sequences.iter().map(slice)).collect()
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let mut outputs: Vec<_> = at.outputs.iter().cloned().map(Tensor::empty).collect();
        let mut copies = Vec::new();
        let mut slots = Vec::new();
        let mut sliced = Vec::new();
        for (slot, input) in
            (1..).zip(at.inputs).filter(|&(slot, input)| at.wanted[slot] && input.len() > 0)
        {
            let kind = &at.outputs[slot];
            let sequence = (slot - 1).checked_sub(self.states);
            let given = || match sequence {
                Some(_) => mapping_of_slices(builder, input),
                None => builder.mapping_in_place(input),
            };
            let mapping = at.created[slot].clone().or_else(given);
            let mapping = mapping.unwrap_or_else(|| spread_finely(builder, kind));
            let Some(nth) = sequence else {
                outputs[slot] = builder.allocate("a state", kind.dtype, &mapping);
                copies.push((input, outputs[slot].clone()));
                continue;
            };
            let stack = match builder.as_stack(input) {
                Some(stack) if at.created[slot].is_none() => stack,
                _ => {
                    let stack = builder.stack("a sequence", kind.dtype, &mapping, self.trips)?;
                    copies.push((input, stack.whole.clone()));
                    stack
                }
            };
            slots.push(Slot { stack, is_reversed: self.sequences[nth].is_reversed });
            sliced.push(slot);
        }
        let pairs: Vec<_> = copies.iter().map(|(from, to)| (*from, to)).collect();
        builder.copy_all("lay out the states and sequences of the loop", &pairs)?;
        outputs[0] = start_counter(builder)?;
        builder.open_body();
        for (slot, slice) in sliced.into_iter().zip(slots::read(builder, &slots, &outputs[0])?) {
            outputs[slot] = slice;
        }
        Ok(outputs)
    }

    fn domain(&self, input: usize) -> Domain {
        if input < self.states { Domain::Any } else { Domain::OfOutput }
    }

    fn role(&self, _: &Op, input: usize) -> Role {
        if input < self.states { Role::Carries { slot: 1 + input } } else { Role::DeadEnd }
    }

    fn creates_output(&self, slot: usize) -> bool {
        slot > 0
            && (slot - 1).checked_sub(self.states).is_none_or(|nth| !self.sequences[nth].is_stash)
    }

    fn fixes_layout(&self, slot: usize) -> bool {
        slot == 0
    }

    fn boundary(&self) -> Option<Boundary> {
        Some(Boundary::LoopStart)
    }
}

impl Operator for LoopEnd {
    fn outputs(&self, inputs: &[Value]) -> Result<Vec<TensorType>> {
        let (own, given) = inputs.split_at(1 + self.states);
        ensure!(given.len() == self.states + self.reversed.len(), "its body gives too few outputs");
        for (state, next) in own[1..].iter().zip(given) {
            ensure!(
                state.kind == next.kind,
                "a state changes from {} to {} in one trip",
                state.kind,
                next.kind
            );
        }
        let stack =
            |value: &Value| TensorType::new(value.dtype(), [&[self.trips], value.shape()].concat());
        Ok(own
            .iter()
            .map(|state| state.kind.clone())
            .chain(given[self.states..].iter().map(stack))
            .collect())
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let (own, given) = at.inputs.split_at(1 + self.states);
        let (next, stacked) = given.split_at(self.states);
        let mut outputs = own.to_vec();
        let mut slots = Vec::new();
        let mut values = Vec::new();
        for (value, &is_reversed) in stacked.iter().zip(&self.reversed) {
            if !at.wanted[outputs.len()] || value.len() == 0 {
                outputs.push(Tensor::empty(at.outputs[outputs.len()].clone()));
                continue;
            }
            let stack = builder.stack(
                "a stack",
                value.dtype(),
                &builder.clone_mapping(value),
                self.trips,
            )?;
            outputs.push(stack.whole.clone());
            slots.push(Slot { stack, is_reversed });
            values.push(value.clone());
        }
        slots::write(builder, &slots, &values, &own[0])?;
        let is_in_place = at.plan.variant == Some(Variant::InPlace);
        let driver = if is_in_place { Driver::Repeat } else { self.driver };
        end_trip(builder, driver, self.trips, &own[0], &own[1..], next)?;
        builder.close_loop(self.trips as u64)?;
        Ok(outputs)
    }

    fn plans(&self, op: &Op, _: Site<'_>, _: Option<usize>) -> Result<Vec<Plan>> {
        let mut plans = vec![Plan::default()];
        if self.has_variant(op, Variant::InPlace) {
            plans.push(Plan { variant: Some(Variant::InPlace), ..Plan::default() });
        }
        Ok(plans)
    }

    fn has_variant(&self, _: &Op, variant: Variant) -> bool {
        variant == Variant::InPlace && self.driver == Driver::Popart
    }

    fn overwrites(&self, _: &Op, slot: usize) -> Option<usize> {
        (slot <= self.states).then_some(slot)
    }

    fn boundary(&self) -> Option<Boundary> {
        Some(Boundary::LoopEnd)
    }
}
