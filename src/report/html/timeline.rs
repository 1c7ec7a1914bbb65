//! A run's steps as spans of time.

use std::cmp::Reverse;
use std::ops::Range;

use serde::Serialize;

use super::labelled::Labelled;
use super::limits::{Limits, name};
use super::pool::Pool;
use crate::profile::Phases;
use crate::profile::detail::{Activity, StepDetail};
use crate::report::format::counted;

#[derive(Default, Serialize)]
pub(super) struct Timeline {
    pub(super) spans: Vec<Span>,
    /// The names of ops and causes.
    words: Pool<String>,
    /// For each band, a percentage of a phase. A single one stands for all tiles, and none for a
    /// phase that holds all tiles alike.
    shares: Pool<Vec<u8>>,
    /// Whether any span has a single share for all tiles.
    #[serde(skip)]
    pub(super) is_coarse: bool,
}

/// One step with all its runs or, where there are very many, several that follow each other.
#[derive(Serialize)]
pub(super) struct Span {
    /// In `words`. A span of several ops says so, and takes no one op's name.
    op: usize,
    /// In `words`. Of its longest step.
    cause: usize,
    runs: u64,
    pub(super) steps: usize,
    phases: Vec<Phase>,
    /// The part of its exchange that is latency.
    latency: u64,
    /// Bytes in use on the fullest tile and on the mean tile.
    fullest: u64,
    mean: u64,
}

/// Its kind, its cycles, and in `shares` the work of each band's mean tile and slowest tile.
#[derive(Serialize)]
struct Phase(&'static str, u64, usize, usize);

/// A phase's name, its length, and the work in it of a band's mean tile and slowest tile.
type Kind = (&'static str, fn(&Phases) -> u64, Option<fn(&StepDetail, usize) -> [u64; 2]>);

const KINDS: [Kind; 5] = [
    ("copy", |phases| phases.pack, Some(|step, band| activity(step, band).map(|tile| tile.pack))),
    ("sync", |phases| phases.sync, None),
    (
        "exchange",
        |phases| phases.schedule + phases.latency,
        Some(|step, band| activity(step, band).map(|tile| tile.port)),
    ),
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

fn total(figures: impl Iterator<Item = u64>) -> u64 {
    figures.fold(0, u64::saturating_add)
}

impl Timeline {
    pub(super) fn of(run: &Labelled<'_>, limits: &Limits) -> Self {
        let steps = run.profile.steps.iter();
        let cycles: Vec<_> =
            steps.clone().map(|step| step.counts.times(step.runs).cycles).collect();
        let ops: Vec<_> = steps.map(|step| step.op).collect();
        let mut groups = groups(&ops, &cycles, limits.spans);
        // The longest come first, so that they are the ones to keep their bands.
        groups.sort_by_cached_key(|steps| Reverse(total(cycles[steps.clone()].iter().copied())));
        let mut timeline = Self::default();
        let mut spans: Vec<_> = groups
            .into_iter()
            .map(|steps| {
                timeline.is_coarse = timeline.shares.len() > limits.shares;
                (steps.start, timeline.span(run, steps, &cycles))
            })
            .collect();
        spans.sort_by_key(|span| span.0);
        Self { spans: spans.into_iter().map(|span| span.1).collect(), ..timeline }
    }

    fn span(&mut self, run: &Labelled<'_>, range: Range<usize>, cycles: &[u64]) -> Span {
        let profile = run.profile;
        let longest = range.clone().max_by_key(|&step| cycles[step]).unwrap_or(range.start);
        let longest = &profile.steps[longest];
        let steps = &profile.steps[range.clone()];
        let details = &run.detail.steps[range.clone()];
        let op = |step: usize| name(&profile.ops[steps[step].op].name);
        let label = match steps.chunk_by(|a, b| a.op == b.op).count() {
            1 => op(0),
            ops => format!("{}, from {} to {}", counted(ops, "op"), op(0), op(steps.len() - 1)),
        };
        let total_bytes = details.iter().map(|step| step.total_bytes).max().unwrap_or(0);
        Span {
            op: self.words.place(label),
            cause: self.words.place(name(&longest.cause.to_string())),
            runs: longest.runs,
            steps: steps.len(),
            phases: KINDS.iter().filter_map(|kind| self.phase(run, range.clone(), kind)).collect(),
            latency: total(steps.iter().map(|step| step.phases.latency.saturating_mul(step.runs))),
            fullest: details.iter().map(|step| step.fullest_bytes).max().unwrap_or(0),
            mean: total_bytes / profile.tiles_of_a_replica() as u64,
        }
    }

    fn phase(&mut self, run: &Labelled<'_>, steps: Range<usize>, kind: &Kind) -> Option<Phase> {
        let profile = run.profile;
        let detail = run.detail;
        let &(kind, length, work) = kind;
        let sum = |figure: &dyn Fn(usize) -> u64| {
            total(steps.clone().map(|step| figure(step).saturating_mul(profile.steps[step].runs)))
        };
        let cycles = Some(sum(&|step| length(&profile.steps[step].phases))).filter(|&c| c > 0)?;
        let [mut busy, mut slowest] = [0, 1].map(|tile| {
            work.into_iter()
                .flat_map(|work| {
                    (0..detail.bands)
                        .map(move |band| sum(&|step| work(&detail.steps[step], band)[tile]))
                })
                .collect::<Vec<_>>()
        });
        if self.is_coarse && work.is_some() {
            busy = vec![total(busy.into_iter()) / detail.bands as u64];
            slowest = slowest.into_iter().max().into_iter().collect::<Vec<_>>();
        }
        let percentage = |busy: u64| (100.0 * busy as f64 / cycles as f64).ceil().min(100.0) as u8;
        let [busy, slowest] =
            [busy, slowest].map(|it| self.shares.place(it.into_iter().map(percentage).collect()));
        Some(Phase(kind, cycles, busy, slowest))
    }
}

/// At most `most` ranges that cover the steps: one a step, or else one an op, or else with short
/// ops joined. `ops` and `cycles` are those of each step.
fn groups(ops: &[usize], cycles: &[u64], most: usize) -> Vec<Range<usize>> {
    let mut end = 0;
    let units: Vec<_> = ops
        .chunk_by(|a, b| a == b && ops.len() > most)
        .map(|unit| {
            end += unit.len();
            end - unit.len()..end
        })
        .collect();
    if units.len() <= most {
        return units;
    }
    // Any two neighbouring groups together exceed this, which bounds their number.
    let room = total(cycles.iter().copied()).div_ceil((most as u64 / 2).max(1));
    let mut groups = Vec::<Range<usize>>::new();
    let mut filled = 0u64;
    for unit in units {
        let length = total(cycles[unit.clone()].iter().copied());
        filled = filled.saturating_add(length);
        match groups.last_mut() {
            Some(last) if filled <= room => last.end = unit.end,
            _ => {
                groups.push(unit);
                filled = length;
            }
        }
    }
    groups
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn groups_cover_every_step_once_and_join_ops_last() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
        for _ in 0..500 {
            let len = rng.random_range(0..200usize);
            let most = rng.random_range(2..40);
            let cycles: Vec<u64> = (0..len).map(|_| (1 << rng.random_range(0..12)) - 1).collect();
            let ops: Vec<_> = (0..len).map(|step| step / 3).collect();
            let groups = groups(&ops, &cycles, most);
            assert!(groups.len() <= most && (len > most || groups.len() == len));
            assert!(len > 3 * most || groups.iter().all(|it| ops[it.start] == ops[it.end - 1]));
            assert!(groups.into_iter().flatten().eq(0..len));
        }
    }
}
