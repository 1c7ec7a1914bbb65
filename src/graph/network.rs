//! The graph once every type is known: what lowering, search and reports work from.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use crate::error::{Error, Place, Result, invalid};
use crate::model::weights::Weights;
use crate::names::suggest;
use crate::ops::View;
use crate::ops::{Domain, LoopEnd, LoopStart, Op, Operator, Value, ValueId};
use crate::profile::Note;
use crate::program::{Batches, Sent};
use crate::tensor::{Array, TensorType, TileRange};

/// A node's place in its network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct NodeId(pub(crate) usize);

#[derive(Clone, Default)]
pub(crate) struct Network {
    pub(crate) tensors: Vec<TensorInfo>,
    /// Each after the nodes that it reads from.
    pub(crate) nodes: Vec<Node>,
    pub(crate) outputs: Vec<(String, ValueId)>,
    pub(crate) dims: BTreeMap<String, usize>,
    pub(crate) notes: Vec<Note>,
    pub(crate) batches: Batches,
    /// The IPU of each stage of its pipeline, if it has one.
    pub(crate) stages: Vec<usize>,
    /// For each node, a number that it shares with its equals. Set once the network is complete.
    pub(crate) equals: Vec<usize>,
    /// By a fused op's name, the file's nodes that it stands for.
    pub(crate) fused: HashMap<String, Vec<String>>,
    /// From before any ops were fused, so that generated inputs are the same with and without that.
    pub(super) unfused_domains: Vec<Domain>,
    /// The outputs that the file declares as f32, and that are computed as f16.
    pub(crate) saved_as_f32: HashSet<String>,
    /// By name, the outputs that do not go to the host for each micro-batch.
    pub(super) lasting: HashMap<String, Sent>,
    /// Tensors that a shape was worked out from, and that still run because that was real work.
    pub(super) shape_sources: Vec<ValueId>,
    /// While nodes are added, the starts of the loops that have not ended.
    pub(super) open_loops: Vec<NodeId>,
    pub(super) ids: HashMap<String, ValueId>,
}

#[derive(Clone)]
pub(crate) struct TensorInfo {
    pub(crate) name: String,
    pub(crate) kind: TensorType,
    pub(crate) source: Source,
    /// Its f32 values, if they have been narrowed to f16.
    pub(super) written: Option<Weights>,
    /// Whether anything at run time needs it. Set once the network is complete.
    pub(crate) is_live: bool,
    /// Whether it follows from constants by nothing but views and small arithmetic.
    pub(super) is_constant: bool,
    /// Whether it is one of the model's parameters: an initializer, or an input marked as a weight.
    pub(crate) is_parameter: bool,
    /// The start of the innermost loop that gives it a new value on each trip.
    pub(crate) varies_with: Option<NodeId>,
}

impl TensorInfo {
    pub(super) fn could_be_trained(&self) -> bool {
        self.is_parameter && self.kind.dtype.is_float() && !self.kind.shape.is_empty()
    }

    /// Whether it comes from the host in every run.
    pub(crate) fn is_streamed(&self) -> bool {
        matches!(self.source, Source::Input(_)) && !self.is_parameter
    }
}

/// In an array here, one value with no axes stands for all.
#[derive(Clone)]
pub(crate) enum Source {
    /// With its values, if they were given.
    Input(Option<Array>),
    Weight(Weights),
    /// A small constant, or arithmetic on shapes and such constants.
    Literal(Array),
    Node(NodeId),
}

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) label: Label,
    pub(crate) op: Op,
    pub(crate) outputs: Vec<ValueId>,
}

/// What a node has from the file's node. All that one of those expands into share it, and so share a
/// row of the profile.
#[derive(Clone, Default)]
pub(crate) struct Label {
    pub(crate) name: String,
    pub(crate) op_type: String,
    /// Where it runs, if that is not on the whole machine.
    pub(crate) tiles: Option<TileRange>,
    pub(crate) phase: Phase,
    /// The number of the unit of the forward pass that it is part of, or serves.
    pub(crate) unit: usize,
    /// In a pipeline.
    pub(crate) stage: usize,
    /// Whether it expands into several nodes.
    pub(super) is_expansion: bool,
    pub(super) written_at: Option<Place>,
}

/// The parts of a run, in their order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    /// Weights are copied to the other stages that read them.
    Share,
    /// Sums and counters start.
    Setup,
    #[default]
    Forward,
    Backward,
    /// Gradients are summed over stages and replicas.
    Reduce,
    /// What waits for those sums.
    Update,
}

impl Phase {
    pub(crate) fn is_for_each_batch(self) -> bool {
        matches!(self, Self::Forward | Self::Backward)
    }
}

impl Label {
    /// Its part of the run, in their order: its phase, taking the backward pass for more of the forward
    /// one, and its stage.
    pub(crate) fn part(&self) -> (Phase, usize) {
        if self.phase.is_for_each_batch() { (Phase::Forward, self.stage) } else { (self.phase, 0) }
    }

    /// For a node that a pass adds, and that runs where this one does.
    pub(super) fn beside(&self, name: String, op_type: &str, phase: Phase) -> Self {
        let op_type = op_type.to_owned();
        Self { name, op_type, phase, is_expansion: false, written_at: None, ..*self }
    }

    pub(crate) fn blame(&self, error: Error) -> Error {
        let is_blamed = error.op() == Some(&self.name);
        let error = if is_blamed { error } else { error.in_op(&self.name, &self.op_type) };
        self.written_at.iter().cloned().fold(error, Error::at)
    }
}

impl std::ops::Deref for Node {
    type Target = Label;

    fn deref(&self) -> &Label {
        &self.label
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

    /// Whether anything at run time needs it.
    pub(crate) fn is_live(&self, node: &Node) -> bool {
        node.outputs.iter().any(|&id| self.tensor(id).is_live)
    }

    /// In order, with their ids.
    pub(crate) fn live_nodes(&self) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> {
        let all = self.nodes.iter().enumerate().map(|(index, node)| (NodeId(index), node));
        all.filter(|entry| self.is_live(entry.1))
    }

    /// Whether a tensor gets its layout before any op has computed it.
    pub(crate) fn is_created(&self, id: ValueId) -> bool {
        match self.tensor(id).source {
            Source::Node(node) => {
                let Node { op, outputs, .. } = self.node(node);
                outputs
                    .iter()
                    .position(|&own| own == id)
                    .is_some_and(|slot| op.operator.creates_output(slot))
            }
            _ => true,
        }
    }

    /// The node that ends the loop that a node starts.
    pub(crate) fn end_of(&self, start: NodeId) -> NodeId {
        let counter = self.node(start).outputs[0];
        let ends_it = |node: &Node| node.op.is::<LoopEnd>() && node.op.inputs[0].id == counter;
        NodeId(start.0 + self.nodes[start.0..].iter().position(ends_it).expect("every loop ends"))
    }

    pub(crate) fn sent(&self, output: &str) -> Sent {
        self.lasting.get(output).copied().unwrap_or(Sent::ForEachBatch)
    }

    pub(crate) fn maker(&self, id: ValueId) -> Option<&Node> {
        self.maker_id(id).map(|node| self.node(node))
    }

    pub(crate) fn maker_id(&self, id: ValueId) -> Option<NodeId> {
        let Source::Node(node) = self.tensor(id).source else { return None };
        Some(node)
    }

    /// For each tensor, the label of the node that makes it for a micro-batch, or else of the first
    /// that reads it.
    pub(super) fn homes(&self) -> Vec<Label> {
        let home = |(id, reader): (ValueId, Option<(NodeId, usize)>)| {
            let maker = self.maker(id).filter(|node| node.phase.is_for_each_batch());
            maker
                .or(reader.map(|it| self.node(it.0)))
                .map(|node| node.label.clone())
                .unwrap_or_default()
        };
        self.ids().zip(self.first_readers()).map(home).collect()
    }

    /// For each tensor, the first live node that reads it, and as which input. Those that only prepare
    /// for the forward pass come last.
    pub(crate) fn first_readers(&self) -> Vec<Option<(NodeId, usize)>> {
        let mut first = vec![None; self.tensors.len()];
        let (early, rest): (Vec<_>, Vec<_>) =
            self.live_nodes().rev().partition(|it| it.1.phase < Phase::Forward);
        for (index, node) in early.into_iter().chain(rest) {
            for (at, input) in node.op.inputs.iter().enumerate().rev() {
                first[input.id.0] = Some((index, at));
            }
        }
        first
    }

    pub(super) fn add_tensor(&mut self, name: &str, kind: TensorType, source: Source) -> ValueId {
        let id = ValueId(self.tensors.len());
        self.ids.entry(name.to_owned()).or_insert(id);
        let is_constant = matches!(source, Source::Weight(_) | Source::Literal(_));
        self.tensors.push(TensorInfo {
            name: name.to_owned(),
            kind,
            source,
            written: None,
            is_live: false,
            is_constant,
            is_parameter: false,
            varies_with: None,
        });
        id
    }

    /// A tensor that is named after the node that makes it, with `from` or another number that is free.
    pub(super) fn add_unnamed(
        &mut self,
        label: &Label,
        from: usize,
        kind: TensorType,
        source: Source,
    ) -> Value {
        let mut names = [from]
            .into_iter()
            .chain(self.tensors.len()..)
            .map(|number| format!("{}:{number}", label.name));
        let name = names.find(|name| !self.ids.contains_key(name)).unwrap_or_default();
        let id = self.add_tensor(&name, kind, source);
        self.value(id)
    }

    pub(super) fn add_node(&mut self, label: &Label, op: Op) -> Vec<Value> {
        let id = NodeId(self.nodes.len());
        let varies_with = if op.is::<LoopStart>() {
            self.open_loops.push(id);
            Some(id)
        } else if op.is::<LoopEnd>() {
            self.open_loops.pop();
            self.open_loops.last().copied()
        } else {
            op.inputs.iter().filter_map(|input| self.tensor(input.id).varies_with).max()
        };
        let source = Source::Node(id);
        let add = |(slot, kind): (usize, &TensorType)| {
            self.add_unnamed(label, slot, kind.clone(), source.clone())
        };
        let outputs: Vec<Value> = op.outputs.iter().enumerate().map(add).collect();
        outputs.iter().for_each(|output| self.tensors[output.id.0].varies_with = varies_with);
        self.nodes.push(Node {
            label: label.clone(),
            op,
            outputs: outputs.iter().map(|y| y.id).collect(),
        });
        outputs
    }

    /// Adds a node, and gives its first output.
    pub(super) fn add(
        &mut self,
        label: &Label,
        operator: impl Operator,
        inputs: &[ValueId],
    ) -> Result<ValueId> {
        let inputs: Vec<_> = inputs.iter().map(|&id| self.value(id)).collect();
        let op = Op::new(operator, &Vec::from_iter(&inputs)).map_err(|error| label.blame(error))?;
        Ok(self.add_node(label, op)[0].id)
    }

    /// Another tensor that shows the same elements.
    pub(super) fn add_alias(&mut self, label: &Label, id: ValueId) -> Result<ValueId> {
        self.add(label, View::Reshape(self.tensor(id).kind.shape.clone()), &[id])
    }

    /// Gives a node one more input and one more output, which `change` tells its operator of.
    pub(super) fn extend<T: Operator + Clone>(
        &mut self,
        id: NodeId,
        input: ValueId,
        change: impl FnOnce(&mut T),
    ) -> Result<ValueId> {
        let Node { label, op, outputs } = self.node(id).clone();
        let mut operator = op.as_a::<T>().expect("the node has that operator").clone();
        let input = self.value(input);
        change(&mut operator);
        let op = Op::new(operator, &op.inputs.iter().chain([&input]).collect::<Vec<_>>())?;
        let added = self
            .add_unnamed(&label, outputs.len(), op.outputs[outputs.len()].clone(), Source::Node(id))
            .id;
        self.tensors[added.0].varies_with = self.tensor(outputs[0]).varies_with;
        self.nodes[id.0].op = op;
        self.nodes[id.0].outputs.push(added);
        Ok(added)
    }

    pub(super) fn rename(&mut self, id: ValueId, name: &str) {
        self.ids.remove(&std::mem::replace(&mut self.tensors[id.0].name, name.to_owned()));
        self.ids.insert(name.to_owned(), id);
    }

    /// Gives a tensor that a pass has made a better name, unless another has it.
    pub(super) fn offer_name(&mut self, id: ValueId, name: &str) {
        if !self.ids.contains_key(name) {
            self.rename(id, name);
        }
    }

    /// Reads the weights that a run with values needs, but for those that it can take from their files.
    pub(crate) fn read_weights(&self) -> Result<()> {
        for tensor in self.tensors.iter().filter(|tensor| tensor.is_live) {
            if let Source::Weight(values) = &tensor.source
                && values.place_to_stream().is_none()
            {
                let needs = format!(
                    "a run with values needs the weight `{}`, though --cost-only does not",
                    tensor.name
                );
                values.read().map_err(|error| error.about(needs))?;
            }
        }
        Ok(())
    }

    /// Marks the inputs, and all that the outputs depend on.
    pub(super) fn mark_live(&mut self) {
        self.tensors.iter_mut().for_each(|tensor| tensor.is_live = false);
        for id in self.outputs.iter().map(|output| &output.1).chain(&self.shape_sources) {
            self.tensors[id.0].is_live = true;
        }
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

/// A line for each node, to read what a pass did.
impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = |ids: &mut dyn Iterator<Item = ValueId>| {
            ids.map(|id| &*self.tensor(id).name).collect::<Vec<_>>().join(", ")
        };
        for Node { label, op, outputs } in &self.nodes {
            let inputs = names(&mut op.inputs.iter().map(|input| input.id));
            write!(f, "{} = {}({inputs})", names(&mut outputs.iter().copied()), label.op_type)?;
            label.tiles.iter().try_for_each(|on| write!(f, " on {}..{}", on.start, on.end))?;
            writeln!(f)?;
        }
        Ok(())
    }
}
