//! Where the ops run that the user has not placed.

use std::sync::Arc;

use super::evaluator::Evaluator;
use super::prepared::{Forward, Prepared, Values};
use super::shard;
use crate::error::{ErrorKind, Result};
use crate::lower::Places;
use crate::profile::Note;
use crate::tiles::Target;

/// What costings have decided.
#[derive(Clone)]
pub(super) struct Placing {
    /// The one that they were on, since a target's file may change.
    target: Target,
    /// With none, each op that has no place of its own is spread over all IPUs.
    places: Option<Places>,
    note: Option<Note>,
}

/// On several IPUs this may take costings, whose verdict the simulation keeps.
pub(super) fn placed(forward: &Arc<Forward>) -> Result<Prepared> {
    let simulation = &forward.simulation;
    let known = simulation.placing.get().filter(|known| known.target == *forward.target());
    let placing = match known {
        Some(known) => known.clone(),
        None => decide(forward)?,
    };
    simulation.placing.get_or_init(|| placing.clone());
    forward.deployed(placing.places, placing.note)
}

fn decide(forward: &Arc<Forward>) -> Result<Placing> {
    let settings = forward.simulation.settings();
    let has_places = forward.network.has_places();
    let mut evaluator = Evaluator::new(&forward.simulation.host, Values::Guessed);
    let mut placing = Placing { target: forward.target().clone(), places: None, note: None };
    if forward.target().ipus == 1 {
        return Ok(placing);
    }
    if settings.shard || (settings.pipeline.is_some() && !has_places) {
        placing.places = Some(shard::places(forward, &mut evaluator)?);
    } else if !has_places && settings.layouts.is_empty() {
        // A layout lies over its scope, so one that is given for the whole machine keeps the ops there.
        placing.note = note_if_one_ipu_is_better(forward, &mut evaluator)?;
        placing.places = placing.note.is_some().then(Places::default);
    }
    Ok(placing)
}

fn note_if_one_ipu_is_better(
    forward: &Arc<Forward>,
    evaluator: &mut Evaluator,
) -> Result<Option<Note>> {
    let target = forward.target();
    let note = |all_would_fit| Note::OnOneIpu {
        ipus: target.ipus,
        tiles: target.total_tiles(),
        all_would_fit,
    };
    let on_one = evaluator.attempt(forward.deployed(Some(Places::default()), None))?;
    let on_all = evaluator.attempt(forward.deployed(None, None))?;
    match (on_one, on_all) {
        (Ok(one), Ok(all)) if one.figures.cycles < all.figures.cycles => {
            Ok(Some(note(all.profile.memory.fits && !one.profile.memory.fits)))
        }
        (Ok(_), Err(error)) if error.kind() == ErrorKind::Limit => Ok(Some(note(false))),
        (_, Ok(_)) => Ok(None),
        (_, Err(error)) => Err(error),
    }
}
