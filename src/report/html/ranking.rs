//! Several runs against each other: which is best, and why.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::labelled::Labelled;
use super::limits::name;
use super::section::Column;
use super::widgets::{bar, legend};
use crate::ops::algorithms_of;
use crate::profile::{Counts, Profile};
use crate::report::algorithms::about;
use crate::report::format::{bytes, count, counted, duration, ratio};
use crate::report::schedule::samples::{self, Ranking, seconds, speed_up};

type Cycles = fn(&Counts) -> u64;

/// Higher is better. A run that fits is ahead of any that does not.
pub(super) fn standing(ranking: Ranking, run: &Profile) -> (bool, u64) {
    (run.memory.fits, ranking.merit(run))
}

pub(super) fn table(columns: &[Column<'_>], ranking: Ranking) -> Markup {
    let mut ranked: Vec<_> = columns.iter().map(|column| column.run).collect();
    let first = ranked[0].profile;
    ranked.sort_by_key(|run| Reverse(standing(ranking, run.profile)));
    let best = (true, ranking.merit(ranked[0].profile));
    let is_outdone = ranked.iter().any(|run| ranking.merit(run.profile) > best.1);
    let badge = if is_outdone { "best that fits" } else { ranking.best() };
    let longest = ranked.iter().map(|run| seconds(run.profile)).fold(0.0, f64::max);
    let has_time = ranked.iter().any(|run| run.profile.target.clock_hz != first.target.clock_hz);
    let picoseconds = |run: &Profile| (seconds(run) * 1e12) as u64;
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
                tbody { @for Column { run: Labelled { label, profile: run, .. }, .. } in columns {
                    @let (totals, elapsed) = (&run.totals, run.schedule.elapsed_cycles);
                    // The bar is as long as the clock, and has the mix of all the ops.
                    @let scale = totals.cycles as f64 * longest / seconds(run);
                    tr {
                        td.text {
                            (name(label))
                            @if standing(ranking, run) == best { " " mark { (badge) } }
                            @if !run.memory.fits { " " mark.bad { "does not fit" } }
                        }
                        td { (count(elapsed)) }
                        @if has_time {
                            td { (duration(elapsed, run.target.clock_hz)) }
                            td { (ratio(picoseconds(run), picoseconds(first))) }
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
fn verdict(ranked: &[&Labelled<'_>], ranking: Ranking) -> Markup {
    let winner = ranked[0];
    let merit = |run: &Labelled<'_>| ranking.merit(run.profile);
    if !winner.profile.memory.fits {
        return html! { "None of these runs fits in tile memory." };
    }
    let fitting = || ranked.iter().filter(|run| run.profile.memory.fits);
    let ties = fitting().filter(|run| merit(run) == merit(winner)).count() - 1;
    html! {
        b { (name(&winner.label)) }
        @if fitting().count() == 1 { " is the only run that fits." } @else {
            " has the " (ranking.best())
            @if fitting().count() < ranked.len() { " of the runs that fit" }
            @if ties > 0 { ", level with " (counted(ties, "other")) }
            "."
        }
        @if let Some(next) = fitting().find(|run| merit(run) < merit(winner)) {
            " Against the next, " b { (name(&next.label)) } ", it "
            (reasons(winner.profile, next.profile, ranking).join(", and ")) "."
        }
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
    let phases: [(&str, Cycles); 4] = [
        ("compute", |it| it.compute_cycles.saturating_sub(it.copy_cycles)),
        ("on-tile copies", |it| it.copy_cycles),
        ("exchange", |it| it.exchange_cycles),
        ("sync", |it| it.sync_cycles),
    ];
    let figures = phases.map(|(phase, of)| (phase, runs.map(|run| each(run, of(&run.totals)))));
    let saving = |[ours, theirs]: [f64; 2]| theirs - ours;
    let most = figures.into_iter().max_by(|a, b| saving(a.1).total_cmp(&saving(b.1)));
    if let Some((phase, figures)) = most.filter(|it| saving(it.1) > 0.0) {
        let [ours, theirs] = figures.map(|cycles| count(cycles.round() as u64));
        reasons.push(format!("saves most in {phase}: {ours} {unit} against {theirs}"));
    }
    let [ours, theirs] =
        runs.map(|run| run.totals.cycles as f64 / run.schedule.elapsed_cycles.max(1) as f64);
    if ours > theirs {
        reasons.push(format!("keeps {ours:.2} IPUs at work at once against {theirs:.2}"));
    }
    reasons
}

/// A line on each algorithm that some of the runs use and others do not.
fn algorithms(runs: &[&Labelled<'_>]) -> Vec<String> {
    let used = |run: &Labelled<'_>| {
        run.profile
            .ops
            .iter()
            .filter_map(|op| {
                let mut known = algorithms_of(&op.op_type).iter();
                let algorithm = known.find(|it| Some(it.name()) == op.algorithm.as_deref())?;
                Some(format!("{} is {}.", algorithm.name(), about(*algorithm)))
            })
            .collect::<Vec<_>>()
    };
    let each: Vec<_> = runs.iter().map(|run| used(run)).collect();
    let mut lines = each.concat();
    lines.sort_unstable();
    lines.dedup();
    lines.retain(|line| !each.iter().all(|own| own.contains(line)));
    lines
}
