//! Which figures differ from a baseline's, and whether that matters.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::Serialize;

use super::baseline::{Baseline, Op};
use super::figures::{ELAPSED, Figures, GATED};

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
    Better,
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
}

/// The whole run's, then each op's: those that got worse first, by the cycles that they gained.
pub(super) fn differences(
    was: &Baseline,
    now: &Baseline,
    strictness: Strictness,
) -> Vec<Difference> {
    let of_op =
        |op: &Op, was: &Figures, now: &Figures| between(Some(&op.name), was, now, strictness);
    let mut unmatched: HashMap<&str, &Op> = was.ops.iter().map(|op| (&*op.name, op)).collect();
    let mut ops: Vec<Vec<Difference>> = Vec::new();
    for op in &now.ops {
        ops.push(match unmatched.remove(&*op.name) {
            Some(old) => of_op(op, &old.counts, &op.counts),
            None => of_op(op, &op.counts.zeroed(), &op.counts),
        });
    }
    let gone = was.ops.iter().filter(|op| unmatched.contains_key(&*op.name));
    ops.extend(gone.map(|op| of_op(op, &op.counts, &op.counts.zeroed())));
    ops.sort_by_key(|op| {
        let cycles = op.iter().find(|it| it.figure == "cycles");
        let gained = cycles.map_or(0, |it| i128::from(it.now) - i128::from(it.was));
        (op.iter().map(|it| it.effect).min(), Reverse(gained))
    });
    let mut overall = between(None, &was.overall(), &now.overall(), strictness);
    // Where nothing overlaps, it would only repeat `cycles`.
    overall.retain(|it| it.figure != ELAPSED || was.schedule.is_some() || now.schedule.is_some());
    overall.into_iter().chain(ops.into_iter().flatten()).collect()
}

fn between(
    op: Option<&String>,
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
        Some(Difference { op: op.cloned(), figure, was, now, effect })
    };
    now.0.iter().filter_map(difference).collect()
}
