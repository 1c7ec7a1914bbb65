//! Which ops stand for what `--fuse` took away.

use crate::graph::{Network, Node};
use crate::model::graph::Graph;

/// Finds the op that runs in place of one of the file's nodes.
pub(super) fn op_for_node<'a>(name: &str, network: &'a Network) -> Option<&'a Node> {
    network
        .nodes()
        .map(|(_, node)| node)
        .find(|node| node.row.fused.iter().any(|fused| fused == name))
}

/// Finds the op that stands for the node that wrote a tensor or, failing that, for the first that read
/// it.
pub(super) fn op_for_tensor<'a>(
    name: &str,
    graph: &Graph,
    network: &'a Network,
) -> Option<&'a Node> {
    let has_it = |names: &[String]| names.iter().any(|other| other == name);
    let writers = graph.nodes.iter().filter(|node| has_it(&node.outputs));
    let readers = graph.nodes.iter().filter(|node| has_it(&node.inputs));
    writers.chain(readers).find_map(|node| op_for_node(&node.name, network))
}
