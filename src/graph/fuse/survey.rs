//! What every rewrite asks of a network: which nodes may become one, and which tensors are constants.

use std::collections::HashSet;

use crate::graph::network::{Network, NodeId, Source};
use crate::ops::{LoopEnd, LoopStart, ValueId};

/// The most tensors that a constant is traced back through.
const MAX_TRACED: usize = 16;

pub(super) struct Survey<'a> {
    /// Tensors that are trained, differentiated or laid out by name, and so must stay as they are.
    pub(super) pinned: &'a HashSet<ValueId>,
    /// For each tensor, the live nodes that read it, and `None` if it is wanted for itself.
    readers: Vec<Vec<Option<NodeId>>>,
    /// For each node, the start of the innermost loop around it.
    loops: Vec<Option<usize>>,
}

impl<'a> Survey<'a> {
    pub(super) fn of(network: &mut Network, pinned: &'a HashSet<ValueId>) -> Self {
        network.mark_live();
        let mut readers = vec![Vec::new(); network.tensors.len()];
        for (id, node) in network.live_nodes() {
            node.op.inputs.iter().for_each(|input| readers[input.id.0].push(Some(id)));
        }
        let outputs = network.outputs.iter().map(|output| &output.1);
        outputs.chain(&network.shape_sources).chain(pinned).for_each(|id| readers[id.0].push(None));
        let mut open = Vec::new();
        let mut loops = Vec::new();
        for (at, node) in network.nodes.iter().enumerate() {
            if node.op.is::<LoopStart>() {
                open.push(at);
            } else if node.op.is::<LoopEnd>() {
                open.pop();
            }
            loops.push(open.last().copied());
        }
        Self { pinned, readers, loops }
    }

    /// Whether `root` can take over the work of `inner`: each is a whole node of the file, they run in
    /// one place and one loop, and nothing else wants the results of `inner`.
    pub(super) fn can_join(&self, network: &Network, inner: &[NodeId], root: NodeId) -> bool {
        let is_member = |id: NodeId| id == root || inner.contains(&id);
        let is_private =
            |id: &ValueId| self.readers[id.0].iter().all(|it| it.is_some_and(is_member));
        let fits = |&id: &NodeId| {
            let node = network.node(id);
            !node.is_expansion
                && node.tiles == network.node(root).tiles
                && self.loops[id.0] == self.loops[root.0]
                && node.outputs.iter().all(is_private)
        };
        !network.node(root).is_expansion && inner.iter().all(fits)
    }

    /// The one float that a tensor holds in every run.
    pub(super) fn number(&self, network: &Network, id: ValueId) -> Option<f64> {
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

    fn is_fixed(&self, network: &Network, id: ValueId) -> bool {
        let mut unseen = vec![id];
        for _ in 0..MAX_TRACED {
            let Some(id) = unseen.pop() else { return true };
            if !network.tensor(id).is_constant || self.pinned.contains(&id) {
                return false;
            }
            unseen.extend(network.maker(id).iter().flat_map(|it| &it.op.inputs).map(|it| it.id));
        }
        false
    }
}

impl Network {
    /// The names of the file's nodes that these stand for, in the network's order.
    pub(super) fn originals(&self, nodes: &[NodeId]) -> Vec<String> {
        let mut nodes = nodes.to_vec();
        let mut seen = HashSet::new();
        nodes.sort_unstable();
        let of = |&id: &NodeId| {
            let name = &self.node(id).name;
            self.fused.get(name).map_or(std::slice::from_ref(name), Vec::as_slice)
        };
        nodes.iter().flat_map(of).filter(|name| seen.insert(*name)).cloned().collect()
    }
}
