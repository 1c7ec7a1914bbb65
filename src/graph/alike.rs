//! Equal layers: the nodes that do the same work between the same neighbours.

use std::collections::HashMap;

use super::network::{Network, NodeId};
use crate::ops::deployment::{Update, is_view};
use crate::tensor::Fingerprint;

/// How many makers back a node's kind is told by. Two part the residual sums of a transformer's layer.
const DEPTH: usize = 2;

impl Network {
    /// The live nodes in groups of equals, each in order.
    pub(crate) fn equal_nodes(&self) -> Vec<Vec<NodeId>> {
        let mut groups = vec![Vec::new(); self.equals.iter().max().map_or(0, |last| last + 1)];
        self.live_nodes().for_each(|(id, _)| groups[self.equals[id.0]].push(id));
        groups.retain(|group| !group.is_empty());
        groups
    }

    pub(super) fn with_equals_numbered(mut self) -> Self {
        let own: Vec<_> = self
            .nodes
            .iter()
            .map(|node| {
                Fingerprint::of((
                    node.op.signature(),
                    node.tiles.map(|it| it.len()),
                    node.phase as u8,
                ))
            })
            .collect();
        let mut readers = vec![Vec::new(); self.nodes.len()];
        for (id, node) in self.live_nodes() {
            for maker in node.op.inputs.iter().filter_map(|input| self.maker_id(input.id)) {
                readers[maker.0].push(own[id.0]);
            }
        }
        let kinds = (0..DEPTH).fold(own, |kinds, _| {
            let each = self.nodes.iter().zip(&kinds).map(|(node, kind)| {
                let makers = node.op.inputs.iter().map(|input| self.maker_id(input.id));
                Fingerprint::of((
                    kind,
                    makers.map(|it| it.map(|id| kinds[id.0])).collect::<Vec<_>>(),
                ))
            });
            each.collect()
        });
        let mut numbers = HashMap::new();
        let number = |kind| {
            let next = numbers.len();
            *numbers.entry(kind).or_insert(next)
        };
        self.equals = kinds.into_iter().zip(readers).map(number).collect();
        self
    }

    /// For each tensor, the live nodes that read it.
    pub(crate) fn readers(&self) -> Vec<Vec<NodeId>> {
        let mut readers = vec![Vec::new(); self.tensors.len()];
        for (id, node) in self.live_nodes() {
            node.op.inputs.iter().for_each(|input| readers[input.id.0].push(id));
        }
        readers.iter_mut().for_each(Vec::dedup);
        readers
    }

    /// For each tensor, whether it shows only weights that are never updated.
    pub(crate) fn constant_tensors(&self) -> Vec<bool> {
        let is_given =
            self.ids().map(|id| self.maker(id).is_none() && !self.tensor(id).is_streamed());
        let mut is_constant: Vec<_> = is_given.into_iter().collect();
        for node in self.nodes.iter().filter(|node| node.op.is::<Update>()) {
            node.op.inputs.iter().take(1).for_each(|weight| is_constant[weight.id.0] = false);
        }
        for node in self.nodes.iter().filter(|node| is_view(&node.op)) {
            let shows_constants = node.op.inputs.iter().all(|input| is_constant[input.id.0]);
            node.outputs.iter().for_each(|id| is_constant[id.0] = shows_constants);
        }
        is_constant
    }
}
