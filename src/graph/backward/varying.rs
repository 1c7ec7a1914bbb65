//! Which tensors have gradients.

use crate::graph::network::Network;
use crate::graph::node::{Item, Node, NodeId};
use crate::ops::{LoopStart, ValueId};

/// For each tensor, whether it varies with any of `sources`. Integers and booleans do not.
pub(crate) fn downstream(network: &Network, sources: &[ValueId]) -> Vec<bool> {
    let mut flow = Flow { network, varies: vec![false; network.tensors.len()] };
    for id in sources {
        flow.varies[id.0] = true;
    }
    flow.follow(&network.body);
    flow.varies
}

struct Flow<'a> {
    network: &'a Network,
    varies: Vec<bool>,
}

impl Flow<'_> {
    fn follow(&mut self, items: &[Item]) {
        for item in items {
            match item {
                &Item::Node(node) => {
                    let varies = self.inputs(node).contains(&true);
                    self.mark(node, std::iter::repeat(varies));
                }
                Item::Loop(looped) => {
                    let start = &self.network.node(looped.start).op;
                    let states = start.as_a::<LoopStart>().map_or(0, |start| start.states);
                    // Whatever the body reads may reach any state.
                    let reads_varying =
                        item.nodes().into_iter().any(|node| self.inputs(node).contains(&true));
                    let given = self.inputs(looped.start);
                    self.mark(
                        looped.start,
                        [&vec![reads_varying; 1 + states], &given[states..]].concat(),
                    );
                    self.follow(&looped.body);
                    let taken = self.inputs(looped.end);
                    self.mark(looped.end, [&taken[..=states], &taken[1 + 2 * states..]].concat());
                }
                Item::Branch(branch) => {
                    self.follow(&branch.if_true);
                    self.follow(&branch.if_false);
                    let first = self.inputs(branch.middle);
                    let second = self.inputs(branch.end).split_off(first.len());
                    let results =
                        first[1..].iter().zip(second).map(|(&first, second)| first || second);
                    self.mark(branch.end, [false].into_iter().chain(results));
                }
            }
        }
    }

    /// Whether each input of a node varies.
    fn inputs(&self, node: NodeId) -> Vec<bool> {
        self.network.node(node).inputs().map(|input| self.varies[input.0]).collect()
    }

    fn mark(&mut self, node: NodeId, outputs_vary: impl IntoIterator<Item = bool>) {
        let Node { outputs, .. } = self.network.node(node);
        for (&id, varies) in outputs.iter().zip(outputs_vary) {
            self.varies[id.0] |= varies && self.network.tensor(id).kind.dtype.is_float();
        }
    }
}
