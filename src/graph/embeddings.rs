//! Finding the tables that a product reads too, and those whose rows training updates in place.

use std::collections::HashSet;

use super::network::Network;
use super::node::{Node, NodeId};
use crate::ops::{Op, Product, ValueId, as_embedding, as_tied};

/// Has each lookup in a weight that a product on the same tiles reads leave its layout to that product.
pub(super) fn tie(network: Network) -> Network {
    let shown = |id: ValueId| {
        let source =
            |id: &ValueId| network.maker(*id).filter(|node| node.op.is_view())?.inputs().next();
        std::iter::successors(Some(id), source).last().unwrap_or(id)
    };
    let products = network.nodes().filter(|(_, node)| node.op.is::<Product>());
    let mut multiplied = HashSet::new();
    for (_, node) in products {
        multiplied.extend(node.inputs().take(2).map(|input| (shown(input), node.slot.tiles)));
    }
    let mut tied = Vec::new();
    for (id, node) in network.nodes() {
        if let Some(lookup) = as_tied(&node.op)
            && let table = shown(node.op.inputs[0].id)
            && network.tensor(table).storage.is_permanent()
            && multiplied.contains(&(table, node.slot.tiles))
        {
            tied.push((id, lookup));
        }
    }
    with_ops(network, tied)
}

fn with_ops(network: Network, ops: Vec<(NodeId, Op)>) -> Network {
    if ops.is_empty() {
        return network;
    }
    let mut draft = network.into_draft();
    for (id, op) in ops {
        draft.replace_op(id, op);
    }
    draft.finish()
}

/// Tells each Gather from such a table that its plan must serve the update too.
pub(super) fn pass(network: Network) -> Network {
    let mut embeddings = Vec::new();
    for (id, node) in network.nodes() {
        if let Some(embedding) = as_embedding(&node.op)
            && is_updated_by_rows(&network, node)
        {
            embeddings.push((id, embedding));
        }
    }
    with_ops(network, embeddings)
}

/// Whether an op that reads a Gather's indices overwrites its table.
fn is_updated_by_rows(network: &Network, gather: &Node) -> bool {
    let [table, indices] = [0, 1].map(|input| gather.op.inputs[input].id);
    let overwrites_table = |node: &Node| node.op.overwritten().any(|input| input == table);
    network.readers().of_tensor(indices).iter().any(|&node| overwrites_table(network.node(node)))
}
