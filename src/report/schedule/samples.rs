//! How many samples a run takes and how fast, and how runs are ranked.

use crate::profile::Profile;
use crate::report::format::{count, counted, ratio};
use crate::simulation::{Figures, Objective};
use crate::tiles::Samples;

/// Words the samples a second, which count the host's transfers.
pub(crate) fn rate(profile: &Profile) -> String {
    worded_rate(profile.schedule.samples_per_second)
}

pub(crate) fn worded_rate(rate: f64) -> String {
    if rate < 100.0 { format!("{rate:.2}") } else { count(rate.round() as u64) }
}

/// These cycles count the host's transfers.
pub(crate) fn cycles_a_sample(profile: &Profile) -> u64 {
    profile.schedule.wall_cycles / profile.schedule.samples.max(1)
}

/// Says where a micro-batch's number of samples comes from, in words that follow it.
pub(crate) fn source(profile: &Profile) -> String {
    match &profile.schedule.samples_in_a_batch {
        Samples::One => "as no input has an axis of samples".to_owned(),
        Samples::Given(_) => "as --samples says".to_owned(),
        Samples::Along { input, axis: 0, .. } => format!("along the first axis of `{input}`"),
        Samples::Along { input, axis, .. } => format!("along axis {axis} of `{input}`"),
    }
}

/// Says how the run's samples were counted.
pub(crate) fn product(profile: &Profile) -> String {
    let schedule = &profile.schedule;
    let each = format!("{} {}", count(schedule.samples_in_a_batch.count()), source(profile));
    let settings = &profile.settings;
    let mut factors = Vec::new();
    factors.extend(settings.iterations.map(|iterations| counted(iterations, "iteration")));
    if settings.pipeline.or(settings.replicas).is_some() {
        let plural = if schedule.micro_batches == 1 { "" } else { "es" };
        factors.push(format!("{} micro-batch{plural}", count(schedule.micro_batches)));
        factors.push(counted(schedule.replicas, "replica"));
    }
    factors.push(each);
    factors.join(" × ")
}

/// The elements of one sample, unless the user has said what the samples are.
fn sample_size(profile: &Profile) -> Option<usize> {
    let Samples::Along { input, axis, .. } = &profile.schedule.samples_in_a_batch else {
        return None;
    };
    let input = profile.inputs.iter().find(|candidate| candidate.name == *input)?;
    Some(input.shape[..*axis].iter().chain(&input.shape[axis + 1..]).product())
}

/// Whether two runs do the same job for each sample, whatever their inputs are called.
fn do_one_job(a: &Profile, b: &Profile) -> bool {
    let sizes = sample_size(a).zip(sample_size(b));
    sizes.is_none_or(|(ours, theirs)| ours == theirs)
        && a.settings.has_backward_pass() == b.settings.has_backward_pass()
}

/// What tells the better of several runs. Cycles do, unless the clocks or the numbers of samples differ,
/// or the host's transfers give another winner.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ranking {
    Cycles,
    Time,
    Samples,
    /// The runs are those of a search, and are ranked by what it aimed at.
    Objective(Objective),
    /// The runs do different jobs, so the quickest would only be the one that does least.
    None,
}

/// This is said of runs that have no ranking.
pub(crate) const UNRANKED: &str = "No run is marked as the best, since they differ in the size of a sample or in taking gradients.";

/// A run that fits is ahead of any that does not.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RunStanding {
    pub(crate) fits: bool,
    pub(crate) merit: u64,
}

impl Ranking {
    pub(crate) fn of<'a>(runs: impl IntoIterator<Item = &'a Profile>) -> Self {
        let runs: Vec<_> = runs.into_iter().collect();
        if !runs.iter().all(|run| do_one_job(run, runs[0])) {
            return Self::None;
        }
        let has_clocks = runs.iter().any(|run| run.target.clock_hz != runs[0].target.clock_hz);
        let on_chips = if has_clocks { Self::Time } else { Self::Cycles };
        let counts_differ = runs.iter().any(|run| run.schedule.samples != runs[0].schedule.samples);
        let winner = |ranking: Self| runs.iter().max_by_key(|run| ranking.standing(run));
        let rate = |ranking: Self| winner(ranking).map(|run| Self::Samples.merit(run));
        if counts_differ || rate(on_chips) < rate(Self::Samples) { Self::Samples } else { on_chips }
    }

    /// A higher merit is better. The bits of floats that are not negative are in the floats' order.
    pub(crate) fn merit(self, run: &Profile) -> u64 {
        match self {
            Self::Cycles | Self::None => u64::MAX - run.schedule.elapsed_cycles,
            Self::Time => u64::MAX - seconds(run).to_bits(),
            Self::Samples => run.schedule.samples_per_second.to_bits(),
            Self::Objective(objective) => u64::MAX - objective.figure(&Figures::of(run)),
        }
    }

    /// A higher standing is better.
    pub(crate) fn standing(self, run: &Profile) -> RunStanding {
        RunStanding { fits: run.memory.fits, merit: self.merit(run) }
    }

    pub(crate) fn best(self) -> &'static str {
        match self {
            Self::Cycles | Self::None | Self::Objective(Objective::Cycles) => "fewest cycles",
            Self::Objective(Objective::Exchange) => "fewest cycles of exchange and sync",
            Self::Objective(Objective::Memory) => "fewest bytes on the fullest tile",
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
