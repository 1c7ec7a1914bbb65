//! Which figures differ from a baseline's, and whether that matters.

use std::cmp::Reverse;

use serde::Serialize;

use super::align::scope;
use super::baseline::{Baseline, RecordedOp};
use super::figures::{ELAPSED, Figure, FigureList, GATED, WALL};
use super::level::Level;
use super::matching::OpMatch;

/// The largest rise, in percent, that is put down to shifted layouts.
const INCIDENTAL_PERCENT: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Strictness {
    /// A gated figure may rise by this much.
    Percent(f64),
    /// No figure may move.
    Exact,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Effect {
    Worse,
    /// A rise within the tolerance.
    Tolerated,
    /// A rise in an op, where only the totals are judged.
    Rose,
    Better,
    /// A slight rise beside an edit that has shifted default layouts to other tiles.
    Incidental,
    /// A figure that only an exact check looks at.
    Ungated,
    /// Any move from a baseline of another cost model or target.
    Unjudged,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Difference {
    /// The op is `None` for a figure of the whole run.
    pub(crate) op: Option<String>,
    pub(crate) figure: &'static str,
    pub(crate) was: u64,
    pub(crate) now: u64,
    pub(crate) effect: Effect,
    #[serde(skip)]
    pub(super) op_type: String,
    #[serde(skip)]
    pub(super) module: String,
}

impl Difference {
    fn excuse_if_slight(&mut self) {
        let is_slight = self.now.saturating_sub(self.was) <= self.was / 100 * INCIDENTAL_PERCENT;
        if is_slight && self.effect == Effect::Worse {
            self.effect = Effect::Incidental;
        }
    }
}

/// Lists the whole run's differences, and then each op's. The ops that got worse come first, in the
/// order of the cycles that they gained.
pub(super) fn differences(
    was: &Baseline,
    now: &Baseline,
    matches: &[OpMatch<'_>],
    strictness: Strictness,
    level: Level,
    is_shifted: bool,
) -> Vec<Difference> {
    let excuses_slight_rises = is_shifted && strictness != Strictness::Exact;
    let mut ops = Vec::new();
    for matched in matches {
        let mut differences = between(
            Some(matched.chief()),
            &matched.figures_of(&matched.was),
            &matched.figures_of(&matched.now),
            strictness,
        );
        for difference in &mut differences {
            if excuses_slight_rises && matched.kept().is_some() {
                difference.excuse_if_slight();
            }
            if level == Level::Totals
                && matches!(difference.effect, Effect::Worse | Effect::Tolerated)
            {
                difference.effect = Effect::Rose;
            }
        }
        ops.push(differences);
    }
    ops.sort_by_key(|op| {
        let cycles = op.iter().find(|difference| difference.figure == "cycles");
        let gained = cycles.map_or(0, |cycles| i128::from(cycles.now) - i128::from(cycles.was));
        (op.iter().map(|difference| difference.effect).min(), Reverse(gained))
    });
    let mut overall = between(None, &was.overall(), &now.overall(), strictness);
    for difference in &mut overall {
        if excuses_slight_rises && ![ELAPSED, "cycles"].contains(&difference.figure) {
            difference.excuse_if_slight();
        }
    }
    // Where nothing overlaps, the elapsed time would only repeat `cycles`.
    if was.schedule.is_none() && now.schedule.is_none() {
        overall.retain(|difference| difference.figure != ELAPSED);
    }
    let mut all = of_rates(was, now, strictness);
    all.extend(overall);
    all.extend(ops.into_iter().flatten());
    all
}

/// Compares the time and the host's bytes, sample for sample.
fn of_rates(was: &Baseline, now: &Baseline, strictness: Strictness) -> Vec<Difference> {
    let Some((old, new)) = was.rate.zip(now.rate) else { return Vec::new() };
    let samples = old.samples;
    let mut differences =
        between(None, &old.figures_for(samples), &new.figures_for(samples), strictness);
    // Where only the time on the chips has moved, the wall time would repeat that.
    let host_cycles =
        |run: &Baseline| run.rate?.wall_cycles.checked_sub(run.overall().get(ELAPSED)?);
    if new.samples == samples && host_cycles(was) == host_cycles(now) {
        differences.retain(|difference| difference.figure != WALL);
    }
    differences
}

fn between(
    op: Option<&RecordedOp>,
    was: &FigureList,
    now: &FigureList,
    strictness: Strictness,
) -> Vec<Difference> {
    let difference = |Figure { name: figure, value: now }| {
        let was = was.get(figure).filter(|&was| was != now)?;
        let effect = match (GATED.contains(&figure), strictness) {
            (false, Strictness::Exact) => Effect::Ungated,
            (false, _) => return None,
            _ if now < was => Effect::Better,
            (_, Strictness::Percent(most)) if (now - was) as f64 * 100.0 <= was as f64 * most => {
                Effect::Tolerated
            }
            _ => Effect::Worse,
        };
        let module = op.map(|op| op.module.as_deref().unwrap_or(scope(&op.name)));
        Some(Difference {
            op: op.map(|op| op.name.clone()),
            figure,
            was,
            now,
            effect,
            op_type: op.map(|op| op.op_type.clone()).unwrap_or_default(),
            module: module.unwrap_or_default().to_owned(),
        })
    };
    now.iter().filter_map(difference).collect()
}
