//! Units: the runs of nodes that no cut may part. Each is a loop, or all that one of the file's nodes
//! expands into.

use std::ops::Range;

use super::network::{Network, NodeId, Source};
use crate::ops::{LoopEnd, LoopStart};
use crate::tensor::TileRange;

/// Moves each unit that depends on no input to just before its first reader, so that a weight is
/// dequantised or turned only when and where it is needed. Units that nothing needs go last.
pub(super) fn pass(mut network: Network) -> Network {
    network.mark_live();
    let units = network.units();
    let fixed = network.fixed_tensors();
    let outputs =
        |unit: &Range<usize>| network.nodes[unit.clone()].iter().flat_map(|node| &node.outputs);
    let is_live = |unit: &Range<usize>| outputs(unit).any(|&id| network.tensor(id).is_live);
    let unit_of = |node: NodeId| units.partition_point(|unit| unit.end <= node.0);
    let leads = |&at: &usize| is_live(&units[at]) && !outputs(&units[at]).all(|id| fixed[id.0]);
    let mut is_placed = vec![false; units.len()];
    let mut order = Vec::new();
    let all = 0..units.len();
    for root in
        all.clone().filter(leads).chain(all.clone().filter(|&at| is_live(&units[at]))).chain(all)
    {
        let mut unseen = vec![root];
        let first = order.len();
        while let Some(at) = unseen.pop() {
            if !std::mem::replace(&mut is_placed[at], true) {
                order.push(at);
                let read = network.nodes[units[at].clone()].iter().flat_map(|node| &node.op.inputs);
                unseen.extend(read.filter_map(|input| network.maker_id(input.id)).map(unit_of));
            }
        }
        order[first..].sort_unstable();
    }
    network.arrange_units(order.into_iter().map(|at| units[at].clone()));
    network
}

impl Network {
    /// Each outermost loop, and each node that is in none.
    pub(super) fn spans(&self) -> Vec<Range<usize>> {
        let mut spans = Vec::new();
        let mut start = 0;
        let mut depth = 0;
        for (index, node) in self.nodes.iter().enumerate() {
            depth = depth + usize::from(node.op.is::<LoopStart>())
                - usize::from(node.op.is::<LoopEnd>());
            if depth == 0 {
                spans.push(std::mem::replace(&mut start, index + 1)..index + 1);
            }
        }
        spans
    }

    /// Of the forward pass, before any other is added.
    pub(super) fn units(&self) -> Vec<Range<usize>> {
        let spans = self.spans();
        let is_one = |a: &Range<usize>, b: &Range<usize>| {
            self.nodes[a.end - 1].name == self.nodes[b.start].name
        };
        spans.chunk_by(is_one).map(|run| run[0].start..run[run.len() - 1].end).collect()
    }

    /// Puts all the units in this order, and numbers them so.
    pub(super) fn arrange_units(&mut self, units: impl IntoIterator<Item = Range<usize>>) {
        let mut order = Vec::new();
        for (number, unit) in units.into_iter().enumerate() {
            self.nodes[unit.clone()].iter_mut().for_each(|node| node.label.unit = number);
            order.extend(unit);
        }
        self.arrange(&order);
    }

    /// Puts the spans in the order of a key, which is given each one's first node. Ties keep theirs.
    pub(super) fn sort_spans<K: Ord>(&mut self, key: impl Fn(&Self, NodeId) -> K) {
        let mut spans = self.spans();
        spans.sort_by_cached_key(|span| key(self, NodeId(span.start)));
        self.arrange(&spans.into_iter().flatten().collect::<Vec<_>>());
    }

    /// `order` names every node once.
    pub(super) fn arrange(&mut self, order: &[usize]) {
        let mut moved = vec![NodeId(0); order.len()];
        order.iter().enumerate().for_each(|(new, &old)| moved[old] = NodeId(new));
        let mut old: Vec<_> = std::mem::take(&mut self.nodes).into_iter().map(Some).collect();
        self.nodes = order.iter().filter_map(|&at| old[at].take()).collect();
        for tensor in &mut self.tensors {
            tensor.varies_with = tensor.varies_with.map(|start| moved[start.0]);
            if let Source::Node(node) = &mut tensor.source {
                *node = moved[node.0];
            }
        }
    }

    /// For each tensor, whether it is the same for every micro-batch, and comes from no loop.
    pub(crate) fn fixed_tensors(&self) -> Vec<bool> {
        let mut fixed: Vec<_> = self.tensors.iter().map(|tensor| !tensor.is_streamed()).collect();
        for node in &self.nodes {
            let is_fixed =
                !node.op.is::<LoopStart>() && node.op.inputs.iter().all(|input| fixed[input.id.0]);
            node.outputs.iter().for_each(|id| fixed[id.0] = is_fixed);
        }
        fixed
    }

    /// How many the forward pass needs.
    pub(crate) fn unit_count(&self) -> usize {
        self.live_nodes().map(|(_, node)| node.unit + 1).max().unwrap_or(0)
    }

    pub(crate) fn has_places(&self) -> bool {
        self.nodes.iter().any(|node| node.tiles.is_some())
    }

    /// With tiles for each unit's nodes that have none.
    pub(crate) fn placed(&self, tiles: impl Fn(usize) -> TileRange) -> Self {
        let mut placed = self.clone();
        for label in placed.nodes.iter_mut().map(|node| &mut node.label) {
            label.tiles = label.tiles.or_else(|| Some(tiles(label.unit)));
        }
        placed
    }
}
