//! What element-wise ops cost in a step with a backward pass. A gradient computes again whatever fusion
//! has left unstored, so joining ops may cost more than it saves.

use super::survey::Survey;
use crate::graph::arena::Arena;
use crate::graph::node::NodeId;
use crate::ops::{Map, Op};

impl Survey<'_> {
    /// Whether one op, with its gradients, takes no more issues than the nodes that it would replace.
    pub(super) fn is_no_dearer(&self, network: &Arena, fused: &Op, nodes: &[NodeId]) -> bool {
        let apart: f64 = nodes.iter().map(|&node| self.issues(&network.node(node).op)).sum();
        !fused.inputs.iter().any(|input| self.has_gradient(input.id)) || self.issues(fused) <= apart
    }

    fn issues(&self, op: &Op) -> f64 {
        let Some(map) = op.as_a::<Map>() else { return 0.0 };
        let varying = (0..op.inputs.len()).filter(|&input| self.has_gradient(op.inputs[input].id));
        let slopes = varying.filter_map(|input| map.slope(op, input));
        // A slope reads the inputs, then the result, and then the result's gradient.
        let inputs = op.inputs.iter().map(|input| &input.kind);
        let read: Vec<_> = inputs.chain([&op.outputs[0]; 2]).collect();
        let each = slopes.chain([map.expr.clone()]).map(|expr| expr.issues(&read, map.dtype));
        each.sum::<f64>() * op.outputs[0].len() as f64
    }
}
