//! Which nodes read each tensor, and so where each tensor belongs.

use super::network::Network;
use super::node::{Label, NodeId, Period, Slot};
use crate::ops::ValueId;

/// One input of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Use {
    pub(crate) node: NodeId,
    pub(crate) input: usize,
}

#[derive(Clone)]
pub(crate) struct Readers {
    /// For each tensor, its readers in their order, each once.
    nodes: Vec<Vec<NodeId>>,
    first_uses: Vec<Option<Use>>,
}

impl Readers {
    pub(super) fn of(network: &Network) -> Self {
        let mut nodes = vec![Vec::new(); network.tensors.len()];
        let mut first_uses = vec![None::<Use>; network.tensors.len()];
        let prepares = |node: NodeId| network.node(node).slot.period < Period::Forward;
        for (node, reader) in network.nodes() {
            for (input, id) in reader.inputs().enumerate() {
                if nodes[id.0].last() != Some(&node) {
                    nodes[id.0].push(node);
                }
                if first_uses[id.0].is_none_or(|first| prepares(first.node) && !prepares(node)) {
                    first_uses[id.0] = Some(Use { node, input });
                }
            }
        }
        Self { nodes, first_uses }
    }

    pub(crate) fn of_tensor(&self, id: ValueId) -> &[NodeId] {
        &self.nodes[id.0]
    }

    /// A node that only prepares for the forward pass counts only if no other reads the tensor.
    pub(crate) fn first_use(&self, id: ValueId) -> Option<Use> {
        self.first_uses[id.0]
    }
}

/// For each tensor, the label of the node that makes it for a micro-batch, or else of the first that
/// reads it. What a pass adds for a tensor runs there.
pub(super) struct Homes(Vec<Option<Label>>);

impl Homes {
    pub(super) fn of(network: &Network) -> Self {
        let home = |id: ValueId| {
            let maker = network.maker(id).filter(|node| node.slot.period.is_for_each_batch());
            let reader = || Some(network.node(network.readers().first_use(id)?.node));
            maker.or_else(reader).map(|node| node.label.clone())
        };
        Self(network.ids().map(home).collect())
    }

    /// A tensor that is unused, or that is newer than this analysis, has none.
    pub(super) fn label(&self, id: ValueId) -> Option<&Label> {
        self.0.get(id.0)?.as_ref()
    }

    pub(super) fn slot(&self, id: ValueId) -> Slot {
        self.label(id).map_or_else(Slot::default, |label| label.slot)
    }

    pub(super) fn module(&self, id: ValueId) -> &str {
        self.label(id).map_or("", |label| &label.row.module)
    }
}
