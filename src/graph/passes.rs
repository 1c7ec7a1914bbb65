//! The passes, in their order. Each takes a finished network and gives one.

use super::language::LanguageModel;
use super::network::Network;
use super::training::Training;
use super::{
    backward, binding, checkpoints, embeddings, fuse, infer, io_tiles, loss, offload, place,
    precision, recompute, stages, stash, state, tensor_parallel, train, units,
};
use crate::error::Result;
use crate::model::graph::Graph;
use crate::model::settings::Settings;
use crate::tiles::Target;

/// The forward pass, with the places that the user gave it. `target` is that of one replica.
pub(crate) fn forward(graph: &Graph, settings: &Settings, target: &Target) -> Result<Network> {
    let language = LanguageModel::of(graph, settings)?;
    let bound = &*LanguageModel::bound(language.as_ref(), graph);
    let network = infer::read(bound, settings, target, None)?;
    let frontier = language.as_ref().map(|model| model.frontier(&network, graph, settings, target));
    let network = precision::pass(network, bound, settings, target)?;
    let mut network = place::pass(network, bound, settings, target)?;
    if let Some((model, frontier)) = language.zip(frontier) {
        network = model.pass(network, &frontier?, settings)?;
    }
    let network = state::mark(network, settings)?;
    let network = fuse::pass(network, settings)?;

    let network = loss::pass(network, settings)?;
    let network = checkpoints::mark(network, settings)?;
    Ok(units::pass(network))
}

/// The network that is lowered.
pub(crate) fn deploy(
    network: Network,
    graph: &Graph,
    settings: &Settings,
    target: &Target,
) -> Result<Network> {
    let training = Training::of(&network, settings)?;
    let (network, shares) = stages::pass(network, settings, target)?;
    let mut network = tensor_parallel::pass(embeddings::tie(network), target);
    if training.is_none() && settings.grad.is_empty() {
        binding::check_names(graph, settings, Some(&[]))?;
    } else {
        for note in training.as_ref().map(|training| training.notes(&network)).unwrap_or_default() {
            network = network.with_note(note);
        }
        let first_seed = network.tensors.len();
        let trained = training.as_ref().map_or(&[][..], |training| &training.weights);
        let mut gradients = backward::differentiate(network, settings, trained, &shares)?;
        binding::give_seeds(&mut gradients.draft, graph, settings, first_seed)?;
        network = train::finish(gradients, training.as_ref(), settings)?;
        network = embeddings::pass(network);
        network = recompute::pass(network, settings, target);
    }
    let network = state::pass(network, settings)?;
    let network = stash::pass(network, target)?;
    let network = offload::pass(network, settings, target)?;
    Ok(io_tiles::pass(network, target))
}
