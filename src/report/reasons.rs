//! Why one run beats another.
//!
//! The time for a sample is a product of five factors: the work, how much of it overlaps, the replicas,
//! the clock and the host. The reasons are the factors that favour the winner most.

use crate::profile::{Counts, OpProfile, Profile};
use crate::report::format::{bytes, count, counted, percent};
use crate::report::schedule::samples::Ranking;
use crate::simulation::{Figures, Objective};
use crate::tiles::{Phase, Purpose};

/// A factor is named if it gives at least this part of the winner's gains.
const WORTH_NAMING: f64 = 0.15;

struct Factor {
    /// By this factor alone, the winner is so many times as fast.
    speed_up: f64,
    words: String,
}

/// Gives words that follow "it".
pub(super) fn why(winner: &Profile, next: &Profile, ranking: Ranking) -> String {
    let runs = [winner, next];
    let reason = match ranking {
        Ranking::Objective(Objective::Memory) => {
            let [ours, theirs] = runs.map(|run| bytes(run.memory.max_tile_bytes));
            format!("needs {ours} there against {theirs}")
        }
        Ranking::Objective(Objective::Exchange) => {
            let [ours, theirs] = runs.map(|run| count(Figures::of(run).exchange_and_sync_cycles));
            format!("spends {ours} cycles on them against {theirs}")
        }
        _ => return why_faster(runs, ranking),
    };
    let [ours, theirs] = runs.map(|run| count(run.schedule.elapsed_cycles));
    format!("{reason}, and takes {ours} cycles in all against {theirs}")
}

/// The winner comes first in `runs`, here and below.
fn why_faster(runs: [&Profile; 2], ranking: Ranking) -> String {
    let mut factors = vec![work(runs, ranking), clock(runs)];
    // On one machine, more replicas gain only by keeping more of it at work.
    if runs[0].target.ipus == runs[1].target.ipus {
        factors.push(overlap(runs, runs.map(|run| run.schedule.replicas)));
    } else {
        factors.extend([overlap(runs, [1, 1]), replicas(runs)]);
    }
    if ranking == Ranking::Samples {
        factors.push(host(runs));
    }
    factors.retain(|factor| factor.speed_up > 1.0);
    factors.sort_by(|a, b| b.speed_up.total_cmp(&a.speed_up));
    let gains: f64 = factors.iter().map(|factor| factor.speed_up.ln()).sum();
    factors.retain(|factor| factor.speed_up.ln() >= WORTH_NAMING * gains);
    factors.into_iter().map(|factor| factor.words).collect::<Vec<_>>().join(", and ")
}

/// The cycles that the two runs spend in a phase.
struct PhaseCycles {
    phase: &'static str,
    ours: f64,
    theirs: f64,
}

const RECOMPUTING: &str = "recomputation";
const UPDATING: &str = "summing gradients and updating weights";

/// Names the work that an op does for the deployment, and not for the model.
fn chore(op: &OpProfile) -> Option<&'static str> {
    match (op.row.purpose, op.phase) {
        (Purpose::Recompute(_), _) => Some(RECOMPUTING),
        (Purpose::Accumulate, _) | (_, Phase::Reduce | Phase::Update) => Some(UPDATING),
        _ => None,
    }
}

/// The cycles of all ops, for each of a replica's samples if those may differ in number.
fn work(runs: [&Profile; 2], ranking: Ranking) -> Factor {
    let [winner, next] = runs;
    let is_by_sample =
        ranking == Ranking::Samples || winner.schedule.replicas != next.schedule.replicas;
    let samples = |Profile { schedule, .. }: &Profile| {
        if is_by_sample { (schedule.samples / schedule.replicas as u64).max(1) } else { 1 }
    };
    let in_phase = |phase, cycles: &dyn Fn(&OpProfile) -> u64| {
        let sum = |run: &Profile| run.ops.iter().map(|op| cycles(op) as f64).sum::<f64>();
        let [ours, theirs] = runs.map(|run| sum(run) / samples(run) as f64);
        PhaseCycles { phase, ours, theirs }
    };
    let all = in_phase("all", &|op| op.counts.cycles);
    let of_the_model = |phase, cycles: fn(&Counts) -> u64| {
        in_phase(phase, &|op| if chore(op).is_none() { cycles(&op.counts) } else { 0 })
    };
    let of_chore = |phase| {
        let on_the_chip = |op: &OpProfile| op.counts.cycles - op.counts.stream_cycles;
        in_phase(phase, &|op| if chore(op) == Some(phase) { on_the_chip(op) } else { 0 })
    };
    let mut phases = [
        of_the_model("compute", |counts| counts.compute_cycles.saturating_sub(counts.copy_cycles)),
        of_the_model("on-tile copies", |counts| counts.copy_cycles),
        of_the_model("exchange", |counts| counts.exchange_cycles - counts.stream_cycles),
        of_the_model("sync", |counts| counts.sync_cycles),
        in_phase("streaming memory", &|op| op.counts.stream_cycles),
        of_chore(RECOMPUTING),
        of_chore(UPDATING),
    ];
    phases.sort_by(|a, b| (a.ours - a.theirs).total_cmp(&(b.ours - b.theirs)));
    let [most, ..] = phases;
    let [ours, theirs] = [most.ours, most.theirs].map(|cycles| count(cycles.round() as u64));
    let unit = if is_by_sample { "cycles a sample" } else { "cycles" };
    let words = format!("saves most in {}: {ours} {unit} against {theirs}", most.phase);
    Factor { speed_up: all.theirs.max(f64::EPSILON) / all.ours.max(f64::EPSILON), words }
}

/// Over so many replicas of each run.
fn overlap(runs: [&Profile; 2], replicas: [usize; 2]) -> Factor {
    let [ours, theirs] = [0, 1].map(|nth| {
        let Profile { totals, schedule, .. } = runs[nth];
        replicas[nth] as f64 * totals.cycles.max(1) as f64 / schedule.elapsed_cycles.max(1) as f64
    });
    // A step that spans IPUs counts once.
    let words = if runs.iter().any(|run| run.target.full.stage_ipus > 1) {
        format!("runs {ours:.2} steps at once against {theirs:.2}")
    } else {
        format!("keeps {ours:.2} stages at work at once against {theirs:.2}")
    };
    Factor { speed_up: ours / theirs, words }
}

fn replicas(runs: [&Profile; 2]) -> Factor {
    let [ours, theirs] = runs.map(|run| run.schedule.replicas);
    let words = format!("shares the samples among {} against {theirs}", counted(ours, "replica"));
    Factor { speed_up: ours as f64 / theirs as f64, words }
}

fn clock(runs: [&Profile; 2]) -> Factor {
    let [ours, theirs] = runs.map(|run| run.target.clock_hz as f64 / 1e9);
    Factor { speed_up: ours / theirs, words: format!("runs at {ours} GHz against {theirs}") }
}

fn host(runs: [&Profile; 2]) -> Factor {
    let schedules = runs.map(|run| &run.schedule);
    let [ours, theirs] =
        schedules.map(|times| percent(times.wall_cycles - times.elapsed_cycles, times.wall_cycles));
    let words = format!("waits for the host for {ours} of its time against {theirs}");
    if ours == theirs {
        return Factor { speed_up: 1.0, words };
    }
    let [ours, theirs] =
        schedules.map(|times| times.elapsed_cycles.max(1) as f64 / times.wall_cycles.max(1) as f64);
    Factor { speed_up: ours / theirs, words }
}
