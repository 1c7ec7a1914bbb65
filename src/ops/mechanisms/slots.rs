//! Reading and writing the slice of a stack that a counter names: PopLibs' dynamic slice and update
//! on sliceable tensors, for which only the counter travels.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::counted_loop::slice_estimate;
use crate::error::Result;
use crate::program::{Operand, ProgramBuilder, Stack};
use crate::tensor::{DType, Mapping, Tensor, TileId};
use crate::tiles::{Estimate, Kernel, Target, TileMemory};

/// The slice of a stack that a counter names. It wraps after the last.
#[derive(Clone)]
pub(crate) struct Slot {
    pub(crate) stack: Stack,
    /// Whether 0 names the last.
    pub(crate) is_reversed: bool,
}

/// Reads all the slots in one step. No stack may be empty.
pub(crate) fn read(
    builder: &mut ProgramBuilder,
    slots: &[Slot],
    counter: &Tensor,
) -> Result<Vec<Tensor>> {
    let slice =
        |Slot { stack, .. }: &Slot| builder.allocate("a slice", stack.whole.dtype(), &stack.slice);
    let slices: Vec<_> = slots.iter().map(slice).collect();
    let stacks = slots.iter().map(|slot| Operand::own(&slot.stack.whole)).collect();
    step(builder, slots, counter, stacks, &slices.iter().collect::<Vec<_>>(), false)?;
    Ok(slices)
}

/// Writes a value to each slot in one step. No stack may be empty.
pub(crate) fn write(
    builder: &mut ProgramBuilder,
    slots: &[Slot],
    values: &[Tensor],
    counter: &Tensor,
) -> Result<()> {
    let values =
        slots.iter().zip(values).map(|(slot, value)| Operand::like(value, &slot.stack.slice));
    let stacks: Vec<_> = slots.iter().map(|slot| &slot.stack.whole).collect();
    step(builder, slots, counter, values.collect(), &stacks, true)
}

fn step(
    builder: &mut ProgramBuilder,
    slots: &[Slot],
    counter: &Tensor,
    mut operands: Vec<Operand>,
    outputs: &[&Tensor],
    is_writing: bool,
) -> Result<()> {
    let tiles = slots.iter().flat_map(|slot| slot.stack.slice.footprint().tiles()).copied();
    let tiles: Vec<_> = tiles.collect::<BTreeSet<_>>().into_iter().collect();
    if tiles.is_empty() {
        return Ok(());
    }
    let one_each = Mapping::runs(&[tiles.len()], tiles.iter().map(|&tile| (1, tile)));
    operands.push(Operand::broadcast(&counter.broadcast(one_each.shape())?, &one_each));
    let kernel = Arc::new(SlotKernel { slots: slots.to_vec(), tiles: tiles.clone(), is_writing });
    let cause =
        if is_writing { "put each slice in its slot" } else { "take each slice from its slot" };
    builder.compute(
        cause,
        &tiles,
        operands,
        outputs,
        Kernel::by_size(kernel, SlotKernel::bytes, SlotKernel::estimate, SlotKernel::run),
    );
    Ok(())
}

struct SlotKernel {
    slots: Vec<Slot>,
    tiles: Vec<TileId>,
    is_writing: bool,
}

impl SlotKernel {
    fn bytes(&self, site: usize) -> usize {
        let of = |Slot { stack, .. }: &Slot| {
            stack.slice.footprint().addresses(self.tiles[site]).len()
                * stack.whole.dtype().tile_bytes()
        };
        self.slots.iter().map(of).sum()
    }

    fn estimate(&self, bytes: usize, target: &Target) -> Estimate {
        slice_estimate(target, bytes.div_ceil(DType::F32.tile_bytes()), DType::F32)
    }

    fn run(&self, site: usize, memory: &mut TileMemory<'_>) -> Result<()> {
        let counter = memory.load::<i64>(self.slots.len())[0] as usize;
        for (nth, Slot { stack, is_reversed }) in self.slots.iter().enumerate() {
            let Ok(at) = stack.slice.footprint().tiles().binary_search(&self.tiles[site]) else {
                continue;
            };
            let count = stack.whole.shape()[0];
            let size = stack.whole.dtype().host_bytes();
            let slot = if *is_reversed { count - 1 - counter % count } else { counter % count };
            let source = memory.input_bytes(nth);
            let mut in_slice = 0;
            for len in stack.blocks[at].iter().map(|len| len * size) {
                let in_stack = in_slice * count + slot * len;
                let (from, to) =
                    if self.is_writing { (in_slice, in_stack) } else { (in_stack, in_slice) };
                memory.output_bytes(nth)[to..][..len].copy_from_slice(&source[from..][..len]);
                in_slice += len;
            }
        }
        Ok(())
    }
}
