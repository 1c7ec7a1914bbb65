//! From a file's graph to a typed one.

use std::collections::HashSet;

use super::binding;
use super::cut::NeededGraph;
use super::dims::Dims;
use super::draft::Draft;
use super::network::Network;
use super::precision::Narrowing;
use super::reader::Reader;
use super::tensor::{Origin, Output, Seed, Source};
use super::trainable::Trainable;
use crate::error::Result;
use crate::model::graph::{Graph, Input};
use crate::model::settings::Settings;
use crate::profile::Note;
use crate::program::{Batches, Sent};
use crate::tiles::Target;

/// The newest version of `ai.onnx` whose ops have been read.
const NEWEST_OPSET: i64 = 29;

/// Expands each node that the outputs need, in the file's types or in those of a narrowing.
pub(super) fn read(
    graph: &Graph,
    settings: &Settings,
    target: &Target,
    narrowing: Option<&Narrowing<'_>>,
) -> Result<Network> {
    let cut = NeededGraph::of(graph, settings)?;
    binding::check_names(graph, settings, None)?;
    let mut draft = Draft::default();
    draft.batches = Batches {
        pipeline: settings.pipeline,
        replicas: settings.replicas,
        iterations: settings.iterations,
    };
    draft.given_samples = settings.samples;
    let dims = Dims::of(graph, settings);
    draft.dims = dims.sizes(graph, settings, draft.batches)?;
    let has_no_values =
        |input: &&Input| cut.needs(&input.name) && !settings.values.contains_key(&input.name);
    dims.check_bound(graph.inputs.iter().filter(has_no_values), &draft.dims)?;
    let trainable = Trainable::of(graph, settings)?;
    if let Some(version) = graph.opset.filter(|&version| version > NEWEST_OPSET) {
        draft.notes.push(Note::NewerOpset { version, known: NEWEST_OPSET });
    }

    for input in graph.inputs.iter().filter(|input| cut.needs(&input.name)) {
        let kind = binding::input_type(
            input,
            settings.values.get(&input.name),
            &draft.dims,
            binding::batches_of(&input.name, draft.batches, settings),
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
        tensor.learning = trainable.learning_of(&tensor.name);
        if narrowing.is_some_and(|narrowing| !narrowing.islands.has_tensor(&tensor.name)) {
            tensor.narrow();
        }
    }

    let mut reader = Reader::new(&mut draft, graph, settings, target, narrowing, &trainable);
    for node in &cut.nodes {
        reader.read(node)?;
    }

    let statistics = std::mem::take(&mut draft.outputs);
    let mut listed = HashSet::new();
    for name in settings.outputs_of(graph) {
        if listed.insert(name) {
            let id = draft.find(name)?;
            let dtype = draft.tensor(id).declared;
            draft.outputs.push(Output {
                name: name.clone(),
                id,
                sent: Sent::ForEachBatch,
                dtype,
                seed: Seed::Input,
            });
        }
    }
    draft.outputs.extend(statistics);
    Ok(draft.finish())
}
