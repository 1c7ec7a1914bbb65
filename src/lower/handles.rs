//! The names by which plans address nodes. Where an op expands into several, `NAME#N` is one of them.

use std::collections::HashMap;

use crate::error::Result;
use crate::graph::pattern::{self, Match, Thing};
use crate::graph::{Network, NodeId};

pub(crate) struct Handles<'a> {
    network: &'a Network,
    /// Of the live nodes, in order.
    names: Vec<(NodeId, String)>,
}

impl<'a> Handles<'a> {
    pub(crate) fn of(network: &'a Network) -> Self {
        let mut counts: HashMap<&str, [usize; 2]> = HashMap::new();
        network.live_nodes().for_each(|(_, node)| counts.entry(&node.name).or_default()[0] += 1);
        let names = network.live_nodes().map(|(id, node)| {
            let [all, seen] = counts.entry(&node.name).or_default();
            *seen += 1;
            (id, if *all == 1 { node.name.clone() } else { format!("{}#{seen}", node.name) })
        });
        Self { network, names: names.collect() }
    }

    pub(crate) fn name(&self, node: NodeId) -> &str {
        &self.names[self.names.partition_point(|it| it.0 < node)].1
    }

    /// Each node under its handle and, if that differs, under its op's name.
    pub(crate) fn things(&self) -> (Vec<NodeId>, Vec<Thing<'_>>) {
        let each = self.names.iter().flat_map(|(id, handle)| {
            let node = self.network.node(*id);
            let names = [Some(handle), (*handle != node.name).then_some(&node.name)];
            names.into_iter().flatten().map(|name| (*id, (&**name, &*node.op_type)))
        });
        each.unzip()
    }

    pub(super) fn find(&self, key: &str) -> Result<(Match, Vec<NodeId>)> {
        let (ids, things) = self.things();
        let (how, found) = pattern::find(key, &things)?;
        let mut nodes: Vec<_> = found.into_iter().map(|at| ids[at]).collect();
        nodes.dedup();
        Ok((how, nodes))
    }
}
