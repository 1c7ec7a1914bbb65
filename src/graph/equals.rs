//! Equal layers: the nodes that do the same work between the same neighbours.

use std::collections::HashMap;

use super::network::Network;
use super::node::NodeId;
use crate::tensor::{Fingerprint, TileRange};

/// How many makers back a node's kind is told by. Two part the residual sums of a transformer's layer.
const DEPTH: usize = 2;

/// A group's place among those of its network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct GroupId(usize);

#[derive(Clone)]
pub(crate) struct Equals {
    group_of: Vec<GroupId>,
    groups: Vec<Vec<NodeId>>,
}

impl Equals {
    pub(super) fn of(network: &Network) -> Self {
        let own = network.nodes().map(|(_, node)| {
            Fingerprint::of((
                node.op.signature(),
                node.slot.tiles.map(TileRange::len),
                node.slot.period,
                node.slot.memory_share.map(f64::to_bits),
            ))
        });
        let mut kinds: Vec<Fingerprint> = own.collect();
        let mut reader_kinds = vec![Vec::new(); kinds.len()];
        for (id, node) in network.nodes() {
            for maker in node.inputs().filter_map(|input| network.maker_id(input)) {
                reader_kinds[maker.0].push(kinds[id.0]);
            }
        }
        for _ in 0..DEPTH {
            let with_makers = network.nodes().map(|(id, node)| {
                let makers = node.inputs().map(|input| Some(kinds[network.maker_id(input)?.0]));
                Fingerprint::of((kinds[id.0], makers.collect::<Vec<_>>()))
            });
            kinds = with_makers.collect();
        }

        let mut equals = Self { group_of: Vec::new(), groups: Vec::new() };
        let mut known = HashMap::new();
        for (index, kind) in kinds.into_iter().zip(reader_kinds).enumerate() {
            let group = *known.entry(kind).or_insert(GroupId(equals.groups.len()));
            if group.0 == equals.groups.len() {
                equals.groups.push(Vec::new());
            }
            equals.groups[group.0].push(NodeId(index));
            equals.group_of.push(group);
        }
        equals
    }

    pub(crate) fn group_of(&self, node: NodeId) -> GroupId {
        self.group_of[node.0]
    }

    /// The groups are in the order of their first nodes, and each has its nodes in their order.
    pub(crate) fn groups(&self) -> &[Vec<NodeId>] {
        &self.groups
    }
}
