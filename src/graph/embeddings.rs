//! Finding the tables whose rows training updates in place.

use super::network::Network;
use super::node::Node;
use crate::ops::as_embedding;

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
    if embeddings.is_empty() {
        return network;
    }
    let mut draft = network.into_draft();
    for (id, embedding) in embeddings {
        draft.replace_op(id, embedding);
    }
    draft.finish()
}

/// Whether an op that reads a Gather's indices overwrites its table.
fn is_updated_by_rows(network: &Network, gather: &Node) -> bool {
    let [table, indices] = [0, 1].map(|input| gather.op.inputs[input].id);
    let overwrites_table = |node: &Node| node.op.overwritten().any(|input| input == table);
    network.readers().of_tensor(indices).iter().any(|&node| overwrites_table(network.node(node)))
}
