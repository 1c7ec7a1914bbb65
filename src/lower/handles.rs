//! The names by which plans address nodes. Where an op expands into several, `NAME#N` is one of them.

use std::collections::HashMap;

use crate::error::Result;
use crate::graph::pattern::{self, MatchKind, Named};
use crate::graph::{Network, NodeId};
use crate::tiles::RowId;

pub(crate) struct Handles<'a> {
    network: &'a Network,
    /// For each node.
    names: Vec<String>,
}

impl<'a> Handles<'a> {
    pub(crate) fn of(network: &'a Network) -> Self {
        let mut names: Vec<_> = network.nodes().map(|(_, node)| node.row.name.clone()).collect();
        let mut nodes_of_row: HashMap<RowId, Vec<NodeId>> = HashMap::new();
        for (id, node) in network.nodes() {
            nodes_of_row.entry(node.row.id).or_default().push(id);
        }
        for nodes in nodes_of_row.values().filter(|nodes| nodes.len() > 1) {
            for (number, node) in (1..).zip(nodes) {
                names[node.0] += &format!("#{number}");
            }
        }
        Self { network, names }
    }

    pub(crate) fn name(&self, node: NodeId) -> &str {
        &self.names[node.0]
    }

    /// Each node under its handle and, if that differs, under its op's name.
    pub(crate) fn candidates(&self) -> (Vec<NodeId>, Vec<Named<'_>>) {
        let mut candidates = Vec::new();
        for ((id, node), handle) in self.network.nodes().zip(&self.names) {
            candidates.push((id, Named::op(handle, &node.row.op_type)));
            if *handle != node.row.name {
                candidates.push((id, Named::op(&node.row.name, &node.row.op_type)));
            }
        }
        candidates.into_iter().unzip()
    }

    pub(super) fn find(&self, key: &str) -> Result<(MatchKind, Vec<NodeId>)> {
        let (ids, candidates) = self.candidates();
        let found = pattern::find(key, &candidates)?;
        let mut nodes: Vec<_> = found.indices.into_iter().map(|index| ids[index]).collect();
        nodes.dedup();
        Ok((found.kind, nodes))
    }
}
