//! From a draft to a network: what nothing needs is pruned, and the rest is numbered in its order.

use std::sync::Arc;

use super::arena::Arena;
use super::draft::Draft;
use super::network::Network;
use super::node::{Branch, Item, Loop, NodeId, nodes_of};
use super::tensor::Source;
use crate::program::Storage;

impl Draft {
    pub(super) fn finish(self) -> Network {
        let mut arena = self.arena;
        let order = arena.mark_live();
        arena.renumber(&order);
        arena.link_nodes();
        arena.mark_state();
        Network::of(arena)
    }
}

impl Arena {
    /// Marks the inputs, and all that the outputs depend on. Gives the nodes that those need, in order.
    fn mark_live(&mut self) -> Vec<NodeId> {
        let mut is_live = vec![false; self.tensors.len()];
        for id in self.outputs.iter().map(|output| &output.id).chain(&self.kept) {
            is_live[id.0] = true;
        }
        let mut needed = Vec::new();
        for id in nodes_of(&self.body).into_iter().rev() {
            let node = self.node(id);
            if node.outputs.iter().any(|output| is_live[output.0]) {
                for input in node.inputs() {
                    is_live[input.0] = true;
                }
                needed.push(id);
            }
        }
        for (tensor, is_live) in self.tensors.iter_mut().zip(is_live) {
            tensor.is_live = is_live || matches!(tensor.source, Source::Input(_));
        }
        needed.reverse();
        needed
    }

    /// Keeps only the nodes of `order`, and gives each its place there as its id.
    fn renumber(&mut self, order: &[NodeId]) {
        let mut new_ids = vec![None; self.nodes.len()];
        for (place, old) in order.iter().enumerate() {
            new_ids[old.0] = Some(NodeId(place));
        }
        let mut old: Vec<_> = std::mem::take(&mut self.nodes).into_iter().map(Some).collect();
        self.nodes = order.iter().filter_map(|id| old[id.0].take()).collect();
        self.body = renumbered(std::mem::take(&mut self.body), &new_ids);
        for tensor in &mut self.tensors {
            tensor.varies_with = tensor.varies_with.and_then(|start| new_ids[start.0]);
            if let Source::Node(maker) = tensor.source {
                tensor.source = new_ids[maker.0].map_or(Source::Pruned, Source::Node);
            }
        }
    }

    /// Gives each node the body that it is in, and its row as that now is.
    fn link_nodes(&mut self) {
        for item in &self.body {
            item.visit(None, &mut |id, within| {
                let node = &mut self.nodes[id.0];
                node.within = within;
                let row = self.rows.get(node.row.id);
                if !Arc::ptr_eq(row, &node.row) {
                    node.label.row = row.clone();
                }
            });
        }
    }

    /// What stays on the tiles and is overwritten is state.
    fn mark_state(&mut self) {
        for node in &self.nodes {
            for input in node.op.overwritten() {
                let tensor = &mut self.tensors[input.0];
                if tensor.storage == Storage::Constant {
                    tensor.storage = Storage::State;
                }
            }
        }
    }
}

/// A loop or a branch whose results are not needed leaves behind what is needed of its bodies.
fn renumbered(items: Vec<Item>, new_ids: &[Option<NodeId>]) -> Vec<Item> {
    let mut kept = Vec::new();
    for item in items {
        let ends = new_ids[item.first().0].zip(new_ids[item.last().0]);
        match item {
            Item::Node(_) => kept.extend(ends.map(|(node, _)| Item::Node(node))),
            Item::Loop(looped) => {
                let body = renumbered(looped.body, new_ids);
                match ends {
                    Some((start, end)) => kept.push(Item::Loop(Loop { start, body, end })),
                    None => kept.extend(body),
                }
            }
            Item::Branch(branch) => {
                let if_true = renumbered(branch.if_true, new_ids);
                let if_false = renumbered(branch.if_false, new_ids);
                match ends.zip(new_ids[branch.middle.0]) {
                    Some(((start, end), middle)) => {
                        kept.push(Item::Branch(Branch { start, if_true, middle, if_false, end }));
                    }
                    None => kept.extend(if_true.into_iter().chain(if_false)),
                }
            }
        }
    }
    kept
}
