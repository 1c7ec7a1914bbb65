//! How a backward loop gets the values that its forward loop had on each trip.

use std::collections::BTreeSet;

use super::pass::{Pass, Reversal};
use crate::error::Result;
use crate::graph::draft::NewRow;
use crate::graph::node::{Label, NodeId, Period};
use crate::ops::{LoopEnd, LoopStart, Slicing, ValueId};
use crate::tiles::{Phase, Purpose};

impl Pass {
    /// A tensor as the nodes that are being added can read it. One that a forward loop makes anew on each
    /// trip is stacked there and sliced by the backward loop, or else is computed again from those that are.
    pub(super) fn restored(&mut self, id: ValueId) -> Result<ValueId> {
        let varies_with = self.draft.tensor(id).varies_with;
        let depth = self.loops.iter().position(|open| Some(open.forward_start) == varies_with);
        let Some(depth) = depth else { return Ok(id) };
        for maker in self.makers_to_repeat(depth, id) {
            self.repeat(depth, maker)?;
        }
        match self.loops[depth].restored.get(&id) {
            Some(&known) => Ok(known),
            None => self.stacked(depth, id),
        }
    }

    fn stacked(&mut self, depth: usize, id: ValueId) -> Result<ValueId> {
        let Reversal { forward_end, backward_start, .. } = self.loops[depth];
        let stack =
            self.draft.extend(forward_end, id, |end: &mut LoopEnd| end.reversed.push(false))?;
        let stack = self.restored(stack)?;
        let slicing = Slicing { is_reversed: true, is_stash: true };
        let slice = self
            .draft
            .extend(backward_start, stack, |start: &mut LoopStart| start.sequences.push(slicing))?;
        self.loops[depth].restored.insert(id, slice);
        Ok(slice)
    }

    /// With `--recompute`, the nodes of a loop's own body that lead to a tensor, in their order.
    fn makers_to_repeat(&self, depth: usize, id: ValueId) -> BTreeSet<NodeId> {
        let Reversal { forward_start, open_bodies, ref restored, .. } = self.loops[depth];
        let mut makers = BTreeSet::new();
        // What is computed inside a deeper body is not there for the rest of this one.
        if !self.recomputes || self.draft.mark().open_bodies != open_bodies {
            return makers;
        }
        let mut worklist = vec![id];
        while let Some(id) = worklist.pop() {
            let Some(maker) = self.draft.maker_id(id) else { continue };
            let node = self.draft.node(maker);
            let is_wanted = self.draft.tensor(id).varies_with == Some(forward_start)
                && !self.draft.tensor(id).is_checkpoint
                && !restored.contains_key(&id);
            if is_wanted
                && node.within == Some(forward_start)
                && node.op.can_be_repeated()
                && makers.insert(maker)
            {
                worklist.extend(node.inputs());
            }
        }
        makers
    }

    /// Adds a copy of a forward node to the backward body.
    fn repeat(&mut self, depth: usize, maker: NodeId) -> Result<()> {
        let original = self.draft.node(maker).clone();
        let mut op = original.op.clone();
        for input in &mut op.inputs {
            input.id = self.restored(input.id)?;
        }
        let slot = original.slot.during(Period::Backward);
        let row = self.repeated_rows.entry(original.row.id).or_insert_with(|| {
            let row = NewRow {
                name: format!("{}/again", original.row.name),
                op_type: &original.row.op_type,
                phase: Phase::Backward,
                purpose: Purpose::Recompute(original.row.id),
                module: &original.row.module,
            };
            self.draft.label(row, slot).row
        });
        let copies = self.draft.add_node(&Label::new(row.clone(), slot), op);
        for (&old, new) in original.outputs.iter().zip(copies) {
            self.loops[depth].restored.insert(old, new.id);
        }
        Ok(())
    }
}
