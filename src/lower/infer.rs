//! One pass over the graph that finds every type and folds arithmetic on shapes.

use std::collections::{BTreeMap, HashSet};

use super::fold::Folder;
use super::network::{Network, Source};
use super::{backward, binding};
use crate::error::{Error, ErrorKind, Place, Result, ensure};
use crate::model::graph::{self, Graph};
use crate::model::settings::Settings;
use crate::names::suggest;
use crate::ops::{Args, Known, OPS, Op, OpType};
use crate::tensor::shape::checked_len;

/// Literals may grow to this many elements by folding. Larger results stay ops, and are costed.
const MAX_FOLDED_GROWTH: usize = 64;
/// How many unsupported nodes of one type an error names.
const NAMED_NODES: usize = 8;

impl Network {
    pub(crate) fn infer(graph: &Graph, settings: &Settings) -> Result<Self> {
        let types = op_types(graph)?;
        binding::check_names(graph, settings, None)?;
        let mut network = Self { dims: binding::dims(graph, settings)?, ..Self::default() };
        for input in &graph.inputs {
            let kind = binding::input_type(input, settings.values.get(&input.name), &network.dims)?;
            network.add_tensor(&input.name, kind, Source::Input(None));
        }
        for weight in &graph.weights {
            network.add_tensor(
                &weight.name,
                weight.values.kind().clone(),
                Source::Weight(weight.values.clone()),
            );
        }
        network.give_values(settings, 0)?;
        for (node, op_type) in graph.nodes.iter().zip(types) {
            network.infer_node(graph, node, op_type, &settings.grad)?;
        }
        let mut listed = HashSet::new();
        for name in settings.outputs.as_ref().unwrap_or(&graph.outputs) {
            let id = network.find(name).map_err(|error| error.about("outputs"))?;
            if listed.insert(name) {
                network.outputs.push((name.clone(), id));
            }
        }
        let forward = network.tensors.len();
        backward::extend(&mut network, &settings.grad)?;
        network.give_values(settings, forward)?;
        let seeds: Vec<&str> = network.tensors[forward..]
            .iter()
            .filter(|t| matches!(t.source, Source::Input(_)))
            .map(|t| &*t.name)
            .collect();
        binding::check_names(graph, settings, Some(&seeds))?;
        network.mark_live();
        Ok(network)
    }

    /// Fits the given values to the inputs and weights from tensor `first` on.
    fn give_values(&mut self, settings: &Settings, first: usize) -> Result<()> {
        for tensor in &mut self.tensors[first..] {
            let Some(given) = settings.values.get(&tensor.name) else { continue };
            let mut fit = || binding::fit(given, &tensor.name, &tensor.kind, &mut self.notes);
            match &mut tensor.source {
                Source::Input(values) => *values = Some(fit()?),
                Source::Weight(values) => *values = fit()?,
                _ => {}
            }
        }
        Ok(())
    }

    fn infer_node(
        &mut self,
        graph: &Graph,
        node: &graph::Node,
        op_type: &OpType,
        differentiated: &[String],
    ) -> Result<()> {
        let place = |line| Place { path: graph.path.clone(), line };
        let blame = |line, error: Error| error.in_op(&node.name, op_type.name).at(place(line));
        let named = |name: &String| {
            (!name.is_empty()).then(|| Ok(self.value(self.find(name)?))).transpose()
        };
        let inputs = node.inputs.iter().map(named).collect::<Result<_>>()?;
        let mut folder = Folder { network: self, differentiated };
        let mut args =
            Args::new(inputs, &node.attributes, &mut folder, graph.opset, node.outputs.len());
        if graph.opset.is_some_and(|opset| opset < 6) {
            // An old hint that an input may be overwritten, which changes no result.
            args.attribute("consumed_inputs");
        }
        let mut op = (op_type.build)(&mut args).map_err(|error| blame(node.line, error))?;
        if let Some((attribute, cause)) = args.unread_attribute() {
            return Err(blame(attribute.line, Error::invalid(cause)));
        }
        args.check_input_count()
            .and_then(|()| check_outputs(&op, node))
            .map_err(|e| blame(node.line, e))?;

        let is_differentiated = node.outputs.iter().any(|name| differentiated.contains(name));
        if let Some(known) = op.known.take() {
            let source = match known {
                Known::Literal(values) if !is_differentiated => Source::Literal(values),
                Known::Literal(values) | Known::Weight(values) => Source::Weight(values),
            };
            self.add_tensor(
                node.outputs.first().unwrap_or(&node.name),
                op.outputs.remove(0),
                source,
            );
            return Ok(());
        }
        let read: usize = op.inputs.iter().map(|input| input.kind.len()).sum();
        let folds = op
            .inputs
            .iter()
            .all(|input| matches!(self.tensor(input.id).source, Source::Literal(_)))
            && op.outputs.iter().all(|output| output.len() <= read.max(MAX_FOLDED_GROWTH));
        let outputs = self.add_node(
            node.name.clone(),
            op_type.name.to_owned(),
            op,
            &node.outputs,
            Some(place(node.line)),
        );
        if folds && !is_differentiated {
            for (id, values) in outputs.iter().zip(self.evaluate(&outputs)?) {
                self.tensors[id.0].source = Source::Literal(values);
            }
            self.nodes.pop();
        }
        Ok(())
    }
}

fn check_outputs(op: &Op, node: &graph::Node) -> Result<()> {
    let named = node.outputs.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    ensure!(named <= op.outputs.len(), "it has {} outputs, not {named}", op.outputs.len());
    op.outputs.iter().try_for_each(|output| checked_len(&output.shape).map(drop))
}

/// Each node's op type, or one error that names all that are unsupported.
fn op_types(graph: &Graph) -> Result<Vec<&'static OpType>> {
    let mut unsupported = BTreeMap::<_, Vec<String>>::new();
    let mut types = Vec::new();
    for node in &graph.nodes {
        match OpType::find(&node.domain, &node.op_type) {
            Some(op_type) => types.push(op_type),
            None => unsupported
                .entry((&node.domain, &node.op_type))
                .or_default()
                .push(format!("`{}`", node.name)),
        }
    }
    let describe = |((domain, op_type), nodes): ((&String, &String), Vec<String>)| {
        let domain = if domain.is_empty() { String::new() } else { format!("{domain}.") };
        let mut about = nodes[..nodes.len().min(NAMED_NODES)].join(", ");
        if nodes.len() > NAMED_NODES {
            about += &format!(" and {} more", nodes.len() - NAMED_NODES);
        }
        // In a scenario, an unknown type is more likely a slip than a missing op.
        let hint = suggest(op_type, OPS.iter().map(|op| op.name));
        if graph.opset.is_none() && hint.ends_with('?') {
            about += &format!("; {hint}");
        }
        format!("{domain}{op_type} ({about})")
    };
    if unsupported.is_empty() {
        return Ok(types);
    }
    let ops = unsupported.into_iter().map(describe).collect::<Vec<_>>().join(", ");
    let cause = format!("unsupported ops: {ops}; `ipusim ops` lists the supported ones");
    Err(Error::new(ErrorKind::Unsupported, cause).at(&graph.path))
}
