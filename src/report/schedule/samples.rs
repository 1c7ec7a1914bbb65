//! How many samples a run takes, and how fast.

use crate::profile::{InputProfile, Profile};
use crate::report::format::{count, counted};

pub(crate) struct Samples {
    pub(crate) count: u64,
    /// By the clock, without host transfers.
    pub(crate) per_second: f64,
    /// How they were counted.
    pub(crate) product: String,
}

impl Samples {
    /// None if nothing is streamed, or the run takes no time.
    pub(crate) fn of(profile: &Profile) -> Option<Self> {
        let schedule = Some(&profile.schedule).filter(|it| it.elapsed_cycles > 0)?;
        let input = first_streamed(profile)?;
        let each = input.shape.first().copied().unwrap_or(1);
        let batches = schedule.micro_batches;
        let all = batches.saturating_mul(schedule.replicas as u64).saturating_mul(each as u64);
        let seconds = schedule.elapsed_cycles as f64 / profile.target.clock_hz as f64;
        let product = format!(
            "{} × {} × {}, {} `{}`",
            micro_batches(batches),
            counted(schedule.replicas, "replica"),
            count(each),
            if input.shape.is_empty() { "for the scalar" } else { "the first axis of" },
            input.name
        );
        Some(Self { count: all, per_second: all as f64 / seconds, product })
    }

    pub(crate) fn rate(&self) -> String {
        match self.per_second {
            rate if rate < 100.0 => format!("{rate:.2}"),
            rate => count(rate.round() as u64),
        }
    }
}

/// The gradient that a backward pass starts from is streamed too, but is none of the model's inputs.
pub(crate) fn first_streamed(profile: &Profile) -> Option<&InputProfile> {
    profile.inputs.iter().find(|input| !input.is_weight && !input.name.starts_with("grad:"))
}

fn micro_batches(number: u64) -> String {
    format!("{} micro-batch{}", count(number), if number == 1 { "" } else { "es" })
}

/// What tells the better of several runs. Cycles do, unless the clocks or the amounts of work differ.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ranking {
    Cycles,
    Time,
    Samples,
}

impl Ranking {
    pub(crate) fn of<'a>(runs: impl IntoIterator<Item = &'a Profile>) -> Self {
        let runs: Vec<_> = runs.into_iter().collect();
        let counts: Option<Vec<u64>> =
            runs.iter().map(|run| Some(Samples::of(run)?.count)).collect();
        // The first axes of different models need not count the same things.
        let input = |run: &'a Profile| first_streamed(run).map(|it| (&it.name, it.shape.len()));
        let sample = |run: &'a Profile| first_streamed(run).and_then(|it| it.shape.get(1..));
        let is_one_input = runs.iter().all(|run| {
            input(run) == input(runs[0])
                && (sample(run) == sample(runs[0]) || run.ops.len() == runs[0].ops.len())
        });
        if is_one_input && counts.is_some_and(|counts| counts.iter().any(|&it| it != counts[0])) {
            Self::Samples
        } else if runs.iter().any(|run| run.target.clock_hz != runs[0].target.clock_hz) {
            Self::Time
        } else {
            Self::Cycles
        }
    }

    /// Higher is better.
    pub(crate) fn merit(self, run: &Profile) -> u64 {
        match self {
            Self::Cycles => u64::MAX - run.schedule.elapsed_cycles,
            Self::Time => u64::MAX - seconds(run).to_bits(),
            // The bits of floats that are not negative are in their order.
            Self::Samples => Samples::of(run).map_or(0, |it| it.per_second.to_bits()),
        }
    }

    pub(crate) fn best(self) -> &'static str {
        match self {
            Self::Cycles => "fewest cycles",
            Self::Time => "least time",
            Self::Samples => "most samples a second",
        }
    }
}

/// How many times as many samples a second as `first` a run takes.
pub(crate) fn speed_up(run: &Profile, first: &Profile) -> String {
    match (Samples::of(run), Samples::of(first).filter(|it| it.count > 0)) {
        (Some(run), Some(first)) => format!("{:.2}x", run.per_second / first.per_second),
        _ => "-".to_owned(),
    }
}

/// On the clock.
pub(crate) fn seconds(run: &Profile) -> f64 {
    run.schedule.elapsed_cycles as f64 / run.target.clock_hz as f64
}
