//! Single changes that are worth making, each found by costing it alone.

use super::ideas::{self, Reason};
use crate::error::Result;
use crate::model::settings::{Arity, Setting};
use crate::profile::Profile;
use crate::simulation::{Evaluator, Move, Simulation, Values};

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

/// The profile as things stand, and the hints, best first.
pub(crate) fn hints(simulation: &Simulation) -> Result<(Profile, Vec<Hint>)> {
    let mut evaluator = Evaluator::new(&simulation.host, Values::IfNeeded);
    let mut base = simulation.clone();
    base.host = base.host.quiet();
    let prepared = base.prepare()?;
    let lowered = prepared.lower(&base.host)?;
    let before = prepared.run(&lowered, Values::IfNeeded, &base.host)?.profile;

    let mut ideas = ideas::all(&prepared, &lowered, &before)?;
    // Placed ops would stay where they are.
    ideas.retain(|idea| idea.reason != Reason::Shard || base.settings().place.is_empty());
    let count = ideas.len();
    let mut hints = Vec::new();
    for (done, idea) in ideas.into_iter().enumerate() {
        evaluator.report("trying advice", "", done, count);
        for settings in idea.alternatives {
            let moves: Vec<_> = settings.iter().cloned().map(Move::Set).collect();
            let Some(trial) = evaluator.try_moves(&prepared, &moves)? else { continue };
            if !is_worth_saying(idea.reason, &before, &trial.profile) {
                continue;
            }
            let with_values =
                settings.iter().filter(|setting| setting.key().arity() != Arity::Flag);
            let replaced =
                with_values.filter_map(|setting| base.settings().get(&setting.slot())).collect();
            hints.push(Hint { reason: idea.reason, settings, replaced, profile: trial.profile });
            // More IPUs and lower shares come at a price, so the first that will do is given.
            if matches!(idea.reason, Reason::Share | Reason::Shard) {
                break;
            }
        }
    }
    let rate = |hint: &Hint| hint.profile.schedule.samples_per_second;
    hints.sort_by(|a, b| rate(b).total_cmp(&rate(a)));
    let mut best: Vec<Hint> = Vec::new();
    for hint in hints {
        if best.len() < MAX_HINTS && !best.iter().any(|better| better.repeats(&hint)) {
            best.push(hint);
        }
    }
    Ok((before, best))
}

fn is_worth_saying(reason: Reason, before: &Profile, after: &Profile) -> bool {
    let rates = [before, after].map(|run| run.schedule.samples_per_second);
    let is_faster = match reason {
        // They slow the chips down, and gain it back on the host.
        Reason::IoTiles => rates[1] > rates[0] + rates[0] / WORTH_SAYING,
        _ => time(after) < time(before) - time(before) / WORTH_SAYING,
    };
    let is_a_real_gain = match reason {
        Reason::Pipeline | Reason::IoTiles => rates[1] > rates[0],
        _ => after.totals.cycles < before.totals.cycles,
    };
    after.memory.fits && (!before.memory.fits || (is_faster && is_a_real_gain))
}

/// Cycles on the chips for each micro-batch.
fn time(profile: &Profile) -> f64 {
    profile.schedule.elapsed_cycles as f64 / profile.schedule.runs_of_a_stage() as f64
}
