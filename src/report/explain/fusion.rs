//! Which ops stand for what `--fuse` took away.

use crate::graph::{Network, Node};
use crate::model::graph::Graph;

/// The op that runs in place of one of the file's nodes.
pub(super) fn op_for_node<'a>(name: &str, network: &'a Network) -> Option<&'a Node> {
    let stands_for_it = |node: &&Node| {
        network.fused.get(&node.name).is_some_and(|names| names.iter().any(|it| it == name))
    };
    network.live_nodes().map(|it| it.1).find(stands_for_it)
}

/// The op that stands for the node that wrote a tensor or, failing that, for the first that read it.
pub(super) fn op_for_tensor<'a>(
    name: &str,
    graph: &Graph,
    network: &'a Network,
) -> Option<&'a Node> {
    let has_it = |names: &[String]| names.iter().any(|it| it == name);
    let writers = graph.nodes.iter().filter(|node| has_it(&node.outputs));
    let readers = graph.nodes.iter().filter(|node| has_it(&node.inputs));
    writers.chain(readers).find_map(|node| op_for_node(&node.name, network))
}
