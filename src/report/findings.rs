//! What dominates a run, in words. Names stand between backticks.

use std::collections::{BTreeMap, BTreeSet};

use super::format::{count, counted, duration, percent, shortened};

use crate::profile::{Profile, StepProfile};

/// Gives a sentence if the host's transfers take longer than the run.
pub(crate) fn host_bound(profile: &Profile) -> Option<String> {
    let run = profile.schedule.elapsed_cycles;
    let host = profile.schedule.wall_cycles - run;
    if run == 0 || host <= run {
        return None;
    }
    let time = duration(host, profile.target.clock_hz);
    let own = duration(run, profile.target.clock_hz);
    Some(format!(
        "Transfers to and from the host add {time}, which is more than the {own} on the chips."
    ))
}

pub(crate) fn summary(profile: &Profile) -> String {
    let totals = &profile.totals;
    let working = profile.ops.iter().filter(|op| op.counts.cycles > 0);
    let Some(op) = working.max_by_key(|op| op.counts.cycles) else {
        return "Nothing runs on the tiles, so the run takes no cycles.".to_owned();
    };
    let (cycles, phase) = (totals.compute_cycles, "Compute")
        .max((totals.exchange_cycles - totals.stream_cycles, "Exchange"))
        .max((totals.stream_cycles, "Streaming memory"))
        .max((totals.sync_cycles, "Sync"));
    let whole = if profile.schedule.elapsed_cycles < totals.cycles {
        ", added up over work that runs at the same time".to_owned()
    } else {
        format!(" ({})", duration(totals.cycles, profile.target.clock_hz))
    };
    let mut text = format!(
        "{phase} takes the most time: {} of an estimated {}{whole}. The costliest op is {}, with {}.",
        percent(cycles, totals.cycles),
        counted(totals.cycles, "cycle"),
        quoted(&op.name),
        percent(op.counts.cycles, totals.cycles),
    );
    if let Some(KindTotal { costliest: step, cycles }) = costliest_kind(profile) {
        let share = percent(cycles, totals.cycles);
        text += &format!(" The costliest kind of step is {}, with {share}.", named(profile, step));
    }
    text
}

/// Words the share of the tiles' time in the compute phases that is spent working. A step has only the
/// IPUs that take part in it, and the others' waiting is the bubble.
pub(crate) fn utilisation(profile: &Profile) -> String {
    let of_a_replica = &profile.tiles.compute_cycles[..profile.tiles_of_a_replica()];
    let busy: f64 = of_a_replica.iter().map(|&cycles| cycles as f64).sum();
    let mut available = 0.0;
    for step in &profile.steps {
        let tiles = step.ipus.len() * profile.target.full.tiles;
        available += step.counts.times(step.runs).compute_cycles as f64 * tiles as f64;
    }
    format!("{:.0}%", 100.0 * busy / available.max(1.0))
}

/// A network repeats its steps, so those with one cause in ops of one type are counted together.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct StepKind<'a> {
    op_type: &'a str,
    cause: String,
}

impl<'a> StepKind<'a> {
    fn of(profile: &'a Profile, step: &StepProfile) -> Self {
        Self { op_type: &profile.ops[step.op].op_type, cause: step.cause.to_string() }
    }
}

/// The steps of one kind, added up.
struct KindTotal<'a> {
    costliest: &'a StepProfile,
    cycles: u64,
}

/// Finds the kind of step that takes most cycles, unless no step takes any.
fn costliest_kind(profile: &Profile) -> Option<KindTotal<'_>> {
    let mut kinds = BTreeMap::new();
    for step in &profile.steps {
        let total = kinds
            .entry(StepKind::of(profile, step))
            .or_insert(KindTotal { costliest: step, cycles: 0 });
        total.cycles = total.cycles.saturating_add(step.total_cycles());
        if step.total_cycles() > total.costliest.total_cycles() {
            total.costliest = step;
        }
    }
    kinds.into_values().filter(|total| total.cycles > 0).max_by_key(|total| total.cycles)
}

fn named(profile: &Profile, step: &StepProfile) -> String {
    let kind = StepKind::of(profile, step);
    let of_kind = profile.steps.iter().filter(|other| StepKind::of(profile, other) == kind);
    let op = &profile.ops[step.op];
    let place = match of_kind.map(|other| other.op).collect::<BTreeSet<_>>().len() {
        1 => quoted(&op.name),
        ops => format!("{} {} ops", count(ops), op.op_type),
    };
    format!("“{}” in {place}", shortened(&step.cause.to_string(), 80))
}

fn quoted(name: &str) -> String {
    format!("`{}`", shortened(name, 60).replace('`', "'"))
}
