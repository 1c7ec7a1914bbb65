//! Several runs against each other: which is best, and why.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::labelled::LabelledRun;
use super::limits::name;
use super::section::Column;
use super::widgets::{bar, legend};
use crate::ops::algorithms_of;
use crate::profile::OpProfile;
use crate::report::algorithms::about;
use crate::report::format::{bytes, count, counted, duration, ratio};
use crate::report::reasons;
use crate::report::schedule::samples::{self, Ranking, RunStanding, seconds, speed_up, time_ratio};

pub(super) fn table(columns: &[Column<'_>], ranking: Ranking) -> Markup {
    let mut ranked: Vec<_> = columns.iter().map(|column| column.run).collect();
    let first = ranked[0].profile;
    ranked.sort_by_key(|run| Reverse(ranking.standing(run.profile)));
    let best = RunStanding { fits: true, merit: ranking.merit(ranked[0].profile) };
    let is_outdone = ranked.iter().any(|run| ranking.merit(run.profile) > best.merit);
    let has_winner = ranking != Ranking::None && !are_level(&ranked, ranking);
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
                            @if has_winner && ranking.standing(run) == best { " " mark { (badge) } }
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
            (legend(&["compute", "copy", "exchange", "stream", "sync"]))
            p.lead { (verdict(&ranked, ranking)) }
            @for line in algorithms(&ranked) { p.note { (line) } }
        }
    }
}

fn are_level(runs: &[&LabelledRun<'_>], ranking: Ranking) -> bool {
    runs.iter().all(|run| ranking.standing(run.profile) == ranking.standing(runs[0].profile))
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
    if are_level(ranked, ranking) {
        return html! { "These runs are level for the " (ranking.best()) "." };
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
            (reasons::why(winner.profile, next.profile, ranking)) "."
        }
    }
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
