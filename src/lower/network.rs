//! The graph once every type is known: what lowering, search and reports work from.

use std::collections::{BTreeMap, HashMap};

use crate::error::{Error, Place, Result, invalid};
use crate::names::suggest;
use crate::ops::{Op, Value, ValueId};
use crate::tensor::{Array, TensorType};

/// A node's place in its network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct NodeId(pub(crate) usize);

#[derive(Default)]
pub(crate) struct Network {
    pub(crate) tensors: Vec<TensorInfo>,
    /// Each after the nodes that it reads from.
    pub(crate) nodes: Vec<Node>,
    pub(crate) outputs: Vec<(String, ValueId)>,
    pub(crate) dims: BTreeMap<String, usize>,
    pub(crate) notes: Vec<String>,
    pub(super) ids: HashMap<String, ValueId>,
}

pub(crate) struct TensorInfo {
    pub(crate) name: String,
    pub(crate) kind: TensorType,
    pub(crate) source: Source,
    /// Whether anything at run time needs it. Set once the network is complete.
    pub(crate) is_live: bool,
}

/// In an array here, one value with no axes stands for all.
pub(crate) enum Source {
    /// With its values, if they were given.
    Input(Option<Array>),
    Weight(Array),
    /// A small constant, or arithmetic on shapes and such constants.
    Literal(Array),
    Node(NodeId),
}

pub(crate) struct Node {
    pub(crate) name: String,
    pub(crate) op_type: String,
    pub(crate) op: Op,
    pub(crate) outputs: Vec<ValueId>,
    pub(super) place: Option<Place>,
}

impl Node {
    pub(super) fn blame(&self, error: Error) -> Error {
        let error = error.in_op(&self.name, &self.op_type);
        self.place.iter().cloned().fold(error, Error::at)
    }
}

impl Network {
    pub(crate) fn tensor(&self, id: ValueId) -> &TensorInfo {
        &self.tensors[id.0]
    }

    pub(crate) fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }

    pub(crate) fn ids(&self) -> impl DoubleEndedIterator<Item = ValueId> + use<> {
        (0..self.tensors.len()).map(ValueId)
    }

    pub(super) fn value(&self, id: ValueId) -> Value {
        Value { id, kind: self.tensor(id).kind.clone() }
    }

    pub(crate) fn find(&self, name: &str) -> Result<ValueId> {
        self.ids.get(name).copied().ok_or_else(|| {
            let names = self.tensors.iter().map(|tensor| tensor.name.as_str());
            invalid!("there is no tensor `{name}`; {}", suggest(name, names))
        })
    }

    /// The nodes that anything at run time needs, in order, with their ids.
    pub(crate) fn live_nodes(&self) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> {
        let is_live = |node: &Node| node.outputs.iter().any(|&id| self.tensor(id).is_live);
        let all = self.nodes.iter().enumerate().map(|(index, node)| (NodeId(index), node));
        all.filter(move |entry| is_live(entry.1))
    }

    /// Whether a tensor gets its layout before any op has computed it.
    pub(crate) fn is_created(&self, id: ValueId) -> bool {
        match self.tensor(id).source {
            Source::Node(node) => self.node(node).op.has_early_output,
            _ => true,
        }
    }

    pub(super) fn add_tensor(&mut self, name: &str, kind: TensorType, source: Source) -> ValueId {
        let id = ValueId(self.tensors.len());
        self.ids.entry(name.to_owned()).or_insert(id);
        self.tensors.push(TensorInfo { name: name.to_owned(), kind, source, is_live: false });
        id
    }

    /// Outputs that `names` leaves out are named after the node.
    pub(super) fn add_node(
        &mut self,
        name: String,
        op_type: String,
        op: Op,
        names: &[String],
        place: Option<Place>,
    ) -> Vec<ValueId> {
        let node = NodeId(self.nodes.len());
        let add = |(slot, kind): (usize, &TensorType)| {
            let given = names.get(slot).filter(|given| !given.is_empty());
            let name = given.cloned().unwrap_or_else(|| format!("{name}:{slot}"));
            self.add_tensor(&name, kind.clone(), Source::Node(node))
        };
        let outputs: Vec<ValueId> = op.outputs.iter().enumerate().map(add).collect();
        self.nodes.push(Node { name, op_type, op, outputs: outputs.clone(), place });
        outputs
    }

    /// Marks the inputs, and all that the outputs depend on.
    pub(super) fn mark_live(&mut self) {
        self.outputs.iter().for_each(|output| self.tensors[output.1.0].is_live = true);
        for node in self.nodes.iter().rev() {
            if node.outputs.iter().any(|id| self.tensors[id.0].is_live) {
                node.op.inputs.iter().for_each(|input| self.tensors[input.id.0].is_live = true);
            }
        }
        for tensor in &mut self.tensors {
            tensor.is_live |= matches!(tensor.source, Source::Input(_));
        }
    }
}
