//! Where the ops run that the user has not placed.

use std::sync::Arc;

use super::evaluator::Evaluator;
use super::prepared::{Forward, Prepared, Values};
use super::shard;
use crate::error::{Error, ErrorKind, Result};
use crate::lower::Places;
use crate::profile::Note;
use crate::tiles::{MAX_SPREAD_TILES, Target};

/// What costings have decided.
#[derive(Clone)]
pub(super) struct Placing {
    /// The one that they were on, since a target's file may change.
    target: Target,
    /// With none, each op that has no place of its own is spread over all IPUs.
    places: Option<Places>,
    note: Option<Note>,
}

impl Forward {
    /// On several IPUs this may take costings, whose verdict the simulation keeps.
    pub(crate) fn placed(self: &Arc<Self>) -> Result<Prepared> {
        let simulation = &self.simulation;
        let in_file = |error: Error| error.at(&simulation.path);
        let known = simulation.placing.get().filter(|known| known.target == *self.target());
        let placing = match known {
            Some(known) => known.clone(),
            None => decide(self).map_err(in_file)?,
        };
        simulation.placing.get_or_init(|| placing.clone());
        self.deployed(placing.places, placing.note).map_err(in_file)
    }
}

fn decide(forward: &Arc<Forward>) -> Result<Placing> {
    let settings = forward.simulation.settings();
    let has_places = forward.network.has_places();
    let mut evaluator = Evaluator::new(&forward.simulation.host, Values::Guessed);
    let mut placing = Placing { target: forward.target().clone(), places: None, note: None };
    if forward.target().most_stages() == 1 {
        return Ok(placing);
    }
    let is_staged = forward.network.has_all_stages(forward.target());
    let needs_stages = settings.pipeline.is_some() || settings.tensor_parallel.is_some();
    if settings.shard || (needs_stages && !is_staged) {
        let (places, note) = shard::places(forward, &mut evaluator)?;
        placing.places = Some(places);
        placing.note = note;
    } else if (forward.target().io_tiles > 0 || needs_stages) && settings.pipeline.is_none() {
        // No op can be spread over several stages, or over IPUs that have I/O tiles between them.
        placing.places = Some(Places::default());
        placing.note = (!has_places).then_some(Note::OnOneIpu { ipus: forward.target().ipus });
    } else if !has_places {
        let (places, note) = on_one_ipu_or_all(forward, &mut evaluator)?;
        placing.places = places;
        placing.note = note;
    }
    Ok(placing)
}

/// What fits wins, and otherwise what is faster.
fn on_one_ipu_or_all(
    forward: &Arc<Forward>,
    evaluator: &mut Evaluator,
) -> Result<(Option<Places>, Option<Note>)> {
    let ipus = forward.target().ipus;
    let on_one_ipu = (Some(Places::default()), Some(Note::OnOneIpu { ipus }));
    if forward.target().total_tiles() > MAX_SPREAD_TILES {
        return Ok(on_one_ipu);
    }
    let on_one = evaluator.attempt(forward.deployed(Some(Places::default()), None))?;
    let on_all = evaluator.attempt(forward.deployed(None, None))?;
    match (on_one, on_all) {
        (Ok(one), Ok(all)) if one.figures.cycles < all.figures.cycles => {
            if all.profile.memory.fits && !one.profile.memory.fits {
                Ok((None, Some(Note::SpreadToFit { ipus })))
            } else {
                Ok(on_one_ipu)
            }
        }
        (Ok(one), Ok(all)) if one.profile.memory.fits && !all.profile.memory.fits => Ok(on_one_ipu),
        (Ok(_), Err(error)) if error.kind() == ErrorKind::Limit => Ok(on_one_ipu),
        (_, Ok(_)) => Ok((None, None)),
        (_, Err(error)) => Err(error),
    }
}
