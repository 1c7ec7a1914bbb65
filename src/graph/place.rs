use super::network::Network;
use crate::error::Result;
use crate::model::graph::Graph;
use crate::model::settings::Settings;
use crate::tiles::Target;

pub(super) fn pass(network: Network, _: &Graph, _: &Settings, _: &Target) -> Result<Network> {
    Ok(network)
}
