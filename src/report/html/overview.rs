//! The summary: headline figures, what dominates, and advice.

use maud::{Markup, html};

use super::limits::name;
use super::section::{Column, Section, cards};
use crate::profile::{Counts, Profile};
use crate::report::findings::{summary, utilisation};
use crate::report::format::{bytes, count, counted, duration, percent, printable, ratio};
use crate::report::schedule::bubble::Bubble;
use crate::report::schedule::has_schedule;
use crate::report::schedule::samples::{Ranking, Samples, speed_up};
use crate::report::summary::machine;

const MAX_NOTES: usize = 10;

pub(super) fn section(columns: &[Column<'_>]) -> Section {
    Section {
        id: "summary",
        heading: "Summary",
        guide: if columns.len() > 1 {
            "Cycles are estimates and bytes are exact. Each finding is a figure of its run. If no \
             run here tries what it suggests, check that with ipusim compare."
        } else {
            "Cycles are estimates and bytes are exact. Each finding is a figure of the run; \
             what it suggests has not been simulated, so check it with ipusim compare."
        },
        body: html! {
            @if let [first, _, ..] = columns { (ranking(first.run.profile, columns)) }
            (cards(columns, |column| card(column.run.profile)))
        },
    }
}

/// Cycles as a stacked bar, whose full width stands for `scale`.
pub(super) fn bar(counts: &Counts, scale: u64) -> Markup {
    let parts = [
        ("compute", counts.compute_cycles.saturating_sub(counts.copy_cycles)),
        ("copy", counts.copy_cycles),
        ("exchange", counts.exchange_cycles),
        ("sync", counts.sync_cycles),
    ];
    html! {
        div.bar {
            @for (kind, cycles) in parts.into_iter().filter(|part| part.1 > 0) {
                @let share = 100.0 * cycles as f64 / scale as f64;
                i class=(kind) style=(format!("width:{share:.1}%")) {}
            }
        }
    }
}

pub(super) fn legend(kinds: &[&str]) -> Markup {
    html! { p.legend { @for kind in kinds { span { i class=(kind) {} (kind) } } } }
}

fn ranking(first: &Profile, columns: &[Column<'_>]) -> Markup {
    let profiles = || columns.iter().map(|column| column.run.profile);
    let ranking = Ranking::of(profiles());
    let best = profiles().filter(|run| run.memory.fits).map(|run| ranking.merit(run)).max();
    let most = profiles().map(|run| run.schedule.elapsed_cycles).max().unwrap_or(0);
    html! {
        article.ranking {
            table {
                thead { tr {
                    th.text { "Run" } th { "Cycles" } th { "vs first" } th {}
                    @if ranking == Ranking::Samples { th { "Samples a second" } th { "vs first" } }
                    th { "Received" } th { "Peak tile" }
                } }
                tbody { @for Column { run, .. } in columns {
                    @let (totals, memory) = (&run.profile.totals, &run.profile.memory);
                    @let elapsed = run.profile.schedule.elapsed_cycles;
                    // The bar is as long as the clock, and has the mix of all the ops.
                    @let scale = most as f64 * totals.cycles as f64 / elapsed.max(1) as f64;
                    tr {
                        td.text {
                            (name(&run.label))
                            @if memory.fits && Some(ranking.merit(run.profile)) == best {
                                " " mark { (ranking.best()) }
                            }
                            @if !memory.fits { " " mark.bad { "does not fit" } }
                        }
                        td { (count(elapsed)) }
                        td { (ratio(elapsed, first.schedule.elapsed_cycles)) }
                        td.share { (bar(totals, scale as u64)) }
                        @if ranking == Ranking::Samples {
                            td { (Samples::of(run.profile).map(|it| it.rate()).unwrap_or_default()) }
                            td { (speed_up(run.profile, first)) }
                        }
                        td { (bytes(totals.bytes_received)) }
                        td { (bytes(memory.max_tile_bytes)) }
                    }
                } }
            }
            (legend(&["compute", "copy", "exchange", "sync"]))
        }
    }
}

fn card(profile: &Profile) -> Markup {
    let (totals, target, memory) = (&profile.totals, &profile.target, &profile.memory);
    let (busy, compute) = utilisation(profile);
    let share = |part, whole, what: &str| format!("{} of {what}", percent(part, whole));
    let crossing = totals.bytes_between_ipus;
    let elapsed = profile.schedule.elapsed_cycles;
    let samples = Samples::of(profile).filter(|_| has_schedule(profile));
    let figures = [
        Some(("Estimated cycles", count(elapsed), duration(elapsed, target.clock_hz))),
        samples
            .as_ref()
            .map(|it| ("Samples a second", it.rate(), format!("{} in the run", count(it.count)))),
        Bubble::of(profile)
            .map(|it| ("Bubble", it.share(profile), "of IPU time is idle".to_owned())),
        Some((
            "Received",
            bytes(totals.bytes_received),
            format!("in {}", counted(totals.supersteps, "exchange")),
        )),
        (target.ipus > 1).then(|| {
            ("Between IPUs", bytes(crossing), share(crossing, totals.bytes_sent, "bytes sent"))
        }),
        Some(("Tiles busy", percent(busy, compute), "of compute time".to_owned())),
        Some((
            "Peak tile",
            bytes(memory.max_tile_bytes),
            share(memory.max_tile_bytes, target.tile_bytes, &bytes(target.tile_bytes)),
        )),
    ];
    html! {
        p.machine { (name(&machine(target))) }
        dl { @for (label, value, remark) in figures.iter().flatten() {
            div { dt { (label) } dd { b { (value) } (remark) } }
        } }
        (bar(totals, totals.cycles))
        (legend(&["compute", "copy", "exchange", "sync"]))
        p.lead { (prose(&summary(profile))) }
        ul.advice { @for advice in profile.advice.iter().flatten() { li { (prose(&advice.text)) } } }
        @if let Some(samples) = &samples {
            p.note { "The samples are " (prose(&name(&samples.product))) "." }
        }
        p.note {
            "Host transfers are not counted above: " (bytes(profile.host.bytes_in)) " in and "
            (bytes(profile.host.bytes_out)) " out take " (counted(profile.host.cycles, "cycle")) "."
        }
        @for note in profile.notes.iter().take(MAX_NOTES) { p.note { "Note: " (prose(note)) "." } }
        @if profile.notes.len() > MAX_NOTES {
            p.note { "The JSON has all " (counted(profile.notes.len(), "note")) "." }
        }
    }
}

/// Sets what stands between backticks as code.
fn prose(text: &str) -> Markup {
    html! {
        @for (index, part) in printable(text).split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}
