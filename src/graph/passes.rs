//! The passes, in their order.

use super::network::Network;
use super::train::{self};
use super::training::Training;
use super::{backward, binding, fuse, infer, place, recompute, stages, stash, units};
use crate::error::Result;
use crate::model::graph::Graph;
use crate::model::settings::Settings;
use crate::tiles::Target;

/// The forward pass, with the places that the user gave it. `target` is that of one replica.
pub(crate) fn forward(graph: &Graph, settings: &Settings, target: &Target) -> Result<Network> {
    let network = infer::pass(graph, settings)?;
    let network = place::pass(network, graph, settings, target)?;
    Ok(units::pass(fuse::pass(network, graph, settings)?))
}

/// The network that is lowered.
pub(crate) fn deploy(
    network: Network,
    graph: &Graph,
    settings: &Settings,
    target: &Target,
) -> Result<Network> {
    let training = Training::of(&network, graph, settings)?;
    let (network, shares) = stages::pass(network, settings, target)?;
    let forward = network.tensors.len();
    let trained = training.as_ref().map(|training| &training.weights[..]);
    let (mut network, gradients) = backward::pass(network, &settings.grad, trained, &shares)?;
    binding::give_seeds(&mut network, graph, settings, forward)?;
    let network = train::pass(network, &gradients, training.as_ref())?;
    let network = recompute::pass(network, settings, target)?;
    Ok(stash::pass(network, target)?.with_equals_numbered())
}
