//! What dominates a run, in words. Names stand between backticks.

use std::collections::{BTreeMap, BTreeSet};

use super::format::{count, counted, duration, percent, shortened};

use crate::profile::{Profile, StepProfile};

/// A sentence, if the host's transfers take longer than the run.
pub(crate) fn host_bound(profile: &Profile) -> Option<String> {
    let run = profile.schedule.elapsed_cycles;
    let host = profile.schedule.wall_cycles - run;
    let [time, own] = [host, run].map(|cycles| duration(cycles, profile.target.clock_hz));
    (host > run && run > 0)
        .then(|| format!("The host's transfers take longer than the run: {time} against {own}."))
}

pub(crate) fn summary(profile: &Profile) -> String {
    let totals = &profile.totals;
    let Some(op) =
        profile.ops.iter().max_by_key(|op| op.counts.cycles).filter(|_| totals.cycles > 0)
    else {
        return "Nothing runs on the tiles, so the run takes no cycles.".to_owned();
    };
    let (cycles, phase) = (totals.compute_cycles, "Compute")
        .max((totals.exchange_cycles, "Exchange"))
        .max((totals.sync_cycles, "Sync"));
    let whole = if profile.schedule.elapsed_cycles < totals.cycles {
        ", which is the sum over IPUs that work at once".to_owned()
    } else {
        format!(" ({})", duration(totals.cycles, profile.target.clock_hz))
    };
    let mut text = format!(
        "{phase} takes most: {} of an estimated {}{whole}. The costliest op is {}, with {}.",
        percent(cycles, totals.cycles),
        counted(totals.cycles, "cycle"),
        quoted(&op.name),
        percent(op.counts.cycles, totals.cycles),
    );
    if let Some((step, cycles)) = heaviest(profile, |step| step.counts.cycles) {
        let share = percent(cycles, totals.cycles);
        text += &format!(" The costliest kind of step is {}, with {share}.", named(profile, step));
    }
    text
}

/// The share of all tiles' time in the compute phases that is spent working, as a part and a whole.
pub(crate) fn utilisation(profile: &Profile) -> (u64, u64) {
    let busy: u128 = profile.tiles.compute_cycles.iter().map(|&cycles| u128::from(cycles)).sum();
    let tiles = tiles_for_a_step(profile) * profile.schedule.replicas;
    ((busy / tiles as u128) as u64, profile.totals.compute_cycles)
}

/// A stage has only its own IPU, and the others' waiting is the bubble.
fn tiles_for_a_step(profile: &Profile) -> usize {
    let chip = profile.target.full.tiles;
    let ops =
        profile.ops.iter().filter(|op| op.row.purpose.is_of_the_model() && op.counts.cycles > 0);
    ops.map(|op| profile.ipus_of(op).len()).max().unwrap_or(1).max(1) * chip
}

/// A network repeats its steps, so those with one cause in ops of one type are counted together.
fn kind<'a>(profile: &'a Profile, step: &'a StepProfile) -> (&'a str, String) {
    (&profile.ops[step.op].op_type, step.cause.to_string())
}

/// The kind of step with most of a figure, as its heaviest step and its total, unless none has any.
fn heaviest(
    profile: &Profile,
    figure: impl Fn(&StepProfile) -> u64,
) -> Option<(&StepProfile, u64)> {
    let weight = |step: &StepProfile| figure(step).saturating_mul(step.runs);
    let mut kinds = BTreeMap::new();
    for step in &profile.steps {
        let (top, total) = kinds.entry(kind(profile, step)).or_insert((step, 0u64));
        *total = total.saturating_add(weight(step));
        if weight(step) > weight(top) {
            *top = step;
        }
    }
    kinds.into_values().filter(|pair| pair.1 > 0).max_by_key(|pair| pair.1)
}

fn named(profile: &Profile, step: &StepProfile) -> String {
    let alike = profile.steps.iter().filter(|other| kind(profile, other) == kind(profile, step));
    let op = &profile.ops[step.op];
    let place = match alike.map(|other| other.op).collect::<BTreeSet<_>>().len() {
        1 => quoted(&op.name),
        ops => format!("{} {} ops", count(ops), op.op_type),
    };
    format!("“{}” in {place}", shortened(&step.cause.to_string(), 80))
}

fn quoted(name: &str) -> String {
    format!("`{}`", shortened(name, 60).replace('`', "'"))
}
