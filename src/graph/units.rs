//! Units: the runs of nodes that no cut may part. Each is a loop, a branch, or all that one of the
//! file's nodes expands into.

use std::collections::HashSet;

use super::arena::Arena;
use super::draft::Draft;
use super::network::Network;
use super::node::{Item, Node, NodeId, nodes_of};
use crate::tensor::TileRange;
use crate::tiles::Target;

pub(super) struct Unit {
    items: Vec<Item>,
    pub(super) nodes: Vec<NodeId>,
}

/// Moves each unit that depends on no input to just before its first reader, so that a weight is
/// dequantised or turned only when and where it is needed.
pub(super) fn pass(network: Network) -> Network {
    let units = network.units();
    let invariant = network.invariant_tensors();
    let unit_of = |node: NodeId| units.partition_point(|unit| unit.nodes[0] <= node) - 1;
    let reads_an_input = |&unit: &usize| {
        !invariant
            .contains_all(units[unit].nodes_in(&network).flat_map(|node| node.outputs.clone()))
    };
    let mut is_placed = vec![false; units.len()];
    let mut order = Vec::new();
    for root in (0..units.len()).filter(reads_an_input).chain(0..units.len()) {
        let first = order.len();
        let mut worklist = vec![root];
        while let Some(unit) = worklist.pop() {
            if !std::mem::replace(&mut is_placed[unit], true) {
                order.push(unit);
                let inputs = units[unit].nodes_in(&network).flat_map(Node::inputs);
                worklist.extend(inputs.filter_map(|input| network.maker_id(input)).map(unit_of));
            }
        }
        order[first..].sort_unstable();
    }
    let mut draft = network.into_draft();
    draft.arrange_units(order.into_iter().map(|unit| &units[unit]));
    draft.finish()
}

impl Unit {
    pub(super) fn nodes_in<'a>(&self, arena: &'a Arena) -> impl Iterator<Item = &'a Node> {
        self.nodes.iter().map(|&node| arena.node(node))
    }
}

impl Draft {
    /// Puts all the units in this order, and numbers them so.
    pub(super) fn arrange_units<'a>(&mut self, units: impl IntoIterator<Item = &'a Unit>) {
        self.body.clear();
        for (number, unit) in units.into_iter().enumerate() {
            self.body.extend_from_slice(&unit.items);
            for &node in &unit.nodes {
                self.node_mut(node).label.slot.unit = number;
            }
        }
    }
}

impl Network {
    /// For a forward pass to which nothing has been added.
    pub(super) fn units(&self) -> Vec<Unit> {
        let share_a_row =
            |a: &Item, b: &Item| self.node(a.last()).row.id == self.node(b.first()).row.id;
        let runs = self.body.chunk_by(share_a_row);
        runs.map(|items| Unit { items: items.to_vec(), nodes: nodes_of(items) }).collect()
    }

    pub(crate) fn unit_count(&self) -> usize {
        self.nodes().map(|(_, node)| node.slot.unit + 1).max().unwrap_or(0)
    }

    pub(crate) fn has_places(&self) -> bool {
        self.nodes().any(|(_, node)| node.slot.tiles.is_some())
    }

    /// Whether its places say where each stage of a pipeline is: they name every IPU, or leave no op out.
    pub(crate) fn has_all_stages(&self, target: &Target) -> bool {
        let mut places = self.nodes().map(|(_, node)| node.slot.tiles);
        let named: HashSet<_> =
            places.clone().flatten().map(|tiles| tiles.start / target.tiles).collect();
        named.len() == target.most_stages()
            || places.all(|tiles| tiles.is_some())
            || self.nodes().any(|(_, node)| node.slot.asked_stage.is_some())
    }

    /// With tiles for each unit's nodes that have none.
    pub(crate) fn placed(&self, tiles: impl Fn(usize) -> TileRange) -> Self {
        let mut draft = Draft::of(Arena::clone(self));
        for node in &mut draft.nodes {
            let slot = &mut node.label.slot;
            slot.tiles = slot.tiles.or_else(|| Some(tiles(slot.unit)));
        }
        draft.finish()
    }
}
