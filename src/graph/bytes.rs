//! The bytes that a cut between units would carry, and that the backward pass keeps.

use std::collections::HashSet;
use std::ops::Range;

use super::network::{Network, Phase};
use crate::ops::ValueId;
use crate::ops::deployment::is_view;

impl Network {
    pub(crate) fn bytes_of(&self, id: ValueId) -> u64 {
        let kind = &self.tensor(id).kind;
        (kind.len() * kind.dtype.tile_bytes()) as u64
    }

    /// For each unit, the bytes that the forward pass carries past a cut just before it.
    pub(crate) fn crossing_bytes(&self) -> Vec<u64> {
        let mut spans = vec![None::<Range<usize>>; self.tensors.len()];
        for (_, node) in self.live_nodes().filter(|it| it.1.phase == Phase::Forward) {
            let is_carried = |id: &ValueId| {
                self.tensor(*id).is_streamed()
                    || self.maker(*id).is_some_and(|it| it.phase == Phase::Forward)
            };
            let read = node.op.inputs.iter().map(|input| input.id).filter(is_carried);
            for id in read.chain(node.outputs.iter().copied()) {
                spans[id.0].get_or_insert(node.unit..node.unit).end = node.unit;
            }
        }
        let mut changes = vec![0i128; self.unit_count() + 1];
        for (id, span) in self.ids().zip(spans).filter_map(|(id, span)| Some((id, span?))) {
            changes[span.start + 1] += i128::from(self.bytes_of(id));
            changes[span.end + 1] -= i128::from(self.bytes_of(id));
        }
        changes.pop();
        changes
            .into_iter()
            .scan(0, |sum, change| {
                *sum += change;
                Some(*sum as u64)
            })
            .collect()
    }

    /// For each unit, the bytes of those of its tensors that the backward pass reads.
    pub(crate) fn saved_bytes(&self) -> Vec<u64> {
        let mut saved = vec![0; self.unit_count()];
        let mut seen = HashSet::new();
        let backward = self.live_nodes().filter(|it| it.1.phase == Phase::Backward);
        for mut id in backward.flat_map(|(_, node)| &node.op.inputs).map(|input| input.id) {
            while let Some(maker) =
                self.maker(id).filter(|maker| maker.phase == Phase::Forward && seen.insert(id))
            {
                if !is_view(&maker.op) {
                    saved[maker.unit] += self.bytes_of(id);
                    break;
                }
                id = maker.op.inputs[0].id;
            }
        }
        saved
    }
}
