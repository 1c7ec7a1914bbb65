//! Reading a file's nodes into ops, and folding arithmetic on shapes as they come.

use std::collections::{BTreeSet, HashSet};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::network::{Label, Network, Source};
use super::precision::Reading;
use crate::error::{Error, Place, Result, ensure, invalid, unsupported, within_limit};
use crate::model::graph::{Body, Graph, MAX_NODES, Node};
use crate::model::settings::Settings;
use crate::model::weights::Weights;
use crate::ops::{
    Args, Constants, Guard, Known, LoopEnd, LoopStart, MAX_LITERAL, Mark, Net, Op, OpType, Role,
    Value, ValueId, converted, reshaped,
};
use crate::profile::Note;
use crate::tensor::{Array, DType, TensorType};

/// Some exporters write axes, indices and exponents as weights, of at most this many elements.
const MAX_ATTRIBUTE_WEIGHT: usize = 16;
/// The most times that nodes are read, which a loop that must be unrolled does on every trip.
const MAX_READS: usize = 2 * MAX_NODES;

pub(super) struct Reader<'a> {
    network: &'a mut Network,
    graph: &'a Graph,
    settings: &'a Settings,
    /// The node in hand, and its label.
    node: Option<&'a Node>,
    label: Label,
    reads: usize,
    reading: Reading<'a>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        network: &'a mut Network,
        graph: &'a Graph,
        settings: &'a Settings,
        reading: Reading<'a>,
    ) -> Self {
        Self { network, graph, settings, node: None, label: Label::default(), reads: 0, reading }
    }

    pub(super) fn read(&mut self, node: &'a Node) -> Result<()> {
        let op_type = OpType::find(&node.domain, &node.op_type)
            .ok_or_else(|| unsupported!("{}", node.op_type))?;
        let label = Label {
            name: node.name.clone(),
            op_type: op_type.name.to_owned(),
            written_at: Some(self.place(node.line)),
            ..Label::default()
        };
        let outer = (self.node.replace(node), std::mem::replace(&mut self.label, label));
        let done = self.read_as(node, op_type).map_err(|error| self.label.blame(error));
        (self.node, self.label) = outer;
        done
    }

    fn place(&self, line: Option<usize>) -> Place {
        Place { path: self.graph.path.clone(), line }
    }

    fn named(&self, name: &str) -> Result<Value> {
        Ok(self.network.value(self.network.find(name)?))
    }

    fn read_as(&mut self, node: &'a Node, op_type: &OpType) -> Result<()> {
        self.reads += 1;
        within_limit!(
            self.reads <= MAX_READS,
            "unrolled, the model is over the limit of {MAX_READS} ops"
        );
        let older = self.mark();
        let opset = self.graph.opset;
        let given = |name: &String| (!name.is_empty()).then(|| self.named(name)).transpose();
        let inputs = node.inputs.iter().map(given).collect::<Result<_>>()?;
        let seed = xxh3_64_with_seed(node.name.as_bytes(), self.settings.seed);
        let mut args = Args::new(inputs, &node.attributes, self, opset, &node.outputs, seed);
        if opset.is_some_and(|opset| opset < 6) {
            // An old hint that an input may be overwritten, which changes no result.
            args.attribute("consumed_inputs");
        }
        let outputs = (op_type.read)(&mut args)?;
        if let Some((line, cause)) =
            args.unread_attribute().map(|(attribute, cause)| (attribute.line, cause))
        {
            return Err(Error::invalid(cause).in_op(&node.name, op_type.name).at(self.place(line)));
        }
        args.check_input_count()?;
        let named = args.named_outputs;
        ensure!(named <= outputs.len(), "it has {} outputs, not {named}", outputs.len());
        for name in &node.outputs {
            // TensorFlow calls a node's outputs `NODE:N`, which an inner tensor may have taken.
            if let Some(&inner) = self.network.ids.get(name).filter(|id| id.0 >= older.tensors) {
                self.network.rename(inner, &format!("{name}'"));
            }
        }
        let mut taken = HashSet::new();
        for (name, mut output) in node.outputs.iter().zip(outputs).filter(|pair| !pair.0.is_empty())
        {
            // A tensor has one name and one shape, so an output that is some other tensor becomes its view.
            let tensor = self.network.tensor(output.id);
            let is_own =
                output.id.0 >= older.tensors && tensor.name.starts_with(&format!("{}:", node.name));
            if !is_own || output.kind != tensor.kind || !taken.insert(output.id) {
                output = reshaped(self, &output, output.shape())?;
            }
            output = self.in_precision(output, name)?;
            self.network.rename(output.id, name);
        }
        if let added @ [_, _, ..] = &mut self.network.nodes[older.nodes..] {
            added
                .iter_mut()
                .filter(|it| it.name == node.name)
                .for_each(|it| it.label.is_expansion = true);
        }
        Ok(())
    }

    /// A node's own output as it is stored. A literal is worked out in the declared types and narrowed
    /// last, so that sizes and indices that pass through floats stay exact.
    fn in_precision(&mut self, output: Value, name: &str) -> Result<Value> {
        let tensor = &mut self.network.tensors[output.id.0];
        match (&mut self.reading, &mut tensor.source) {
            (Reading::Recording(folds), Source::Literal(values)) => {
                folds.insert((self.reads, name.to_owned()), values.clone());
            }
            (Reading::Halving(folds), source) => {
                let exact = folds.get(&(self.reads, name.to_owned()));
                if let (Some(exact), Source::Literal(values)) = (exact, source) {
                    (*values, tensor.kind) = (exact.clone(), exact.kind().clone());
                }
                tensor.halve();
                let output = self.network.value(output.id);
                let dtype = self.stored_type(output.dtype());
                return converted(self, &output, dtype);
            }
            _ => {}
        }
        Ok(output)
    }

    /// Small constants are left out unless they are asked for, since shapes may follow from them.
    fn may_have_gradient(&self, value: &Value) -> bool {
        let tensor = self.network.tensor(value.id);
        let wanted = &self.settings.grad;
        let is_small_constant = tensor.is_constant && value.kind.len() <= MAX_LITERAL;
        let trains = self.settings.deployment.train.is_some();
        (trains || !wanted.is_empty())
            && value.dtype().is_float()
            && (trains || !is_small_constant || wanted.contains(&tensor.name))
    }

    /// Whether the gradient of an output of the node in hand is wanted, so that it must stay a tensor.
    fn is_differentiated(&self) -> bool {
        self.node
            .iter()
            .flat_map(|node| &node.outputs)
            .any(|name| self.settings.grad.contains(name))
    }
}

impl Net for Reader<'_> {
    fn add(&mut self, op: Op) -> Result<Vec<Value>> {
        let kinds = op.inputs.iter().map(|input| &input.kind).chain(&op.outputs);
        let is_small = kinds.map(TensorType::len).all(|len| len <= MAX_LITERAL)
            && !op.is::<LoopStart>()
            && !op.is::<LoopEnd>();
        let inputs = || op.inputs.iter().map(|input| self.network.tensor(input.id));
        let folds = is_small
            && !self.is_differentiated()
            && inputs().all(|input| matches!(input.source, Source::Literal(_)));
        let is_constant = inputs().all(|input| input.is_constant)
            && (is_small
                || (op.inputs.is_empty() && !op.is::<LoopStart>())
                || op.inputs.first().is_some_and(|_| op.role(0) == Role::Unwinds));
        let outputs = self.network.add_node(&self.label, op);
        outputs
            .iter()
            .for_each(|output| self.network.tensors[output.id.0].is_constant = is_constant);
        if folds {
            let ids: Vec<ValueId> = outputs.iter().map(|output| output.id).collect();
            for (id, values) in ids.iter().zip(self.network.evaluate(&ids)?) {
                self.network.tensors[id.0].source = Source::Literal(values);
            }
            self.network.nodes.pop();
        }
        Ok(outputs)
    }

    fn constant(&mut self, kind: TensorType, values: Known) -> Value {
        let source = match values {
            Known::Literal(values) if !self.is_differentiated() => Source::Literal(values),
            Known::Literal(values) | Known::Weight(values) => Source::Weight(Weights::Held(values)),
        };
        self.network.add_unnamed(&self.label, 0, kind, source)
    }
}

impl Constants for Reader<'_> {
    fn fold(&mut self, value: ValueId) -> Result<Array> {
        let tensor = self.network.tensor(value);
        ensure!(tensor.varies_with.is_none(), "it changes from one trip of a loop to the next");
        let key = (self.reads, tensor.name.clone());
        if !tensor.is_constant {
            self.network.shape_sources.push(value);
        }
        let exact = match &self.reading {
            Reading::Halving(folds) => folds.get(&key).cloned(),
            _ => None,
        };
        let values = match exact.or_else(|| self.literal(value)) {
            Some(values) => values,
            None => self.network.evaluate(&[value])?.remove(0),
        };
        if let Reading::Recording(folds) = &mut self.reading {
            folds.insert(key, values.clone());
        }
        Ok(values)
    }

    fn stored_type(&self, declared: DType) -> DType {
        let is_halved = declared == DType::F32 && matches!(self.reading, Reading::Halving(_));
        if is_halved { DType::F16 } else { declared }
    }

    fn is_weight(&self, value: ValueId) -> bool {
        let tensor = self.network.tensor(value);
        tensor.is_parameter || tensor.is_constant
    }

    fn maker(&self, value: ValueId) -> Option<Op> {
        let Source::Node(node) = self.network.tensor(value).source else { return None };
        Some(self.network.node(node).op.clone())
    }

    fn body(&mut self, name: &str, inputs: &[Value]) -> Result<Vec<Value>> {
        let body = self.node.iter().flat_map(|node| &node.bodies).find(|body| body.name == name);
        let body = body.ok_or_else(|| {
            invalid!("it needs the subgraph `{name}`, which only an ONNX model can hold")
        })?;
        ensure!(
            body.inputs.len() == inputs.len(),
            "`{name}` takes {} inputs, not {}",
            body.inputs.len(),
            inputs.len()
        );
        for (name, input) in body.inputs.iter().zip(inputs) {
            let is_as_stored = input.kind == self.network.tensor(input.id).kind;
            let id = if is_as_stored { input.id } else { reshaped(self, input, input.shape())?.id };
            self.network.ids.insert(name.clone(), id);
        }
        body.nodes.iter().try_for_each(|node| self.read(node))?;
        body.outputs.iter().map(|name| self.named(name)).collect()
    }

    fn guarded_body(&mut self, name: &str, guard: &Guard<'_>) -> Result<Vec<Value>> {
        let bodies = self.node.into_iter().flat_map(|node| &node.bodies);
        let captured = bodies.filter(|body| body.name == name).flat_map(Body::captures);
        let mut guarded = Vec::new();
        for tensor in BTreeSet::from_iter(captured) {
            let value = self.named(tensor)?;
            if self.may_have_gradient(&value) {
                guarded.push((tensor, value.id, guard(self, &value)?.id));
            }
        }
        self.network.ids.extend(guarded.iter().map(|&(name, _, inner)| (name.to_owned(), inner)));
        let outputs = self.body(name, &[]);
        self.network.ids.extend(guarded.iter().map(|&(name, outer, _)| (name.to_owned(), outer)));
        outputs
    }

    fn note_both_branches(&mut self) {
        let note = Note::BothBranches(self.label.name.clone());
        if !self.network.notes.contains(&note) {
            self.network.notes.push(note);
        }
    }

    fn mark(&self) -> Mark {
        Mark { nodes: self.network.nodes.len(), tensors: self.network.tensors.len() }
    }

    fn rewind(&mut self, Mark { nodes, tensors }: Mark) {
        let network = &mut *self.network;
        network.nodes.truncate(nodes);
        network.open_loops.retain(|start| start.0 < nodes);
        network.shape_sources.retain(|id| id.0 < tensors);
        network.tensors.truncate(tensors);
        network.ids.retain(|_, id| id.0 < tensors);
    }

    fn known(&mut self, value: ValueId) -> Option<Array> {
        self.network.tensor(value).is_constant.then(|| self.fold(value).ok())?
    }

    fn literal(&self, value: ValueId) -> Option<Array> {
        let tensor = self.network.tensor(value);
        match &tensor.source {
            Source::Literal(values) => {
                tensor.written.as_ref().map_or(Some(values), |it| it.read().ok())
            }
            Source::Weight(values) if tensor.kind.len() <= MAX_ATTRIBUTE_WEIGHT => {
                tensor.written.as_ref().unwrap_or(values).read().ok()
            }
            _ => None,
        }
        .filter(|values| {
            let is_trained = self.settings.deployment.train.is_some() && tensor.could_be_trained();
            values.shape() == tensor.kind.shape
                && !is_trained
                && !self.settings.grad.contains(&tensor.name)
        })
        .cloned()
    }
}
