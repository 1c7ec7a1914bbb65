//! The bytes that a cut between units would carry, and that the backward pass keeps.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use super::network::Network;
use super::node::{Node, Period};
use crate::ops::ValueId;

impl Network {
    fn nodes_during(&self, period: Period) -> impl Iterator<Item = &Node> {
        self.nodes().map(|(_, node)| node).filter(move |node| node.slot.period == period)
    }

    fn forward_maker(&self, id: ValueId) -> Option<&Node> {
        self.maker(id).filter(|maker| maker.slot.period == Period::Forward)
    }

    /// For each unit, the bytes that the forward pass carries past a cut just before it.
    pub(crate) fn crossing_bytes(&self) -> Vec<u64> {
        self.bytes_crossing(|_, _| true)
    }

    /// As [`Self::crossing_bytes`], of each tensor only for the readers that `counts` takes.
    pub(super) fn bytes_crossing(&self, counts: impl Fn(ValueId, &Node) -> bool) -> Vec<u64> {
        let is_carried =
            |id: ValueId| self.tensor(id).is_streamed() || self.forward_maker(id).is_some();
        let mut lifetimes = vec![None::<RangeInclusive<usize>>; self.tensors.len()];
        for node in self.nodes_during(Period::Forward) {
            let unit = node.slot.unit;
            let read = node.inputs().filter(|&id| is_carried(id) && counts(id, node));
            for id in read.chain(node.outputs.iter().copied()) {
                let first = lifetimes[id.0].as_ref().map_or(unit, |units| *units.start());
                lifetimes[id.0] = Some(first..=unit);
            }
        }
        let mut changes = vec![0i128; self.unit_count() + 1];
        for (tensor, units) in self.tensors.iter().zip(lifetimes) {
            if let Some(units) = units {
                changes[units.start() + 1] += i128::from(tensor.bytes());
                changes[units.end() + 1] -= i128::from(tensor.bytes());
            }
        }
        let mut carried = 0;
        let mut crossing = Vec::new();
        for change in &changes[..self.unit_count()] {
            carried += change;
            crossing.push(carried as u64);
        }
        crossing
    }

    /// For each unit, the bytes of those of its tensors that the backward pass reads.
    pub(crate) fn saved_bytes(&self) -> Vec<u64> {
        let mut saved = vec![0; self.unit_count()];
        let mut seen = HashSet::new();
        for mut id in self.nodes_during(Period::Backward).flat_map(Node::inputs) {
            while let Some(maker) = self.forward_maker(id)
                && seen.insert(id)
            {
                if !maker.op.is_view() {
                    saved[maker.slot.unit] += self.tensor(id).bytes();
                    break;
                }
                id = maker.op.inputs[0].id;
            }
        }
        saved
    }
}
