//! `--fuse`: several of the file's nodes become one op.

mod batch_norm;
mod chains;
mod formulas;
mod matcher;
mod price;
mod survey;

use std::collections::HashSet;

pub(super) use self::formulas::shares_of_a_sum;
pub(super) use self::survey::Survey;
use super::network::Network;
use super::node::NodeId;
use super::training::Training;
use crate::error::Result;

use crate::model::settings::Settings;
use crate::ops::{ValueId, View};
use crate::tensor::Rule;

pub(super) fn pass(network: Network, settings: &Settings) -> Result<Network> {
    if !settings.fuse {
        return Ok(network);
    }
    let training = Training::of(&network, settings)?;
    let mut differentiated = training.map(|training| training.weights).unwrap_or_default();
    differentiated.extend(settings.grad.iter().filter_map(|name| network.names.get(name)));
    let mut pinned = named_tensors(&network, settings);
    pinned.extend(&differentiated);
    let survey = |network: &Network| Survey::of(network, &pinned, &differentiated);
    let network = bypass_aliases(remember_domains(network), &pinned);
    let network = batch_norm::fold_all(&survey(&network), network);
    let network = formulas::recognise_all(&survey(&network), network)?;
    Ok(chains::merge_all(&survey(&network), network))
}

/// A fused op asks less of its inputs' values than its parts did, and generated inputs must not change.
fn remember_domains(network: Network) -> Network {
    let domains = network.domains();
    let mut draft = network.into_draft();
    for (tensor, domain) in draft.tensors.iter_mut().zip(domains) {
        tensor.domain = domain;
    }
    draft.finish()
}

/// Those that a layout names.
fn named_tensors(network: &Network, settings: &Settings) -> HashSet<ValueId> {
    let models = settings.layouts.values().filter_map(|layout| match &layout.rule {
        Rule::Like(name) => Some(name),
        _ => None,
    });
    let names = settings.layouts.keys().chain(models);
    names.filter_map(|name| network.names.get(name).copied()).collect()
}

/// Has nodes read past an Identity, a Dropout in inference, or a Cast that changes nothing.
fn bypass_aliases(network: Network, pinned: &HashSet<ValueId>) -> Network {
    let mut draft = network.into_draft();
    for id in (0..draft.node_count()).map(NodeId) {
        let reader = draft.node(id);
        if reader.op.operator.boundary().is_some() {
            continue;
        }
        let original = |id: ValueId| {
            let alias = draft.maker(id).filter(|alias| alias.slot.tiles == reader.slot.tiles)?;
            let Some(View::Reshape(shape)) = alias.op.as_a() else { return None };
            let shown = alias.op.inputs[0].id;
            (draft.tensor(shown).kind.shape == *shape && !pinned.contains(&id)).then_some(shown)
        };
        let originals: Vec<_> = reader.inputs().map(|id| original(id).unwrap_or(id)).collect();
        for (input, original) in draft.node_mut(id).op.inputs.iter_mut().zip(originals) {
            input.id = original;
        }
    }
    draft.finish()
}
