//! A run's steps as spans of time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::Serialize;

use super::labelled::LabelledRun;
use super::limits::{Limits, name};
use super::pool::Interner;
use crate::profile::detail::{Activity, StepDetail};
use crate::profile::{Phases, StepProfile};
use crate::report::format::counted;
use crate::report::phrases::op_type;

#[derive(Default, Serialize)]
pub(super) struct TimelineChart {
    pub(super) spans: Vec<ChartSpan>,
    /// The names of ops, their types and causes.
    words: Interner<String>,
    /// Each list has a percentage of a phase for each band. A list of one stands for all tiles, and an
    /// empty list for a phase that holds all tiles alike.
    shares: Interner<Vec<u8>>,
    /// Whether any span has a single share for all tiles.
    #[serde(skip)]
    pub(super) is_coarse: bool,
}

/// One step with all its runs or, where there are very many, several that follow each other.
#[derive(Serialize)]
pub(super) struct ChartSpan {
    /// This is an index into `words`. A span of several ops says so, and takes no one op's name.
    op: usize,
    /// These are the indices into `words` of the types of its ops.
    types: BTreeSet<usize>,
    /// This is the index into `words` of the cause of its longest step.
    cause: usize,
    runs: u64,
    pub(super) steps: usize,
    phases: Vec<ChartPhase>,
    /// The part of its exchange that is latency.
    latency: u64,
    /// Bytes in use on the fullest tile and on the mean tile.
    fullest: u64,
    mean: u64,
}

#[derive(Clone, Serialize)]
#[serde(into = "(&'static str, u64, usize, usize)")]
struct ChartPhase {
    class: &'static str,
    cycles: u64,
    /// These are indices into `shares`, of the work of each band's mean tile and of its slowest tile.
    mean: usize,
    slowest: usize,
}

/// A phase is written as a list, since a page has many thousands.
impl From<ChartPhase> for (&'static str, u64, usize, usize) {
    fn from(phase: ChartPhase) -> Self {
        (phase.class, phase.cycles, phase.mean, phase.slowest)
    }
}

#[derive(Clone, Copy)]
enum PhaseKind {
    Pack,
    Sync,
    Exchange,
    Stream,
    Place,
    Kernel,
}

/// The cycles for which a band's mean tile and its slowest tile work in a phase.
#[derive(Clone, Copy)]
struct BandWork {
    mean: u64,
    slowest: u64,
}

impl BandWork {
    fn times(self, runs: u64) -> Self {
        Self { mean: self.mean.saturating_mul(runs), slowest: self.slowest.saturating_mul(runs) }
    }
}

impl PhaseKind {
    const ALL: [Self; 6] =
        [Self::Pack, Self::Sync, Self::Exchange, Self::Stream, Self::Place, Self::Kernel];

    /// Names the colour in which the page draws it.
    fn class(self) -> &'static str {
        match self {
            Self::Pack | Self::Place => "copy",
            Self::Sync => "sync",
            Self::Exchange => "exchange",
            Self::Stream => "stream",
            Self::Kernel => "compute",
        }
    }

    fn cycles(self, phases: &Phases) -> u64 {
        match self {
            Self::Pack => phases.pack,
            Self::Sync => phases.sync,
            Self::Exchange => phases.schedule + phases.latency,
            Self::Stream => phases.stream,
            Self::Place => phases.place,
            Self::Kernel => phases.kernel,
        }
    }

    /// A sync or a stream holds all tiles alike, so it has no work to show.
    fn work(self, step: &StepDetail, band: usize) -> Option<BandWork> {
        let in_exchange = |cycles: fn(Activity) -> u64| BandWork {
            mean: cycles(step.exchange.bands[band]),
            slowest: cycles(step.exchange.slowest[band]),
        };
        match self {
            Self::Pack => Some(in_exchange(|tile| tile.pack)),
            Self::Sync | Self::Stream => None,
            Self::Exchange => Some(in_exchange(|tile| tile.port)),
            Self::Place => Some(in_exchange(|tile| tile.place)),
            Self::Kernel => {
                Some(BandWork { mean: step.kernel[band], slowest: step.slowest_kernel[band] })
            }
        }
    }
}

fn total(figures: impl Iterator<Item = u64>) -> u64 {
    figures.fold(0, u64::saturating_add)
}

impl TimelineChart {
    pub(super) fn of(run: &LabelledRun<'_>, limits: &Limits) -> Self {
        let steps = run.profile.steps.iter();
        let cycles: Vec<_> = steps.clone().map(StepProfile::total_cycles).collect();
        let ops: Vec<_> = steps.map(|step| step.op).collect();
        let mut groups = groups(&ops, &cycles, limits.spans);
        // The longest come first, so that they are the ones to keep their bands.
        groups.sort_by_cached_key(|steps| Reverse(total(cycles[steps.clone()].iter().copied())));
        let mut timeline = Self::default();
        let mut by_first_step = BTreeMap::new();
        for steps in groups {
            timeline.is_coarse = timeline.shares.len() > limits.shares;
            by_first_step.insert(steps.start, timeline.span(run, steps, &cycles));
        }
        Self { spans: by_first_step.into_values().collect(), ..timeline }
    }

    fn span(&mut self, run: &LabelledRun<'_>, range: Range<usize>, cycles: &[u64]) -> ChartSpan {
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
        ChartSpan {
            op: self.words.place(label),
            types: steps
                .iter()
                .map(|step| self.words.place(name(&op_type(&profile.ops[step.op]))))
                .collect(),
            cause: self.words.place(name(&longest.cause.to_string())),
            runs: longest.runs,
            steps: steps.len(),
            phases: PhaseKind::ALL
                .into_iter()
                .filter_map(|kind| self.phase(steps, details, run.detail.bands, kind))
                .collect(),
            latency: total(steps.iter().map(|step| step.phases.latency.saturating_mul(step.runs))),
            fullest: details.iter().map(|step| step.fullest_bytes).max().unwrap_or(0),
            mean: total_bytes / profile.tiles_of_a_replica() as u64,
        }
    }

    /// Adds up one phase of some steps, unless it takes no time.
    fn phase(
        &mut self,
        steps: &[StepProfile],
        details: &[StepDetail],
        bands: usize,
        kind: PhaseKind,
    ) -> Option<ChartPhase> {
        let cycles =
            total(steps.iter().map(|step| kind.cycles(&step.phases).saturating_mul(step.runs)));
        if cycles == 0 {
            return None;
        }
        let mut means = Vec::new();
        let mut slowest = Vec::new();
        for band in 0..bands {
            let in_steps = steps
                .iter()
                .zip(details)
                .map(|(step, detail)| Some(kind.work(detail, band)?.times(step.runs)));
            let Some(in_steps) = in_steps.collect::<Option<Vec<_>>>() else { break };
            means.push(total(in_steps.iter().map(|work| work.mean)));
            slowest.push(total(in_steps.iter().map(|work| work.slowest)));
        }
        if self.is_coarse
            && let Some(&slowest_of_all) = slowest.iter().max()
        {
            means = vec![total(means.into_iter()) / bands as u64];
            slowest = vec![slowest_of_all];
        }
        let percentage = |busy: u64| (100.0 * busy as f64 / cycles as f64).ceil().min(100.0) as u8;
        let mean = self.shares.place(means.into_iter().map(percentage).collect());
        let slowest = self.shares.place(slowest.into_iter().map(percentage).collect());
        Some(ChartPhase { class: kind.class(), cycles, mean, slowest })
    }
}

/// Covers the steps with at most `most` ranges: one a step, or else one an op, or else with short ops
/// joined. `ops` and `cycles` are those of each step.
fn groups(ops: &[usize], cycles: &[u64], most: usize) -> Vec<Range<usize>> {
    let joins_steps = ops.len() > most;
    let mut units = Vec::new();
    let mut start = 0;
    for unit in ops.chunk_by(|a, b| joins_steps && a == b) {
        units.push(start..start + unit.len());
        start += unit.len();
    }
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
            assert!(
                len > 3 * most || groups.iter().all(|group| ops[group.start] == ops[group.end - 1])
            );
            assert!(groups.into_iter().flatten().eq(0..len));
        }
    }
}
