//! What a loop does between one trip and the next.

use std::sync::Arc;

use crate::error::Result;
use crate::ops::mechanisms::counted_loop::count;
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::{DType, Grain, Mapping, Tensor};
use crate::tiles::{Estimate, Kernel};

/// Issues for PopLibs' one-worker fused expression of two operations on a scalar.
const FLAG_ISSUES: u64 = 15;
const CARRY: &str = "carry the states to the next trip";

/// What runs a loop's trips.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Driver {
    /// PopART's Loop, which runs Scan too. Every trip copies each state to a clone and back, whether it
    /// has changed or not, and tests a flag (`popx/op/loopx.cpp`).
    Popart,
    /// Poplar's Repeat, as in PopLibs' recurrent layers. It copies only the states that change.
    Repeat,
}

/// Gives each of the `states` its `next` value, and adds one to the `counter`.
pub(super) fn end_trip(
    builder: &mut ProgramBuilder,
    driver: Driver,
    trips: usize,
    counter: &Tensor,
    states: &[Tensor],
    next: &[Tensor],
) -> Result<()> {
    match driver {
        Driver::Popart => end_as_popart(builder, trips, counter, states, next),
        Driver::Repeat => {
            carry_changes(builder, states, next)?;
            count(builder, counter)
        }
    }
}

fn carry_changes(builder: &mut ProgramBuilder, states: &[Tensor], next: &[Tensor]) -> Result<()> {
    let mut changes = Vec::new();
    for (next, state) in next.iter().zip(states) {
        if next.vars() != state.vars() || next.structure() != state.structure() {
            changes.push((next, state));
        }
    }
    builder.copy_all(CARRY, &changes)
}

/// The trips are known, but PopART still works out whether any are left, and tells every tile.
fn end_as_popart(
    builder: &mut ProgramBuilder,
    trips: usize,
    counter: &Tensor,
    states: &[Tensor],
    next: &[Tensor],
) -> Result<()> {
    let is_last = is_last_trip(builder, counter, trips)?;
    let tiles = builder.tiles();
    let one_each = Mapping::spread(&[tiles.len()], Grain { size: 1, least: 1 }, tiles, 0);
    let flag = is_last.broadcast(one_each.shape())?;
    let flags = builder.allocate("the exit flag", DType::Bool, &one_each);
    let mut clones = Vec::new();
    for state in states {
        clones.push(if state.len() == 0 {
            state.clone()
        } else {
            builder.allocate("a state's clone", state.dtype(), &state.mapping()?)
        });
    }
    // The flag needs no exchange of its own (fitted).
    let saved: Vec<_> = next.iter().zip(&clones).chain([(&flag, &flags)]).collect();
    builder.copy_all("copy the body's results to their clones, and send the exit flag", &saved)?;
    let restored: Vec<_> = clones.iter().zip(states).collect();
    builder.copy_all(CARRY, &restored)?;
    count(builder, counter)
}

fn is_last_trip(builder: &mut ProgramBuilder, counter: &Tensor, trips: usize) -> Result<Tensor> {
    let mapping = counter.mapping()?;
    let flag = builder.allocate("the exit flag", DType::Bool, &mapping);
    let kernel = Kernel::new(
        Arc::new(trips as i64),
        |_, _, target| Estimate::vertices(target, [FLAG_ISSUES]),
        |&trips, _, memory| {
            memory.output_bytes(0)[0] = u8::from(memory.load::<i64>(0)[0] + 1 == trips);
            Ok(())
        },
    );
    let tiles = mapping.footprint().tiles();
    builder.compute("update the exit flag", tiles, vec![Operand::own(counter)], &[&flag], kernel);
    Ok(flag)
}
