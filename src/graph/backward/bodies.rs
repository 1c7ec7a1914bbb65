//! The gradient of a loop is a loop over the same trips, from the last. That of a branch is a branch on
//! the same condition.

use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;

use super::pass::{Pass, Reversal};
use crate::error::Result;
use crate::graph::node::{Branch, Item, Loop, NodeId};
use crate::ops::{
    BranchEnd, BranchMiddle, BranchStart, LoopEnd, LoopStart, Net, Op, Operator, Slicing, Value,
    ValueId, filled, sum_of,
};

impl Pass {
    /// From the last of the items to the first.
    pub(super) fn differentiate_all(&mut self, items: &[Item]) -> Result<()> {
        for item in items.iter().rev() {
            let is_reached =
                self.draft.node(item.last()).outputs.iter().any(|&id| self.is_reached(id));
            match item {
                &Item::Node(node) => self.differentiate(node)?,
                Item::Loop(looped) if is_reached => self.reverse_loop(looped)?,
                Item::Branch(branch) if is_reached => self.reverse_branch(branch)?,
                Item::Loop(_) | Item::Branch(_) => {}
            }
        }
        Ok(())
    }

    fn is_reached(&self, id: ValueId) -> bool {
        // What the backward pass itself has added to a loop has no gradient.
        self.parts.contains_key(&id) && self.varies.get(id.0).is_some_and(|&varies| varies)
    }

    /// The slots, from `first` on, of a node's outputs that a gradient reaches.
    fn reached_slots(&self, node: NodeId, first: usize) -> Vec<usize> {
        let outputs = &self.draft.node(node).outputs;
        (first..outputs.len()).filter(|&slot| self.is_reached(outputs[slot])).collect()
    }

    /// The whole gradient of a tensor. Any zeros are charged to the gradient of `node`.
    fn total_or_zeros(&mut self, id: ValueId, node: NodeId) -> Result<Value> {
        let total = self.total(id)?;
        let kind = self.draft.tensor(id).kind.clone();
        self.begin(node);
        total.map_or_else(|| filled(self, &kind, 0.0), Ok)
    }

    /// The whole gradients of some of a node's outputs.
    fn totals_of_outputs(&mut self, node: NodeId, slots: &[usize]) -> Result<Vec<Value>> {
        slots
            .iter()
            .map(|&slot| self.total_or_zeros(self.draft.node(node).outputs[slot], node))
            .collect()
    }

    /// The varying tensors that the nodes after the first of these read from before that one.
    fn captured(&self, nodes: RangeInclusive<NodeId>) -> Vec<ValueId> {
        let (&start, &end) = (nodes.start(), nodes.end());
        let is_outside = |&id: &ValueId| self.draft.maker_id(id).is_none_or(|maker| maker < start);
        let inputs = (start.0 + 1..=end.0).flat_map(|node| self.draft.node(NodeId(node)).inputs());
        let captured: BTreeSet<_> =
            inputs.filter(is_outside).filter(|id| self.varies[id.0]).collect();
        captured.into_iter().collect()
    }

    /// Takes away the parts of these tensors' gradients that have been found so far.
    fn set_aside(&mut self, ids: &[ValueId]) -> Vec<(ValueId, Vec<Value>)> {
        ids.iter().filter_map(|id| self.parts.remove_entry(id)).collect()
    }

    fn add_boundary(&mut self, operator: impl Operator, inputs: &[&[Value]]) -> Result<Vec<Value>> {
        self.add(Op::new(operator, &inputs.iter().copied().flatten().collect::<Vec<_>>())?)
    }

    /// Its states are the gradients of the forward states, and a running sum for each captured tensor.
    fn reverse_loop(&mut self, looped: &Loop) -> Result<()> {
        let start = self.draft.node(looped.start).clone();
        let end = self.draft.node(looped.end).clone();
        let forward = start.op.as_a::<LoopStart>().expect("it starts a loop");
        let stacking = end.op.as_a::<LoopEnd>().expect("it ends a loop");
        let trips = forward.trips;
        // The trip's number comes first, then the states, and then the slices or the stacks.
        let after_states = 1 + forward.states;
        let captured = self.captured(looped.start..=looped.end);
        let states: Vec<_> =
            (1..after_states).filter(|&slot| self.varies[start.outputs[slot].0]).collect();
        let stacks = self.reached_slots(looped.end, after_states);

        let mut first = self.totals_of_outputs(looped.end, &states)?;
        let sequences = self.totals_of_outputs(looped.end, &stacks)?;
        let later_parts = self.set_aside(&captured);
        for &id in &captured {
            first.push(self.total_or_zeros(id, looped.end)?);
        }
        let slicing = |slot: &usize| Slicing {
            is_reversed: !stacking.reversed[slot - after_states],
            is_stash: false,
        };
        let backward = LoopStart {
            trips,
            states: first.len(),
            sequences: stacks.iter().map(slicing).collect(),
        };
        let mut own = self.add_boundary(backward, &[&first, &sequences])?;
        self.loops.push(Reversal {
            forward_start: looped.start,
            forward_end: looped.end,
            backward_start: NodeId(self.draft.node_count() - 1),
            open_bodies: self.draft.mark().open_bodies,
            restored: HashMap::new(),
        });
        let slices = own.split_off(1 + first.len());
        for (&slot, gradient) in states.iter().zip(&own[1..]).chain(stacks.iter().zip(&slices)) {
            self.add_part(end.op.inputs[forward.states + slot].id, gradient.clone())?;
        }

        self.differentiate_all(&looped.body)?;

        let sliced = self.reached_slots(looped.start, after_states);
        let mut next = self.totals_of_outputs(looped.start, &states)?;
        let stacked = self.totals_of_outputs(looped.start, &sliced)?;
        self.begin(looped.start);
        for (id, sum) in captured.iter().zip(&own[1 + states.len()..]) {
            let parts = [vec![sum.clone()], self.parts.remove(id).unwrap_or_default()].concat();
            next.push(if parts.len() > 1 { sum_of(self, &parts)? } else { sum.clone() });
        }
        let reversed =
            sliced.iter().map(|slot| !forward.sequences[slot - after_states].is_reversed).collect();
        let backward = LoopEnd { trips, states: next.len(), reversed, driver: stacking.driver };
        let last = self.add_boundary(backward, &[&own, &next, &stacked])?;
        self.loops.pop();

        self.parts.extend(later_parts);
        let input = |slot: &usize| start.op.inputs[slot - 1].id;
        let sources = states.iter().map(input).chain(captured).chain(sliced.iter().map(input));
        for (id, gradient) in sources.zip(&last[1..]) {
            self.add_part(id, gradient.clone())?;
        }
        Ok(())
    }

    /// Each side reads what the same side of the forward branch made, and gives a gradient for every
    /// tensor that either side captures.
    fn reverse_branch(&mut self, branch: &Branch) -> Result<()> {
        let forward = &self.draft.node(branch.start).op;
        let start = forward.as_a::<BranchStart>().expect("it starts a branch").clone();
        let condition = forward.inputs.clone();
        let first_results: Vec<_> = self.draft.node(branch.middle).inputs().collect();
        let second_results: Vec<_> =
            self.draft.node(branch.end).inputs().skip(first_results.len() - 1).collect();
        let captured = self.captured(branch.start..=branch.end);
        let slots = self.reached_slots(branch.end, 1);
        let incoming = self.totals_of_outputs(branch.end, &slots)?;
        let later_parts = self.set_aside(&captured);
        let reverse_side = |pass: &mut Self, side: &[Item], results: &[ValueId]| {
            for (&slot, gradient) in slots.iter().zip(&incoming) {
                pass.add_part(results[slot], gradient.clone())?;
            }
            pass.differentiate_all(side)?;
            let totals: Result<Vec<_>> =
                captured.iter().map(|&id| pass.total_or_zeros(id, branch.start)).collect();
            pass.set_aside(&captured);
            pass.begin(branch.start);
            totals
        };

        let token = self.add_boundary(start, &[&condition])?;
        let if_true = reverse_side(self, &branch.if_true, &first_results)?;
        let results = self.add_boundary(BranchMiddle, &[&token, &if_true])?;
        let if_false = reverse_side(self, &branch.if_false, &second_results)?;
        let results = self.add_boundary(BranchEnd, &[&results, &if_false])?;

        self.parts.extend(later_parts);
        for (&id, gradient) in captured.iter().zip(&results[1..]) {
            self.add_part(id, gradient.clone())?;
        }
        Ok(())
    }
}
