//! Where the ops run that the user has not placed.

use std::sync::Arc;

use super::shard;
use crate::engine::Host;
use crate::error::{ErrorKind, Result};
use crate::graph::{self, Network, Training};
use crate::lower::{Choices, Sites, grow};
use crate::model::graph::Graph;
use crate::model::settings::Settings;
use crate::profile::Note;
use crate::program::Cache;

/// The network that is lowered. On several IPUs this may take costings, whose verdict `cache` keeps.
pub(super) fn network(
    graph: &Graph,
    settings: &Settings,
    cache: &Arc<Cache>,
    host: &Host,
) -> Result<Network> {
    let target = &cache.target;
    let asked = &settings.deployment;
    let forward = graph::forward(graph, settings, target)?;
    let deploy = |network| graph::deploy(network, graph, settings, target);
    let cost = |network| {
        let network = deploy(network)?;
        let choices = Choices::resolve(&Sites::new(&network, cache), settings)?;
        let profile =
            grow(&network, &choices, cache, settings.seed, host)?.program.guess_on(host)?;
        Ok((network, profile))
    };
    let shards = asked.shard || (asked.pipeline.is_some() && !forward.has_places());
    // A layout lies over its scope, so one that is given for the whole machine keeps the ops there.
    if target.ipus == 1 || (!shards && (forward.has_places() || !settings.layouts.is_empty())) {
        return deploy(forward);
    }
    let nodes: Vec<_> = forward
        .nodes()
        .map(|(_, node)| (&node.row.name, node.op.signature(), node.slot.tiles))
        .collect();
    let choices = format!(
        "{:?}",
        (
            asked,
            &settings.numerics,
            &settings.layouts,
            &settings.algorithms,
            &settings.plans,
            &settings.grad,
            &settings.outputs
        )
    );
    if shards {
        let training = Training::of(&forward, graph, settings)?;
        let ipus = cache.get_or_make((nodes, choices), || {
            shard::ipus(&forward, settings, training.as_ref(), target, cost)
        })?;
        return deploy(
            forward.placed(|unit| {
                target.tiles_of(ipus.get(unit).or(ipus.last()).copied().unwrap_or(0))
            }),
        );
    }
    let on_one = forward.placed(|_| target.tiles_of(0));
    let note = cache.get_or_make((nodes, choices), || {
        let note = |all_would_fit| Note::OnOneIpu {
            ipus: target.ipus,
            tiles: target.total_tiles(),
            all_would_fit,
        };
        match (cost(on_one.clone()), cost(forward.clone())) {
            (Ok((_, one)), Ok((_, all))) => {
                let is_faster = one.schedule.elapsed_cycles < all.schedule.elapsed_cycles;
                Ok(is_faster.then(|| note(all.memory.fits && !one.memory.fits)))
            }
            (Ok(_), Err(error)) if error.kind() == ErrorKind::Limit => Ok(Some(note(false))),
            (_, all) => all.map(|_| None),
        }
    })?;
    deploy(match &*note {
        Some(note) => on_one.with_note(note.clone()),
        None => forward,
    })
}
