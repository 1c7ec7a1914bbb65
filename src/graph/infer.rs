//! From a file's graph to a typed one.

use std::collections::HashSet;

use super::binding;
use super::cut::Cut;
use super::network::{Network, Source, TensorInfo};
use super::precision::{self, Folds, Reading};
use super::reader::Reader;
use crate::error::Result;
use crate::model::graph::Graph;
use crate::model::settings::Settings;
use crate::profile::Note;
use crate::program::Batches;
use crate::tensor::DType;

/// The newest version of `ai.onnx` whose ops have been read.
const NEWEST_OPSET: i64 = 29;

pub(super) fn pass(graph: &Graph, settings: &Settings) -> Result<Network> {
    if settings.precision()? == DType::F32 {
        return read(graph, settings, Reading::AsWritten);
    }
    let mut folds = Folds::new();
    let declared = read(graph, settings, Reading::Recording(&mut folds))?;
    let mut network = read(graph, settings, Reading::Halving(&folds))
        .map_err(|error| error.about("with --precision f16"))?;
    precision::finish(&mut network, &declared, &settings.grad);
    Ok(network)
}

fn read(graph: &Graph, settings: &Settings, reading: Reading<'_>) -> Result<Network> {
    let cut = Cut::of(graph, settings)?;
    binding::check_names(graph, settings, None)?;
    let batches =
        Batches { pipeline: settings.deployment.pipeline, replicas: settings.deployment.replicas };
    let mut network =
        Network { dims: binding::dims(graph, settings, batches)?, batches, ..Network::default() };
    if let Some(version) = graph.opset.filter(|&version| version > NEWEST_OPSET) {
        network.notes.push(Note::NewerOpset { version, known: NEWEST_OPSET });
    }
    for input in graph.inputs.iter().filter(|input| cut.needs(&input.name)) {
        let kind =
            binding::input_type(input, settings.values.get(&input.name), &network.dims, batches)?;
        let id = network.add_tensor(&input.name, kind, Source::Input(None));
        network.tensors[id.0].is_parameter = input.is_weight;
    }
    for weight in &graph.weights {
        let id = network.add_tensor(
            &weight.name,
            weight.values.kind().clone(),
            Source::Weight(weight.values.clone()),
        );
        network.tensors[id.0].is_parameter = true;
    }
    binding::give_values(&mut network, settings, 0)?;
    if matches!(reading, Reading::Halving(_)) {
        network.tensors.iter_mut().for_each(TensorInfo::halve);
    }
    let mut reader = Reader::new(&mut network, graph, settings, reading);
    cut.nodes.iter().try_for_each(|node| reader.read(node))?;
    let mut listed = HashSet::new();
    for name in settings.outputs.as_ref().unwrap_or(&graph.outputs) {
        if listed.insert(name) {
            network.outputs.push((name.clone(), network.find(name)?));
        }
    }
    Ok(network)
}
