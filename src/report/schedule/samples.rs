//! How many samples a run takes and how fast, and how runs are ranked.

use crate::profile::{InputProfile, Profile};
use crate::report::format::{count, counted, ratio};
use crate::tiles::Samples;

/// Words the samples a second, which count the host's transfers.
pub(crate) fn rate(profile: &Profile) -> String {
    match profile.schedule.samples_per_second {
        rate if rate < 100.0 => format!("{rate:.2}"),
        rate => count(rate.round() as u64),
    }
}

/// These cycles count the host's transfers.
pub(crate) fn cycles_a_sample(profile: &Profile) -> u64 {
    profile.schedule.wall_cycles / profile.schedule.samples.max(1)
}

/// Says where a micro-batch's number of samples comes from, in words that follow it.
pub(crate) fn source(profile: &Profile) -> String {
    match &profile.schedule.samples_in_a_batch {
        Samples::One => "as no streamed input has an axis".to_owned(),
        Samples::Given(_) => "as --samples says".to_owned(),
        Samples::Along { input, axis: 0, .. } => format!("along the first axis of `{input}`"),
        Samples::Along { input, axis, .. } => format!("along axis {axis} of `{input}`"),
    }
}

/// Says how the run's samples were counted.
pub(crate) fn product(profile: &Profile) -> String {
    let schedule = &profile.schedule;
    let each = format!("{} {}", count(schedule.samples_in_a_batch.count()), source(profile));
    if !profile.settings.is_batched() {
        return each;
    }
    let plural = if schedule.micro_batches == 1 { "" } else { "es" };
    let replicas = counted(schedule.replicas, "replica");
    format!("{} micro-batch{plural} × {replicas} × {each}", count(schedule.micro_batches))
}

/// Finds the input whose axis the samples lie along.
fn sampled_input(profile: &Profile) -> Option<&InputProfile> {
    let Samples::Along { input, .. } = &profile.schedule.samples_in_a_batch else { return None };
    profile.inputs.iter().find(|candidate| candidate.name == *input)
}

/// Whether two runs' samples are the same things. Those of different models need not be.
fn have_comparable_samples(a: &Profile, b: &Profile) -> bool {
    match (sampled_input(a), sampled_input(b)) {
        (Some(ours), Some(theirs)) => {
            ours.name == theirs.name
                && ours.shape.len() == theirs.shape.len()
                && (ours.shape[1..] == theirs.shape[1..] || a.ops.len() == b.ops.len())
        }
        (ours, theirs) => ours.is_none() && theirs.is_none(),
    }
}

/// What tells the better of several runs. Cycles do, unless the clocks or the amounts of work differ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ranking {
    Cycles,
    Time,
    Samples,
}

/// A run that fits is ahead of any that does not.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RunStanding {
    pub(crate) fits: bool,
    pub(crate) merit: u64,
}

impl Ranking {
    pub(crate) fn of<'a>(runs: impl IntoIterator<Item = &'a Profile>) -> Self {
        let runs: Vec<_> = runs.into_iter().collect();
        let counts_differ = runs.iter().any(|run| run.schedule.samples != runs[0].schedule.samples);
        if counts_differ && runs.iter().all(|run| have_comparable_samples(run, runs[0])) {
            Self::Samples
        } else if runs.iter().any(|run| run.target.clock_hz != runs[0].target.clock_hz) {
            Self::Time
        } else {
            Self::Cycles
        }
    }

    /// A higher merit is better. The bits of floats that are not negative are in the floats' order.
    pub(crate) fn merit(self, run: &Profile) -> u64 {
        match self {
            Self::Cycles => u64::MAX - run.schedule.elapsed_cycles,
            Self::Time => u64::MAX - seconds(run).to_bits(),
            Self::Samples => run.schedule.samples_per_second.to_bits(),
        }
    }

    /// A higher standing is better.
    pub(crate) fn standing(self, run: &Profile) -> RunStanding {
        RunStanding { fits: run.memory.fits, merit: self.merit(run) }
    }

    pub(crate) fn best(self) -> &'static str {
        match self {
            Self::Cycles => "fewest cycles",
            Self::Time => "least time",
            Self::Samples => "most samples a second",
        }
    }
}

/// Says how many times as many samples a second as `first` a run takes.
pub(crate) fn speed_up(run: &Profile, first: &Profile) -> String {
    if first.schedule.samples_per_second == 0.0 {
        return "-".to_owned();
    }
    format!("{:.2}x", run.schedule.samples_per_second / first.schedule.samples_per_second)
}

/// Says how many times as long as `first` a run takes on the chips.
pub(crate) fn time_ratio(run: &Profile, first: &Profile) -> String {
    let picoseconds = |run| (seconds(run) * 1e12) as u64;
    ratio(picoseconds(run), picoseconds(first))
}

/// Gives the time on the chips.
pub(crate) fn seconds(run: &Profile) -> f64 {
    run.schedule.elapsed_cycles as f64 / run.target.clock_hz as f64
}
