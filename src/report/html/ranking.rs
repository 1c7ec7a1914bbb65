//! Several runs against each other: which is best, and why.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::labelled::LabelledRun;
use super::limits::name;
use super::section::Column;
use super::widgets::{bar, legend};
use crate::ops::algorithms_of;
use crate::profile::{Counts, OpProfile, Profile};
use crate::report::algorithms::about;
use crate::report::format::{bytes, count, counted, duration, ratio};
use crate::report::schedule::samples::{self, Ranking, RunStanding, seconds, speed_up, time_ratio};

pub(super) fn table(columns: &[Column<'_>], ranking: Ranking) -> Markup {
    let mut ranked: Vec<_> = columns.iter().map(|column| column.run).collect();
    let first = ranked[0].profile;
    ranked.sort_by_key(|run| Reverse(ranking.standing(run.profile)));
    let best = RunStanding { fits: true, merit: ranking.merit(ranked[0].profile) };
    let is_outdone = ranked.iter().any(|run| ranking.merit(run.profile) > best.merit);
    let badge = if is_outdone { "best that fits" } else { ranking.best() };
    let longest = ranked.iter().map(|run| seconds(run.profile)).fold(0.0, f64::max);
    let has_time = ranked.iter().any(|run| run.profile.target.clock_hz != first.target.clock_hz);

    html! {
        article.ranking {
            div.wide { table {
                thead { tr {
                    th.text { "Run" } th { "Cycles" } @if has_time { th { "Time" } }
                    th { "vs first" } th {}
                    @if ranking == Ranking::Samples {
                        th { "Cycles a sample" } th { "Samples a second" } th { "vs first" }
                    }
                    th { "Exchange" } th { "Received" } th { "Peak tile" }
                } }
                tbody { @for Column { run: LabelledRun { label, profile: run, .. }, .. } in columns {
                    @let totals = &run.totals;
                    @let elapsed = run.schedule.elapsed_cycles;
                    // The bar is as long as the clock, and has the mix of all the ops.
                    @let scale = totals.cycles as f64 * longest / seconds(run);
                    tr {
                        td.text {
                            (name(label))
                            @if ranking != Ranking::None && ranking.standing(run) == best { " " mark { (badge) } }
                            @if !run.memory.fits { " " mark.bad { "does not fit" } }
                        }
                        td { (count(elapsed)) }
                        @if has_time {
                            td { (duration(elapsed, run.target.clock_hz)) }
                            td { (time_ratio(run, first)) }
                        } @else {
                            td { (ratio(elapsed, first.schedule.elapsed_cycles)) }
                        }
                        td.share { (bar(totals, scale as u64)) }
                        @if ranking == Ranking::Samples {
                            td { (count(samples::cycles_a_sample(run))) }
                            td { (samples::rate(run)) }
                            td { (speed_up(run, first)) }
                        }
                        td { (count(totals.exchange_cycles)) }
                        td { (bytes(totals.bytes_received)) }
                        td { (bytes(run.memory.max_tile_bytes)) }
                    }
                } }
            } }
            (legend(&["compute", "copy", "exchange", "sync"]))
            p.lead { (verdict(&ranked, ranking)) }
            @for line in algorithms(&ranked) { p.note { (line) } }
        }
    }
}

/// `ranked` has the best run first.
fn verdict(ranked: &[&LabelledRun<'_>], ranking: Ranking) -> Markup {
    let winner = ranked[0];
    let merit = |run: &LabelledRun<'_>| ranking.merit(run.profile);
    if !winner.profile.memory.fits {
        return html! { "None of these runs fits in tile memory." };
    }
    if ranking == Ranking::None {
        return html! { (samples::UNRANKED) };
    }
    let fitting = || ranked.iter().filter(|run| run.profile.memory.fits);
    let ties = fitting().filter(|run| merit(run) == merit(winner)).count() - 1;
    html! {
        b { (name(winner.label)) }
        @if fitting().count() == 1 { " is the only run that fits." } @else {
            " has the " (ranking.best())
            @if fitting().count() < ranked.len() { " of the runs that fit" }
            @if ties > 0 { ", level with " (counted(ties, "other")) }
            "."
        }
        @if let Some(next) = fitting().find(|run| merit(run) < merit(winner)) {
            " Against the next, " b { (name(next.label)) } ", it "
            (reasons(winner.profile, next.profile, ranking).join(", and ")) "."
        }
    }
}

/// The cycles that the best run and the next one spend in a phase.
struct PhaseCycles {
    phase: &'static str,
    ours: f64,
    theirs: f64,
}

impl PhaseCycles {
    fn saving(&self) -> f64 {
        self.theirs - self.ours
    }
}

fn reasons(winner: &Profile, next: &Profile, ranking: Ranking) -> Vec<String> {
    let runs = [winner, next];
    let mut reasons = Vec::new();
    if winner.target.clock_hz > next.target.clock_hz {
        let [ours, theirs] = runs.map(|run| run.target.clock_hz as f64 / 1e9);
        reasons.push(format!("runs at {ours} GHz against {theirs}"));
    }
    // Runs that take different numbers of samples are compared sample for sample.
    let samples =
        |run: &Profile| if ranking == Ranking::Samples { run.schedule.samples.max(1) } else { 1 };
    let each = |run, cycles: u64| cycles as f64 / samples(run) as f64;
    let unit = if ranking == Ranking::Samples { "cycles a sample" } else { "cycles" };
    let in_phase = |phase, cycles: fn(&Counts) -> u64| PhaseCycles {
        phase,
        ours: each(winner, cycles(&winner.totals)),
        theirs: each(next, cycles(&next.totals)),
    };
    let phases = [
        in_phase("compute", |counts| counts.compute_cycles.saturating_sub(counts.copy_cycles)),
        in_phase("on-tile copies", |counts| counts.copy_cycles),
        in_phase("exchange", |counts| counts.exchange_cycles),
        in_phase("sync", |counts| counts.sync_cycles),
    ];
    if let Some(most) = phases.iter().max_by(|a, b| a.saving().total_cmp(&b.saving()))
        && most.saving() > 0.0
    {
        let ours = count(most.ours.round() as u64);
        let theirs = count(most.theirs.round() as u64);
        reasons.push(format!("saves most in {}: {ours} {unit} against {theirs}", most.phase));
    }
    let [ours, theirs] =
        runs.map(|run| run.totals.cycles as f64 / run.schedule.elapsed_cycles.max(1) as f64);
    if ours > theirs {
        reasons.push(format!("keeps {ours:.2} IPUs at work at once against {theirs:.2}"));
    }
    reasons
}

/// Gives a line on each algorithm that some of the runs use and others do not.
fn algorithms(runs: &[&LabelledRun<'_>]) -> Vec<String> {
    let line_on = |op: &OpProfile| {
        let mut known = algorithms_of(&op.op_type).iter();
        let algorithm = known.find(|known| Some(known.name()) == op.algorithm.as_deref())?;
        Some(format!("{} is {}.", algorithm.name(), about(*algorithm)))
    };
    let each: Vec<Vec<String>> =
        runs.iter().map(|run| run.profile.ops.iter().filter_map(line_on).collect()).collect();
    let mut lines = each.concat();
    lines.sort_unstable();
    lines.dedup();
    lines.retain(|line| !each.iter().all(|own| own.contains(line)));
    lines
}
