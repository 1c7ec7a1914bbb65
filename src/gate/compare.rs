//! Which figures differ from a baseline's, and whether that matters.

use std::cmp::Reverse;

use serde::Serialize;

use super::align::scope;
use super::baseline::{Baseline, Op};
use super::figures::{ELAPSED, Figures, GATED};
use super::level::Level;
use super::matching::Match;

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
    /// `None` is the whole run.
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

/// The whole run's, then each op's: those that got worse first, by the cycles that they gained.
pub(super) fn differences(
    was: &Baseline,
    now: &Baseline,
    matches: &[Match<'_>],
    strictness: Strictness,
    level: Level,
    is_shifted: bool,
) -> Vec<Difference> {
    let excuse = |it: &mut Difference| {
        let is_slight = it.now.saturating_sub(it.was) <= it.was / 100 * INCIDENTAL_PERCENT;
        if is_shifted && is_slight && it.effect == Effect::Worse && strictness != Strictness::Exact
        {
            it.effect = Effect::Incidental;
        }
    };
    let of_op = |matched: &Match<'_>| {
        let [was, now] = matched.figures();
        let mut differences = between(Some(matched.chief()), &was, &now, strictness);
        if matched.kept().is_some() {
            differences.iter_mut().for_each(excuse);
        }
        if level == Level::Totals {
            let rises = differences.iter_mut().filter(|it| it.effect <= Effect::Tolerated);
            rises.for_each(|it| it.effect = Effect::Rose);
        }
        differences
    };
    let mut ops: Vec<_> = matches.iter().map(of_op).collect();
    ops.sort_by_key(|op| {
        let cycles = op.iter().find(|it| it.figure == "cycles");
        let gained = cycles.map_or(0, |it| i128::from(it.now) - i128::from(it.was));
        (op.iter().map(|it| it.effect).min(), Reverse(gained))
    });
    let mut overall = between(None, &was.overall(), &now.overall(), strictness);
    overall.iter_mut().filter(|it| ![ELAPSED, "cycles"].contains(&it.figure)).for_each(excuse);
    // Where nothing overlaps, it would only repeat `cycles`.
    overall.retain(|it| it.figure != ELAPSED || was.schedule.is_some() || now.schedule.is_some());
    overall.into_iter().chain(ops.into_iter().flatten()).collect()
}

fn between(
    op: Option<&Op>,
    was: &Figures,
    now: &Figures,
    strictness: Strictness,
) -> Vec<Difference> {
    let difference = |&(figure, now): &(&'static str, u64)| {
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
    now.0.iter().filter_map(difference).collect()
}
