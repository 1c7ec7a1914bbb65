//! Single changes that are worth making, each found by costing it alone.

use super::ideas::{self, Reason};
use crate::engine::CutShort;
use crate::error::Result;
use crate::model::settings::{Arity, Setting};
use crate::profile::Profile;
use crate::simulation::{Evaluator, Move, Prepared, Simulation, Trial, Values};

const MAX_HINTS: usize = 5;
/// A change must save one part in this many of the cycles, unless it makes the model fit.
const WORTH_SAYING: f64 = 50.0;

pub(crate) struct Hint {
    pub(crate) reason: Reason,
    pub(crate) settings: Vec<Setting>,
    /// Those of the user's own that it overrides.
    pub(crate) replaced: Vec<Setting>,
    pub(crate) profile: Profile,
}

impl Hint {
    fn repeats(&self, other: &Self) -> bool {
        self.settings.iter().map(Setting::slot).eq(other.settings.iter().map(Setting::slot))
            || matches!((self.reason, other.reason), (Reason::Inherited(_), Reason::Inherited(_)))
    }
}

pub(crate) struct Hints {
    /// As things stand.
    pub(crate) before: Profile,
    /// The best is first.
    pub(crate) hints: Vec<Hint>,
    pub(crate) cut_short: Option<CutShort>,
}

pub(crate) fn hints(simulation: &Simulation) -> Result<Hints> {
    let mut evaluator = Evaluator::for_search(&simulation.host, Values::IfNeeded);
    let base = simulation.clone().on_host(simulation.host.quiet());
    let prepared = base.prepare()?;
    let lowered = prepared.lower(&base.host)?;
    let before = prepared.run(&lowered, Values::IfNeeded, &base.host)?.profile;
    let before = evaluator.record(prepared.clone(), before).profile;

    let mut ideas = ideas::all(&prepared, &lowered, &before)?;
    // Placed ops would stay where they are.
    ideas.retain(|idea| idea.reason != Reason::Shard || base.settings().place.is_empty());
    // If time runs out, the changes to the whole model, which come last and gain most, have been tried.
    let order: Vec<_> = ideas.into_iter().enumerate().rev().collect();
    let count = order.len();
    let mut hints = Vec::new();
    for (done, (place, idea)) in order.into_iter().enumerate() {
        evaluator.report("trying advice", "", done, count);
        for settings in idea.alternatives {
            let Some(trial) = tried(&mut evaluator, &prepared, &before, idea.reason, &settings)?
            else {
                continue;
            };
            if !is_worth_saying(idea.reason, &before, &trial.profile) {
                continue;
            }
            let with_values =
                settings.iter().filter(|setting| setting.key().arity() != Arity::Flag);
            let replaced =
                with_values.filter_map(|setting| base.settings().get(&setting.slot())).collect();
            hints.push((
                place,
                Hint { reason: idea.reason, settings, replaced, profile: trial.profile },
            ));
            // More IPUs and lower shares come at a price, so the first that will do is given.
            if matches!(idea.reason, Reason::Share | Reason::Shard) {
                break;
            }
        }
    }
    let rate = |hint: &Hint| hint.profile.schedule.samples_per_second;
    hints.sort_by(|(first, a), (second, b)| rate(b).total_cmp(&rate(a)).then(first.cmp(second)));
    let mut best: Vec<Hint> = Vec::new();
    for (_, hint) in hints {
        if best.len() < MAX_HINTS && !best.iter().any(|better| better.repeats(&hint)) {
            best.push(hint);
        }
    }
    Ok(Hints { before, hints: best, cut_short: evaluator.cut_short() })
}

/// `None` if a bound rules the change out, or if it does not suit the model.
fn tried(
    evaluator: &mut Evaluator,
    prepared: &Prepared,
    before: &Profile,
    reason: Reason,
    settings: &[Setting],
) -> Result<Option<Trial>> {
    let moves: Vec<_> = settings.iter().cloned().map(Move::Set).collect();
    if evaluator.costings_left() == 0 {
        return Ok(None);
    }
    if !before.memory.fits {
        let changed = prepared.simulation().clone().with_all(settings.iter().cloned());
        if changed.forward().is_ok_and(|forward| forward.cannot_fit()) {
            return Ok(None);
        }
    } else if let Some(places) = &prepared.choices.places
        && before.schedule.stages.len() > 1
        && reason.keeps_the_ops()
    {
        // Choosing the cuts again takes several costings, so a change must first gain at the old ones.
        let at_the_old_cuts = [&moves[..], &[Move::Place(places.clone())]].concat();
        let trial = evaluator.try_moves(prepared, &at_the_old_cuts)?;
        if trial.is_some_and(|trial| !is_faster(reason, before, &trial.profile)) {
            return Ok(None);
        }
    }
    evaluator.try_moves(prepared, &moves)
}

fn is_worth_saying(reason: Reason, before: &Profile, after: &Profile) -> bool {
    after.memory.fits && (!before.memory.fits || is_faster(reason, before, after))
}

fn is_faster(reason: Reason, before: &Profile, after: &Profile) -> bool {
    let rates = [before, after].map(|run| run.schedule.samples_per_second);
    let gains_enough = match reason {
        // They slow the chips down, and gain it back on the host.
        Reason::IoTiles => rates[1] > rates[0] + rates[0] / WORTH_SAYING,
        _ => time(after) < time(before) - time(before) / WORTH_SAYING,
    };
    let is_a_real_gain = match reason {
        Reason::Pipeline | Reason::IoTiles => rates[1] > rates[0],
        _ => after.totals.cycles < before.totals.cycles,
    };
    gains_enough && is_a_real_gain
}

/// Cycles on the chips for each micro-batch.
fn time(profile: &Profile) -> f64 {
    profile.schedule.elapsed_cycles as f64 / profile.schedule.runs_of_a_stage() as f64
}
