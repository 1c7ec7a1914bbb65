//! Reading a file's nodes into ops, and folding arithmetic on shapes as they come.

mod statistics;
mod widths;

use std::collections::HashMap;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use self::statistics::Statistic;
use super::draft::Draft;
use super::node::Label;
use super::precision::Narrowing;
use super::tensor::{Origin, Source};
use super::trainable::{Learning, Trainable};
use crate::error::{Error, Place, Result, ensure, invalid, unsupported, within_limit};
use crate::model::graph::{Graph, MAX_NODES, Node};
use crate::model::settings::Settings;
use crate::model::weights::Weights;
use crate::ops::{
    Args, Constants, Custom, Known, MAX_LITERAL, Mark, Net, Op, OpType, Role, Value, ValueId,
    reshaped,
};
use crate::tensor::{Array, DType, Fingerprint, TensorType};
use crate::tiles::{Row, RowId, Target};

/// Some exporters write axes, indices and exponents as weights, of at most this many elements.
const MAX_ATTRIBUTE_WEIGHT: usize = 16;
/// The most times that nodes are read, which a loop that must be unrolled does on every trip.
const MAX_READS: usize = 2 * MAX_NODES;

pub(super) struct Reader<'a> {
    draft: &'a mut Draft,
    graph: &'a Graph,
    settings: &'a Settings,
    target: &'a Target,
    narrowing: Option<&'a Narrowing<'a>>,
    trainable: &'a Trainable<'a>,
    statistics: Vec<Statistic<'a>>,
    /// Each cast that widens an input of the node that is being read, and that input.
    widened: Vec<(ValueId, ValueId)>,
    /// The outputs of the ops that nodes share, by each op's signature and inputs.
    shared: HashMap<Fingerprint, Vec<Value>>,
    /// The row of each of the file's nodes, by its name.
    rows: HashMap<&'a str, RowId>,
    /// How often the draft holds each row's node.
    readings: Vec<usize>,
    /// How often any node was read, counting what was taken out again.
    reads: usize,
    /// The node that is being read, after those whose bodies it is in.
    open: Vec<(&'a Node, Label)>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        draft: &'a mut Draft,
        graph: &'a Graph,
        settings: &'a Settings,
        target: &'a Target,
        narrowing: Option<&'a Narrowing<'a>>,
        trainable: &'a Trainable<'a>,
    ) -> Self {
        let mut rows = HashMap::new();
        for node in graph.all_nodes() {
            let op_type = OpType::find(&node.domain, &node.op_type)
                .map_or(&*node.op_type, |found| found.name);
            let row = Row {
                name: node.name.clone(),
                op_type: op_type.to_owned(),
                module: node.module().to_owned(),
                ..Row::default()
            };
            rows.insert(&*node.name, draft.rows.add(row).id);
        }
        let readings = vec![0; rows.len()];
        Self {
            draft,
            graph,
            settings,
            target,
            narrowing,
            trainable,
            statistics: Vec::new(),
            widened: Vec::new(),
            shared: HashMap::new(),
            rows,
            readings,
            reads: 0,
            open: Vec::new(),
        }
    }

    pub(super) fn read(&mut self, node: &'a Node) -> Result<()> {
        let row = self.draft.rows.get(self.rows[&*node.name]).clone();
        let label = Label {
            written_at: Some(self.place(node.line)),
            ..Label::new(row, Default::default())
        };
        self.open.push((node, label));
        let done = self.expand().map_err(|error| self.label().blame(error));
        self.open.pop();
        self.widened.clear();
        done
    }

    fn node(&self) -> &'a Node {
        self.open[self.open.len() - 1].0
    }

    fn label(&self) -> &Label {
        &self.open[self.open.len() - 1].1
    }

    fn place(&self, line: Option<usize>) -> Place {
        Place { path: self.graph.path.clone(), line }
    }

    fn named(&mut self, name: &str) -> Result<Value> {
        self.as_operand(self.draft.value(self.draft.find(name)?))
    }

    /// Adds the ops that the node stands for.
    fn expand(&mut self) -> Result<()> {
        self.reads += 1;
        within_limit!(
            self.reads <= MAX_READS,
            "unrolled, the model is over the limit of {MAX_READS} ops"
        );
        let node = self.node();
        let opset = self.graph.opset;
        let mut inputs = Vec::new();
        for name in &node.inputs {
            inputs.push(if name.is_empty() { None } else { Some(self.named(name)?) });
        }
        let before = self.mark();
        // A loop that is unrolled reads a node once for each trip, and each must draw anew.
        let reading = self.readings[self.label().row.id.0] as u64;
        let seed = xxh3_64_with_seed(node.name.as_bytes(), self.settings.seed() ^ (reading << 32));
        let row = self.label().row.clone();
        let settings = self.settings;
        let target = self.target;
        let mut args = Args::new(inputs, &node.attributes, self, opset, &node.outputs, seed);
        if opset.is_some_and(|opset| opset < 6) {
            // This old hint that an input may be overwritten changes no result.
            args.attribute("consumed_inputs");
        }
        let outputs = if let Some(own) = settings.ops.find(&node.domain, &node.op_type) {
            let asked = |name: &String| settings.layouts.get(name)?.read().ok();
            let asked: Vec<_> = node.inputs.iter().map(asked).collect();
            let places = settings.place.iter().filter_map(|rule| rule.location.tiles(target).ok());
            let tile_counts: Vec<_> =
                places.map(|tiles| tiles.len()).chain([target.tiles]).collect();
            own.read(&mut args, &asked, target, &tile_counts)?
        } else {
            let op_type = OpType::find(&node.domain, &node.op_type);
            (op_type.ok_or_else(|| unsupported!("{}", node.op_type))?.read)(&mut args)?
        };
        if let Some((attribute, cause)) = args.unread_attribute() {
            let line = attribute.line;
            return Err(row.blame(Error::invalid(cause)).at(self.place(line)));
        }
        args.check_input_count()?;
        let named = args.named_outputs;
        ensure!(named <= outputs.len(), "it has {} outputs, not {named}", outputs.len());
        self.name_outputs(outputs, before)?;

        if let added @ [_, _, ..] = &mut self.draft.nodes[before.nodes..] {
            for own in added.iter_mut().filter(|added| added.row.id == row.id) {
                own.label.is_expansion = true;
            }
        }
        Ok(())
    }

    /// Makes each output a tensor of its own, with the name that the file gives it.
    fn name_outputs(&mut self, outputs: Vec<Value>, before: Mark) -> Result<()> {
        let names = &self.node().outputs;
        let is_new = |id: ValueId| id.0 >= before.tensors;
        for name in names {
            // TensorFlow calls a node's outputs `NODE:N`, which an inner tensor may have taken.
            if let Some(&inner) = self.draft.names.get(name).filter(|&&id| is_new(id)) {
                self.draft.rename(inner, &format!("{name}'"));
            }
        }
        let row = self.label().row.id;
        let reading = self.readings[row.0];
        self.readings[row.0] += 1;
        for (slot, (name, mut output)) in names.iter().zip(outputs).enumerate() {
            if name.is_empty() {
                continue;
            }
            // A tensor has one name and one shape, so an output that is another tensor becomes its view.
            let tensor = self.draft.tensor(output.id);
            if !is_new(output.id) || tensor.origin != Origin::Added || output.kind != tensor.kind {
                output = reshaped(self, &output, output.shape())?;
            }
            let origin = Origin::Output { row, reading, slot };
            let id = self.as_stored(output.id, name, origin)?;
            let tensor = self.draft.tensor_mut(id);
            tensor.origin = origin;
            tensor.learning = self.trainable.learning_of(name);
            if tensor.is_trained() {
                tensor.make_parameter();
            }
            self.draft.rename(id, name);
        }
        Ok(())
    }

    /// Whether the gradient of one of the node's outputs is wanted, so that it must stay a tensor.
    fn is_differentiated(&self) -> bool {
        self.node().outputs.iter().any(|name| {
            self.settings.grad.contains(name)
                || self.trainable.learning_of(name) == Learning::Trained
        })
    }
}

impl Net for Reader<'_> {
    fn add(&mut self, mut op: Op) -> Result<Vec<Value>> {
        self.skip_widening(&mut op);
        let mut kinds = op.inputs.iter().map(|input| &input.kind).chain(&op.outputs);
        let is_small = kinds.all(|kind| kind.len() <= MAX_LITERAL);
        let inputs = || op.inputs.iter().map(|input| self.draft.tensor(input.id));
        let is_foldable = op.can_be_repeated()
            && !op.is::<Custom>()
            && inputs().all(|input| input.is_foldable)
            && (is_small || op.inputs.is_empty() || op.role(0) == Role::Unwinds);
        let folds_now = is_foldable
            && is_small
            && !self.is_differentiated()
            && inputs().all(|input| matches!(input.source, Source::Literal(_)));

        let label = self.label().clone();
        let outputs = self.draft.add_node(&label, op);
        let ids: Vec<ValueId> = outputs.iter().map(|output| output.id).collect();
        for &id in &ids {
            self.draft.tensor_mut(id).is_foldable = is_foldable;
        }
        if folds_now {
            for (&id, values) in ids.iter().zip(self.draft.evaluate(&ids)?) {
                self.draft.tensor_mut(id).make_literal(values);
            }
            self.draft.remove_last_node();
        }
        Ok(outputs)
    }

    fn constant(&mut self, kind: TensorType, values: Known) -> Value {
        let source = match values {
            Known::Literal(values) if !self.is_differentiated() => Source::Literal(values),
            Known::Literal(values) | Known::Weight(values) => Source::Weight(Weights::Held(values)),
            Known::Seed(seed) => Source::Seed(seed),
        };
        self.draft.add_unnamed(&self.node().name, 0, kind, source)
    }
}

impl Constants for Reader<'_> {
    fn fold(&mut self, value: ValueId) -> Result<Array> {
        let tensor = self.draft.tensor(value);
        ensure!(tensor.varies_with.is_none(), "it changes from one trip of a loop to the next");
        let exact = self.narrowing.and_then(|narrowing| narrowing.folded(tensor.origin));
        let known = exact.or(tensor.folded.as_ref()).cloned().or_else(|| self.literal(value));
        if !tensor.is_foldable {
            self.draft.kept.push(value);
        }
        let values = match known {
            Some(values) => values,
            None => self.draft.evaluate(&[value])?.remove(0),
        };
        self.draft.tensor_mut(value).folded = Some(values.clone());
        Ok(values)
    }

    fn known(&mut self, value: ValueId) -> Option<Array> {
        let tensor = self.draft.tensor(value);
        match &tensor.source {
            _ if !tensor.is_foldable => None,
            // Indices of any size are read as they are, since nothing has to be worked out.
            Source::Weight(values)
                if tensor.kind.dtype.is_integer() && values.kind() == &tensor.kind =>
            {
                values.read().ok().cloned()
            }
            _ => self.fold(value).ok(),
        }
    }

    fn literal(&self, value: ValueId) -> Option<Array> {
        let tensor = self.draft.tensor(value);
        if tensor.is_trained() || self.settings.grad.contains(&tensor.name) {
            return None;
        }
        let values = match (&tensor.source, &tensor.written) {
            (Source::Literal(values), None) => values,
            (Source::Literal(_), Some(written)) => written.read().ok()?,
            (Source::Weight(values), written) if tensor.kind.len() <= MAX_ATTRIBUTE_WEIGHT => {
                written.as_ref().unwrap_or(values).read().ok()?
            }
            _ => return None,
        };
        (values.shape() == tensor.kind.shape).then(|| values.clone())
    }

    fn given(&self, value: ValueId) -> Vec<Array> {
        let tensor = self.draft.tensor(value);
        match &tensor.source {
            Source::Input(Some(values)) if tensor.kind.len() <= MAX_LITERAL => {
                if values.shape() == tensor.kind.shape {
                    return vec![values.clone()];
                }
                (0..values.shape()[0]).map(|batch| values.slice(batch)).collect()
            }
            _ => Vec::new(),
        }
    }

    fn stored_type(&self, declared: DType) -> DType {
        let is_narrow =
            self.narrowing.is_some_and(|narrowing| !narrowing.islands.has_node(self.node()));
        if declared == DType::F32 && is_narrow { DType::F16 } else { declared }
    }

    fn statistic(&mut self, input: usize, given: &Value) -> Option<Value> {
        self.statistic_of(input, given)
    }

    fn update_statistic(&mut self, input: usize, values: &Value) -> Result<()> {
        self.assign_statistic(input, values)
    }

    fn ops_since(&self, mark: Mark) -> Vec<Op> {
        self.draft.nodes[mark.nodes..].iter().map(|node| node.op.clone()).collect()
    }

    fn maker(&self, value: ValueId) -> Option<Op> {
        Some(self.draft.maker(value)?.op.clone())
    }

    fn note_batch_axis(&mut self, value: ValueId, axis: usize) {
        self.draft.tensor_mut(value).batch_axis.get_or_insert(axis);
    }

    fn body(&mut self, name: &str, inputs: &[Value]) -> Result<Vec<Value>> {
        let body = self.node().bodies.iter().find(|body| body.name == name);
        let body = body.ok_or_else(|| {
            invalid!("it needs the subgraph `{name}`, which only an ONNX model can hold")
        })?;
        let expected = body.inputs.len();
        ensure!(expected == inputs.len(), "`{name}` takes {expected} inputs, not {}", inputs.len());
        for (name, input) in body.inputs.iter().zip(inputs) {
            let is_as_stored = input.kind == self.draft.tensor(input.id).kind;
            let id = if is_as_stored { input.id } else { reshaped(self, input, input.shape())?.id };
            self.draft.names.insert(name.clone(), id);
            if let Some(declared) =
                self.narrowing.and_then(|narrowing| narrowing.declared_type_of(name))
            {
                self.draft.tensor_mut(id).declared = declared;
            }
        }
        for node in &body.nodes {
            self.read(node)?;
        }
        body.outputs.iter().map(|name| self.named(name)).collect()
    }

    fn add_shared(&mut self, op: Op) -> Result<Vec<Value>> {
        // What a body makes is not seen outside it, and may be taken out again.
        if self.open.len() > 1 {
            return self.add(op);
        }
        let inputs: Vec<_> = op.inputs.iter().map(|input| input.id).collect();
        let key = Fingerprint::of((op.signature(), inputs));
        if let Some(outputs) = self.shared.get(&key) {
            return Ok(outputs.clone());
        }
        let outputs = self.add(op)?;
        self.shared.insert(key, outputs.clone());
        Ok(outputs)
    }

    fn mark(&self) -> Mark {
        self.draft.mark()
    }

    fn rewind(&mut self, mark: Mark) {
        for tensor in self.draft.tensors[mark.tensors..].iter().rev() {
            if let Origin::Output { row, reading, .. } = tensor.origin {
                self.readings[row.0] = reading;
            }
        }
        self.draft.rewind(mark);
        self.widened.clear();
        self.forget_rewound_statistics();
    }
}
