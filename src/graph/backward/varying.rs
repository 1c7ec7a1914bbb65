//! Which tensors have gradients.

use crate::graph::network::{Network, NodeId};
use crate::ops::{LoopEnd, LoopStart, ValueId};

/// For each tensor, whether it varies with any of `sources`. Integers and booleans do not.
pub(super) fn downstream(network: &Network, sources: &[ValueId]) -> Vec<bool> {
    let mut varies = vec![false; network.tensors.len()];
    sources.iter().for_each(|id| varies[id.0] = true);
    for (index, node) in network.nodes.iter().enumerate() {
        let inputs: Vec<_> = node.op.inputs.iter().map(|input| varies[input.id.0]).collect();
        let outputs = if let Some(start) = node.op.as_a::<LoopStart>() {
            // Whatever the body reads may reach any state.
            let mut read = network.nodes[index..=network.end_of(NodeId(index)).0]
                .iter()
                .flat_map(|it| &it.op.inputs);
            let states = vec![read.any(|input| varies[input.id.0]); 1 + start.states];
            [&states, &inputs[start.states..]].concat()
        } else if let Some(end) = node.op.as_a::<LoopEnd>() {
            [&inputs[..=end.states], &inputs[1 + 2 * end.states..]].concat()
        } else {
            vec![inputs.contains(&true); node.outputs.len()]
        };
        for (&id, does) in node.outputs.iter().zip(outputs) {
            varies[id.0] |= does && network.tensor(id).kind.dtype.is_float();
        }
    }
    varies
}
