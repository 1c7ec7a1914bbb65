//! A run's steps as spans of time, merged where there are too many to draw.

use std::ops::Range;

use serde::Serialize;

use super::labelled::Labelled;
use super::limits::name;
use crate::profile::Phases;
use crate::profile::detail::{Activity, StepDetail};
use crate::report::schedule::replica_tiles;

/// One step with all its runs, or several short ones that follow each other.
#[derive(Serialize)]
pub(super) struct Span {
    /// Of its longest step.
    op: String,
    cause: String,
    runs: u64,
    pub(super) steps: usize,
    phases: Vec<Phase>,
    /// Bytes in use on the fullest tile and on the mean tile.
    fullest: u64,
    mean: u64,
}

#[derive(Serialize)]
struct Phase {
    kind: &'static str,
    cycles: u64,
    /// For each band, the percentage of the phase for which its mean tile works. Empty where the
    /// phase holds all tiles alike.
    busy: Vec<u8>,
    /// The same for each band's slowest tile in each step. Empty where it would repeat `busy`.
    slowest: Vec<u8>,
}

/// A phase's name, its length, and the work in it of a band's mean tile and slowest tile.
type Kind = (&'static str, fn(&Phases) -> u64, Option<fn(&StepDetail, usize) -> [u64; 2]>);

const KINDS: [Kind; 6] = [
    ("copy", |phases| phases.pack, Some(|step, band| activity(step, band).map(|tile| tile.pack))),
    ("sync", |phases| phases.sync, None),
    (
        "exchange",
        |phases| phases.schedule,
        Some(|step, band| activity(step, band).map(|tile| tile.port)),
    ),
    ("latency", |phases| phases.latency, None),
    ("copy", |phases| phases.place, Some(|step, band| activity(step, band).map(|tile| tile.place))),
    (
        "compute",
        |phases| phases.kernel,
        Some(|step, band| [step.kernel[band], step.slowest_kernel[band]]),
    ),
];

fn activity(step: &StepDetail, band: usize) -> [Activity; 2] {
    [step.exchange.bands[band], step.exchange.slowest[band]]
}

pub(super) fn spans(run: &Labelled<'_>, most: usize) -> Vec<Span> {
    let cycles: Vec<u64> =
        run.profile.steps.iter().map(|step| step.counts.times(step.runs).cycles).collect();
    groups(&cycles, most).into_iter().map(|steps| span(run, steps, &cycles)).collect()
}

/// At most `most` ranges that cover the steps. A long step keeps a range to itself.
fn groups(cycles: &[u64], most: usize) -> Vec<Range<usize>> {
    let total = cycles.iter().copied().fold(0, u64::saturating_add);
    // Any two neighbouring groups together exceed this, which bounds their number.
    let room = total.div_ceil((most as u64 / 2).max(1));
    let (mut groups, mut filled) = (Vec::<Range<usize>>::new(), 0u64);
    for (index, &length) in cycles.iter().enumerate() {
        filled = filled.saturating_add(length);
        match groups.last_mut() {
            Some(last) if cycles.len() > most && filled <= room => last.end += 1,
            _ => {
                groups.push(index..index + 1);
                filled = length;
            }
        }
    }
    groups
}

fn span(run: &Labelled<'_>, steps: Range<usize>, cycles: &[u64]) -> Span {
    let (profile, detail) = (run.profile, run.detail);
    let sum = |figure: &dyn Fn(usize) -> u64| {
        let each = steps.clone().map(|step| figure(step).saturating_mul(profile.steps[step].runs));
        each.fold(0, u64::saturating_add)
    };
    let phase = |&(kind, length, work): &Kind| {
        let cycles = Some(sum(&|step| length(&profile.steps[step].phases))).filter(|&c| c > 0)?;
        let percentage = |busy: u64| (100.0 * busy as f64 / cycles as f64).ceil().min(100.0) as u8;
        let [busy, slowest] = [0, 1].map(|tile| {
            let bands = work.into_iter().flat_map(|work| {
                (0..detail.bands)
                    .map(move |band| sum(&|step| work(&detail.steps[step], band)[tile]))
            });
            bands.map(percentage).collect::<Vec<_>>()
        });
        let slowest = if slowest == busy { Vec::new() } else { slowest };
        Some(Phase { kind, cycles, busy, slowest })
    };
    let longest = steps.clone().max_by_key(|&step| cycles[step]).unwrap_or(steps.start);
    let (longest, details) = (&profile.steps[longest], &detail.steps[steps.clone()]);
    let total_bytes = details.iter().map(|step| step.total_bytes).max().unwrap_or(0);
    Span {
        op: name(&profile.ops[longest.op].name),
        cause: name(&longest.cause.to_string()),
        runs: longest.runs,
        steps: steps.len(),
        phases: KINDS.iter().filter_map(phase).collect(),
        fullest: details.iter().map(|step| step.fullest_bytes).max().unwrap_or(0),
        mean: total_bytes / replica_tiles(profile) as u64,
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn groups_cover_every_step_once_within_the_limit() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
        for _ in 0..500 {
            let (len, most) = (rng.random_range(0..200), rng.random_range(2..40));
            let cycles: Vec<u64> = (0..len).map(|_| (1 << rng.random_range(0..12)) - 1).collect();
            let groups = groups(&cycles, most);
            assert!(groups.len() <= most && (len > most || groups.len() == len));
            assert!(groups.into_iter().flatten().eq(0..len));
        }
    }
}
