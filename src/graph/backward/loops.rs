//! The gradient of a loop is a loop over the same trips, from the last.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use super::pass::{Pass, Reversal};
use crate::error::Result;
use crate::graph::network::{NodeId, Source};
use crate::ops::{LoopEnd, LoopStart, Net, Op, Slicing, Value, ValueId, filled, sum_of};

impl Pass<'_> {
    /// From the last of the nodes to the first.
    pub(super) fn differentiate_all(&mut self, mut nodes: Range<usize>) -> Result<()> {
        while let Some(last) = nodes.next_back().map(NodeId) {
            let op = &self.network.node(last).op;
            match op.inputs.first().map(|counter| &self.network.tensor(counter.id).source) {
                Some(&Source::Node(start)) if op.is::<LoopEnd>() => {
                    self.reverse(start, last)?;
                    nodes.end = start.0;
                }
                _ => self.differentiate(last)?,
            }
        }
        Ok(())
    }

    fn total_or_zeros(&mut self, id: ValueId, node: NodeId) -> Result<Value> {
        let total = self.total(id)?;
        let kind = self.network.tensor(id).kind.clone();
        self.begin(node);
        total.map_or_else(|| filled(self, &kind, 0.0), Ok)
    }

    /// The varying tensors that a loop's body reads from outside it.
    fn captured(&self, start: NodeId, end: NodeId) -> Vec<ValueId> {
        let read = self.network.nodes[start.0 + 1..=end.0].iter().flat_map(|node| &node.op.inputs);
        let is_outside = |id: &ValueId| !matches!(self.network.tensor(*id).source, Source::Node(node) if node >= start);
        let captured = read.map(|input| input.id).filter(|id| self.varies[id.0] && is_outside(id));
        BTreeSet::from_iter(captured).into_iter().collect()
    }

    /// Its states are the gradients of the forward states, and a running sum for each captured tensor.
    fn reverse(&mut self, start_id: NodeId, end_id: NodeId) -> Result<()> {
        let start = self.network.node(start_id).clone();
        let end = self.network.node(end_id).clone();
        let (Some(forward), Some(stacking)) =
            (start.op.as_a::<LoopStart>(), end.op.as_a::<LoopEnd>())
        else {
            return Ok(());
        };
        if !end.outputs.iter().any(|id| self.varies[id.0] && self.parts.contains_key(id)) {
            return Ok(());
        }
        let trips = forward.trips;
        let count = forward.states;
        let captured = self.captured(start_id, end_id);
        let states: Vec<_> =
            (1..=count).filter(|&slot| self.varies[start.outputs[slot].0]).collect();
        let is_reached = |slot: &usize| {
            self.varies[end.outputs[*slot].0] && self.parts.contains_key(&end.outputs[*slot])
        };
        let stacks: Vec<_> = (1 + count..end.outputs.len()).filter(is_reached).collect();

        let mut first = Vec::new();
        for &slot in states.iter().chain(&stacks) {
            first.push(self.total_or_zeros(end.outputs[slot], end_id)?);
        }
        let sequences = first.split_off(states.len());
        let mut later_parts = Vec::new();
        for id in &captured {
            later_parts.push(self.parts.remove(id).unwrap_or_default());
            first.push(self.total_or_zeros(*id, end_id)?);
        }
        let slicing = |slot: &usize| Slicing {
            is_reversed: !stacking.reversed[slot - 1 - count],
            is_stash: false,
        };
        let backward = LoopStart {
            trips,
            states: first.len(),
            sequences: stacks.iter().map(slicing).collect(),
        };
        let mut own =
            self.add(Op::new(backward, &first.iter().chain(&sequences).collect::<Vec<_>>())?)?;
        let backward = NodeId(self.network.nodes.len() - 1);
        self.loops.push(Reversal { forward: start_id, backward, restored: HashMap::new() });
        let slices = own.split_off(1 + first.len());
        for (&slot, gradient) in states.iter().zip(&own[1..]).chain(stacks.iter().zip(&slices)) {
            self.add_part(end.op.inputs[count + slot].id, gradient.clone())?;
        }

        self.differentiate_all(start_id.0 + 1..end_id.0)?;

        let is_reached = |slot: &usize| {
            self.varies[start.outputs[*slot].0] && self.parts.contains_key(&start.outputs[*slot])
        };
        let sliced: Vec<_> = (1 + count..start.outputs.len()).filter(is_reached).collect();
        let mut next = Vec::new();
        for &slot in states.iter().chain(&sliced) {
            next.push(self.total_or_zeros(start.outputs[slot], start_id)?);
        }
        let stacked = next.split_off(states.len());
        self.begin(start_id);
        for (id, sum) in captured.iter().zip(&own[1 + states.len()..]) {
            let parts = [vec![sum.clone()], self.parts.remove(id).unwrap_or_default()].concat();
            next.push(if parts.len() > 1 { sum_of(self, &parts)? } else { sum.clone() });
        }
        let reversed =
            sliced.iter().map(|slot| !forward.sequences[slot - 1 - count].is_reversed).collect();
        let backward = LoopEnd { trips, states: next.len(), reversed };
        let last = self.add(Op::new(
            backward,
            &own.iter().chain(&next).chain(&stacked).collect::<Vec<_>>(),
        )?)?;
        self.loops.pop();

        self.parts.extend(captured.iter().copied().zip(later_parts));
        let input = |slot: &usize| start.op.inputs[slot - 1].id;
        let sources = states.iter().map(input).chain(captured).chain(sliced.iter().map(input));
        for (id, gradient) in sources.zip(&last[1..]) {
            self.add_part(id, gradient.clone())?;
        }
        Ok(())
    }
}
