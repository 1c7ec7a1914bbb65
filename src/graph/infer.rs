//! From a file's graph to a typed one: each node is read into ops, and arithmetic on shapes is folded.

use std::collections::{BTreeMap, HashSet};

use super::binding;
use super::fold::Folder;
use super::network::{Label, Network, Source};
use crate::error::{Error, ErrorKind, Place, Result, ensure};
use crate::model::graph::{self, Graph};
use crate::model::settings::Settings;
use crate::names::suggest;
use crate::ops::{self, Args, OpType, reshaped};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// How many unsupported nodes of one type an error names.
const NAMED_NODES: usize = 8;

pub(super) fn pass(graph: &Graph, settings: &Settings) -> Result<Network> {
    let types = op_types(graph)?;
    binding::check_names(graph, settings, None)?;
    let mut network = Network { dims: binding::dims(graph, settings)?, ..Network::default() };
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
    binding::give_values(&mut network, settings, 0)?;
    for (node, op_type) in graph.nodes.iter().zip(types) {
        let label = Label {
            name: node.name.clone(),
            op_type: op_type.name.to_owned(),
            written_at: Some(Place { path: graph.path.clone(), line: node.line }),
            ..Label::default()
        };
        let is_differentiated = node.outputs.iter().any(|name| settings.grad.contains(name));
        let mut folder = Folder {
            network: &mut network,
            label,
            is_differentiated,
            differentiated: &settings.grad,
        };
        read(&mut folder, graph, node, op_type, settings.seed)
            .map_err(|error| folder.label.blame(error))?;
    }
    let mut listed = HashSet::new();
    for name in settings.outputs.as_ref().unwrap_or(&graph.outputs) {
        let id = network.find(name).map_err(|error| error.about("outputs"))?;
        if listed.insert(name) {
            network.outputs.push((name.clone(), id));
        }
    }
    Ok(network)
}

fn read(
    folder: &mut Folder<'_>,
    graph: &Graph,
    node: &graph::Node,
    op_type: &OpType,
    seed: u64,
) -> Result<()> {
    let seed = xxh3_64_with_seed(node.name.as_bytes(), seed);
    let network = &*folder.network;
    let (older_nodes, older_tensors) = (network.nodes.len(), network.tensors.len());
    let named = |name: &String| {
        (!name.is_empty()).then(|| Ok(network.value(network.find(name)?))).transpose()
    };
    let inputs = node.inputs.iter().map(named).collect::<Result<_>>()?;
    let mut args =
        Args::new(inputs, &node.attributes, folder, graph.opset, node.outputs.len(), seed);
    if graph.opset.is_some_and(|opset| opset < 6) {
        // An old hint that an input may be overwritten, which changes no result.
        args.attribute("consumed_inputs");
    }
    let outputs = (op_type.read)(&mut args)?;
    if let Some((attribute, cause)) = args.unread_attribute() {
        let place = Place { path: graph.path.clone(), line: attribute.line };
        return Err(Error::invalid(cause).in_op(&node.name, op_type.name).at(place));
    }
    args.check_input_count()?;
    let named = node.outputs.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    ensure!(named <= outputs.len(), "it has {} outputs, not {named}", outputs.len());
    let mut taken = HashSet::new();
    for (name, mut output) in node.outputs.iter().zip(outputs).filter(|pair| !pair.0.is_empty()) {
        // A tensor has one name and one shape, so an output that is some other tensor becomes its view.
        let is_own =
            output.id.0 >= older_tensors && output.kind == folder.network.tensor(output.id).kind;
        if !is_own || !taken.insert(output.id) {
            output = reshaped(folder, &output, output.shape())?;
        }
        folder.network.rename(output.id, name);
    }
    if let added @ [_, _, ..] = &mut folder.network.nodes[older_nodes..] {
        added.iter_mut().for_each(|node| node.label.is_expansion = true);
    }
    Ok(())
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
        let hint = suggest(op_type, ops::op_types().map(|op| op.name));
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
