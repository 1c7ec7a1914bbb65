//! The tensors, nodes and rows of a graph, whether it is a draft or a finished network.

use std::collections::{BTreeMap, HashMap};
use std::num::NonZero;

use super::node::{Item, Node, NodeId};
use super::rows::Rows;
use super::state::Carried;
use super::tensor::{Output, Source, TensorInfo};
use crate::error::{Result, invalid};
use crate::names::suggest;
use crate::ops::{Value, ValueId};
use crate::profile::Note;
use crate::program::Batches;
use crate::tiles::RowId;

/// A tensor keeps its id through every pass.
#[derive(Clone, Default)]
pub(crate) struct Arena {
    pub(crate) tensors: Vec<TensorInfo>,
    pub(super) nodes: Vec<Node>,
    /// What runs, in its order. Each item comes after those that it reads from.
    pub(crate) body: Vec<Item>,
    pub(crate) rows: Rows,
    pub(crate) outputs: Vec<Output>,
    /// Tensors that are computed though no output may need them: those that a shape was worked out from,
    /// since that was real work, and changes of state.
    pub(super) kept: Vec<ValueId>,
    /// The inputs that are yet to become state.
    pub(super) carried: Vec<Carried>,
    pub(super) names: HashMap<String, ValueId>,
    pub(crate) dims: BTreeMap<String, usize>,
    pub(crate) batches: Batches,
    /// Those of one micro-batch, if the user has said.
    pub(super) given_samples: Option<NonZero<u64>>,
    /// The IPU of each stage of its pipeline, if it has one.
    pub(crate) stages: Vec<usize>,
    /// The row of the copies to and from I/O tiles, if the host's transfers pass through those.
    pub(crate) io_row: Option<RowId>,
    pub(crate) notes: Vec<Note>,
}

impl Arena {
    pub(crate) fn tensor(&self, id: ValueId) -> &TensorInfo {
        &self.tensors[id.0]
    }

    pub(crate) fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }

    pub(crate) fn node_count(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn ids(&self) -> impl DoubleEndedIterator<Item = ValueId> + use<> {
        (0..self.tensors.len()).map(ValueId)
    }

    pub(super) fn value(&self, id: ValueId) -> Value {
        Value { id, kind: self.tensor(id).kind.clone() }
    }

    pub(crate) fn find(&self, name: &str) -> Result<ValueId> {
        self.names.get(name).copied().ok_or_else(|| {
            let names = self.tensors.iter().map(|tensor| tensor.name.as_str());
            invalid!("there is no tensor `{name}`; {}", suggest(name, names))
        })
    }

    pub(super) fn has_name(&self, name: &str) -> bool {
        self.names.contains_key(name)
    }

    pub(crate) fn maker(&self, id: ValueId) -> Option<&Node> {
        self.maker_id(id).map(|node| self.node(node))
    }

    pub(crate) fn maker_id(&self, id: ValueId) -> Option<NodeId> {
        let Source::Node(node) = self.tensor(id).source else { return None };
        Some(node)
    }

    /// The node that makes a tensor, and which of its outputs that tensor is.
    pub(crate) fn made_as(&self, id: ValueId) -> Option<(NodeId, usize)> {
        let maker = self.maker_id(id)?;
        let slot = self.node(maker).outputs.iter().position(|&output| output == id)?;
        Some((maker, slot))
    }

    /// Whether a tensor gets its layout before any op has computed it.
    pub(crate) fn is_created(&self, id: ValueId) -> bool {
        self.made_as(id)
            .is_none_or(|(maker, slot)| self.node(maker).op.operator.creates_output(slot))
    }

    /// Whether later steps find a tensor where its maker put it, so that no copy can stand for it.
    pub(crate) fn has_fixed_layout(&self, id: ValueId) -> bool {
        self.made_as(id)
            .is_some_and(|(maker, slot)| self.node(maker).op.operator.fixes_layout(slot))
    }
}
