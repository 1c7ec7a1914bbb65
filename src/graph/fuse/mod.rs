//! `--fuse`: several of the file's nodes become one op. Those that it replaces stay, unread.

mod batch_norm;
mod chains;
mod formulas;
mod matcher;
mod survey;

use std::collections::HashSet;

use self::survey::Survey;
use super::network::Network;
use super::training::Training;
use crate::error::Result;
use crate::model::graph::Graph;
use crate::model::settings::Settings;
use crate::ops::{LoopEnd, LoopStart, ValueId, View};
use crate::tensor::Rule;

pub(super) fn pass(mut network: Network, graph: &Graph, settings: &Settings) -> Result<Network> {
    if !settings.numerics.fuse {
        return Ok(network);
    }
    network.mark_live();
    network.unfused_domains = network.domains();
    let trained = Training::of(&network, graph, settings)?.map(|it| it.weights);
    let has_gradients = trained.is_some() || !settings.grad.is_empty();
    let mut pinned = named_tensors(&network, settings);
    pinned.extend(trained.into_iter().flatten());
    bypass_aliases(&mut network, &pinned);

    let survey = Survey::of(&mut network, &pinned);
    batch_norm::fold_all(&mut network, &survey);
    let survey = Survey::of(&mut network, &pinned);
    formulas::recognise_all(&mut network, &survey)?;
    network.forget_unread_halves();
    let survey = Survey::of(&mut network, &pinned);
    chains::merge_all(&mut network, &survey, has_gradients);
    Ok(network)
}

/// Those whose gradients are wanted, and those that a layout names.
fn named_tensors(network: &Network, settings: &Settings) -> HashSet<ValueId> {
    let models = settings.layouts.values().filter_map(|layout| match &layout.rule {
        Rule::Like(name) => Some(name),
        _ => None,
    });
    let names = settings.grad.iter().chain(settings.layouts.keys()).chain(models);
    names.filter_map(|name| network.ids.get(name).copied()).collect()
}

/// Has nodes read past an Identity, a Dropout in inference, or a Cast that changes nothing.
fn bypass_aliases(network: &mut Network, pinned: &HashSet<ValueId>) {
    for at in 0..network.nodes.len() {
        let reader = &network.nodes[at];
        if reader.op.is::<LoopStart>() || reader.op.is::<LoopEnd>() {
            continue;
        }
        let original = |id: ValueId| {
            let alias = network.maker(id).filter(|it| it.tiles == reader.tiles)?;
            let Some(View::Reshape(shape)) = alias.op.as_a() else { return None };
            let shown = alias.op.inputs[0].id;
            (network.tensor(shown).kind.shape == *shape && !pinned.contains(&id)).then_some(shown)
        };
        let read: Vec<_> = reader.op.inputs.iter().map(|it| original(it.id)).collect();
        for (input, original) in network.nodes[at].op.inputs.iter_mut().zip(read) {
            input.id = original.unwrap_or(input.id);
        }
    }
}
