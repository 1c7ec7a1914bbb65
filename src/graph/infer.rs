//! From a file's graph to a typed one.

use std::collections::HashSet;

use super::binding;
use super::cut::NeededGraph;
use super::draft::Draft;
use super::network::Network;
use super::precision::Narrowing;
use super::reader::Reader;
use super::tensor::{Origin, Output, Source};
use crate::error::Result;
use crate::model::graph::Graph;
use crate::model::settings::Settings;
use crate::profile::Note;
use crate::program::{Batches, Sent};

/// The newest version of `ai.onnx` whose ops have been read.
const NEWEST_OPSET: i64 = 29;

/// Expands each node that the outputs need, in the file's types or in those of a narrowing.
pub(super) fn read(
    graph: &Graph,
    settings: &Settings,
    narrowing: Option<&Narrowing<'_>>,
) -> Result<Network> {
    let cut = NeededGraph::of(graph, settings)?;
    binding::check_names(graph, settings, None)?;
    let mut draft = Draft::default();
    draft.batches = Batches { pipeline: settings.pipeline, replicas: settings.replicas };
    draft.given_samples = settings.samples;
    draft.dims = binding::dims(graph, settings, draft.batches)?;
    if let Some(version) = graph.opset.filter(|&version| version > NEWEST_OPSET) {
        draft.notes.push(Note::NewerOpset { version, known: NEWEST_OPSET });
    }

    for input in graph.inputs.iter().filter(|input| cut.needs(&input.name)) {
        let kind = binding::input_type(
            input,
            settings.values.get(&input.name),
            &draft.dims,
            draft.batches,
        )?;
        let id = draft.add_tensor(&input.name, kind, Source::Input(None));
        if input.is_weight {
            draft.tensor_mut(id).make_parameter();
        }
    }
    for weight in &graph.weights {
        let id = draft.add_tensor(
            &weight.name,
            weight.values.kind().clone(),
            Source::Weight(weight.values.clone()),
        );
        draft.tensor_mut(id).make_parameter();
    }
    binding::give_values(&mut draft, settings, 0)?;
    for (number, tensor) in draft.tensors.iter_mut().enumerate() {
        tensor.origin = Origin::Given(number);
        if narrowing.is_some() {
            tensor.narrow();
        }
    }

    let mut reader = Reader::new(&mut draft, graph, settings, narrowing);
    for node in &cut.nodes {
        reader.read(node)?;
    }

    let mut listed = HashSet::new();
    for name in settings.outputs_of(graph) {
        if listed.insert(name) {
            let id = draft.find(name)?;
            let dtype = draft.tensor(id).declared;
            draft.outputs.push(Output { name: name.clone(), id, sent: Sent::ForEachBatch, dtype });
        }
    }
    Ok(draft.finish())
}
