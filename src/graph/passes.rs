//! The passes, in their order.

use super::network::Network;
use super::{backward, binding, infer, place};
use crate::error::Result;
use crate::model::graph::Graph;
use crate::model::settings::Settings;
use crate::tiles::Target;

/// The network that is lowered.
pub(crate) fn build(graph: &Graph, settings: &Settings, target: &Target) -> Result<Network> {
    let network = infer::pass(graph, settings)?;
    let network = place::pass(network, graph, settings, target)?;
    let forward = network.tensors.len();
    let mut network = backward::pass(network, &settings.grad)?;
    binding::give_seeds(&mut network, graph, settings, forward)?;
    network.mark_live();
    Ok(network)
}
