//! What every rewrite asks of a network: which nodes may become one, and which tensors are constants.

use std::collections::HashSet;

use crate::graph::arena::Arena;
use crate::graph::backward::downstream;
use crate::graph::draft::Draft;
use crate::graph::network::Network;
use crate::graph::node::NodeId;
use crate::graph::readers::Readers;
use crate::graph::tensor::Source;
use crate::ops::ValueId;
use crate::tiles::RowId;

/// The most tensors that a constant is traced back through.
const MAX_TRACED: usize = 16;

/// It describes a network as it was before a rewrite.
pub(in crate::graph) struct Survey<'a> {
    /// Tensors that are trained, differentiated or laid out by name, and so must stay as they are.
    pub(super) pinned: &'a HashSet<ValueId>,
    /// Those, the outputs, and those that the network keeps.
    wanted: HashSet<ValueId>,
    readers: Readers,
    /// For each tensor, whether a backward pass will find its gradient.
    varies: Vec<bool>,
}

impl<'a> Survey<'a> {
    pub(in crate::graph) fn of(
        network: &Network,
        pinned: &'a HashSet<ValueId>,
        differentiated: &[ValueId],
    ) -> Self {
        let outputs = network.outputs.iter().map(|output| &output.id);
        let wanted = outputs.chain(&network.kept).chain(pinned).copied().collect();
        Self {
            pinned,
            wanted,
            readers: network.readers().clone(),
            varies: downstream(network, differentiated),
        }
    }

    pub(super) fn has_gradient(&self, id: ValueId) -> bool {
        self.varies.get(id.0).is_some_and(|&varies| varies)
    }

    /// Whether `root` can take over the work of `inner`: each is a whole node of the file, they run in
    /// one place and one body, and nothing else wants the results of `inner`.
    pub(super) fn can_join(&self, network: &Arena, inner: &[NodeId], root: NodeId) -> bool {
        let is_member = |id: &NodeId| *id == root || inner.contains(id);
        let is_private = |id: &ValueId| {
            !self.wanted.contains(id) && self.readers.of_tensor(*id).iter().all(is_member)
        };
        let root = network.node(root);
        let fits = |&id: &NodeId| {
            let node = network.node(id);
            !node.is_expansion
                && node.slot.tiles == root.slot.tiles
                && node.within == root.within
                && node.outputs.iter().all(is_private)
        };
        !root.is_expansion && inner.iter().all(fits)
    }

    /// The one float that a tensor holds in every run.
    pub(super) fn number(&self, network: &Arena, id: ValueId) -> Option<f64> {
        let tensor = network.tensor(id);
        if tensor.kind.len() != 1 || !tensor.kind.dtype.is_float() || !self.is_fixed(network, id) {
            return None;
        }
        let values = match &tensor.source {
            Source::Literal(values) => values.clone(),
            Source::Weight(values) => values.read().ok()?.clone(),
            _ => network.evaluate(&[id]).ok()?.pop()?,
        };
        values.numbers().pop()
    }

    fn is_fixed(&self, network: &Arena, id: ValueId) -> bool {
        let mut worklist = vec![id];
        for _ in 0..MAX_TRACED {
            let Some(id) = worklist.pop() else { return true };
            if !network.tensor(id).is_foldable || self.pinned.contains(&id) {
                return false;
            }
            if let Some(maker) = network.maker(id) {
                worklist.extend(maker.inputs());
            }
        }
        false
    }
}

impl Draft {
    /// Records that a row now stands for all that these nodes stood for, in the network's order.
    pub(super) fn note_fusion(&mut self, row: RowId, nodes: &[NodeId]) {
        let mut nodes = nodes.to_vec();
        nodes.sort_unstable();
        let mut originals = Vec::new();
        for node in nodes {
            let row = self.rows.get(self.node(node).row.id);
            let names =
                if row.fused.is_empty() { std::slice::from_ref(&row.name) } else { &row.fused };
            for name in names {
                if !originals.contains(name) {
                    originals.push(name.clone());
                }
            }
        }
        self.rows.edit(row).fused = originals;
    }
}
