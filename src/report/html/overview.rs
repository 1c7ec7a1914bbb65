//! The summary: headline figures, what dominates, and advice.

use maud::{Markup, html};

use super::labelled::LabelledRun;
use super::limits::name;
use super::memory::overflow;
use super::section::{Column, Section, cards};
use super::widgets::{address_of, bar, legend, prose};
use super::{advice, ranking};
use crate::profile::Profile;
use crate::report::findings::{host_bound, summary, utilisation};
use crate::report::format::{bytes, count, counted, duration, percent};
use crate::report::phrases::machine;
use crate::report::schedule::bubble::Bubble;
use crate::report::schedule::samples::{self, Ranking};
use crate::report::schedule::stages::Slowest;

const MAX_LINKED_OPS: usize = 3;
const MAX_NOTES: usize = 10;

pub(super) fn section(columns: &[Column<'_>], ranking: Ranking) -> Section {
    let has_advice = columns.iter().any(|column| column.run.profile.advice.is_some());
    Section {
        id: "summary",
        heading: "Summary",
        guide: match (has_advice, columns.len() > 1) {
            (false, _) => "Cycles are estimates and bytes are exact.",
            (true, false) => {
                "Cycles are estimates and bytes are exact. Each piece of advice is one change, which \
                 was tried alone on this model and machine. Their savings need not add up."
            }
            (true, true) => {
                "Cycles are estimates and bytes are exact. The best run has advice: each piece is one \
                 change, which was tried alone on that run. Their savings need not add up."
            }
        },
        body: html! {
            @if columns.len() > 1 { (ranking::table(columns, ranking)) }
            (cards(columns, |column| card(column.run)))
        },
    }
}

/// A figure at the top of a run's card.
struct Headline {
    label: &'static str,
    value: String,
    remark: String,
}

fn headlines(profile: &Profile) -> Vec<Headline> {
    let Profile { totals, target, memory, schedule, .. } = profile;
    let share = |part, whole, what: &str| format!("{} of {what}", percent(part, whole));
    let mut headlines = Vec::new();
    let mut add = |label, value, remark| headlines.push(Headline { label, value, remark });

    let elapsed = schedule.elapsed_cycles;
    add("Estimated cycles", count(elapsed), duration(elapsed, target.clock_hz));
    // A program that streams nothing takes no samples.
    if profile.host.cycles > 0 {
        let time = duration(schedule.wall_cycles, target.clock_hz);
        let remark = format!("{} in {time}, with the host", count(schedule.samples));
        add("Samples a second", samples::rate(profile), remark);
    }
    if let Some(bubble) = Bubble::of(profile) {
        add("Bubble", bubble.share(profile), "of IPU time is idle".to_owned());
    }
    let exchanges = counted(totals.supersteps, "exchange");
    add("Received", bytes(totals.bytes_received), format!("in {exchanges}"));
    if target.ipus > 1 {
        let crossing = totals.bytes_between_ipus;
        add("Between IPUs", bytes(crossing), share(crossing, totals.bytes_sent, "bytes sent"));
    }
    if totals.bytes_streamed > 0 {
        let remark = share(totals.stream_cycles, totals.cycles, "all cycles");
        add("Streaming memory", bytes(totals.bytes_streamed), format!("moved in {remark}"));
    }
    add("Tiles busy", utilisation(profile), "of compute time".to_owned());
    let fullness = match memory.max_tile_bytes.saturating_sub(target.tile_bytes) {
        0 => share(memory.max_tile_bytes, target.tile_bytes, &bytes(target.tile_bytes)),
        excess => format!("{} over the limit", bytes(excess)),
    };
    add("Peak tile", bytes(memory.max_tile_bytes), fullness);
    headlines
}

fn card(run: &LabelledRun<'_>) -> Markup {
    let profile = run.profile;
    let Profile { totals, target, .. } = profile;
    html! {
        p.machine { (name(&machine(target))) }
        (overflow(profile))
        dl { @for Headline { label, value, remark } in headlines(profile) {
            div { dt { (label) } dd { b { (value) } (remark) } }
        } }
        (bar(totals, totals.cycles))
        (legend(&["compute", "copy", "exchange", "stream", "sync"]))
        p.lead { (prose(&summary(profile))) }
        (costliest(profile))
        @if let Some(slowest) = Slowest::of(profile) {
            p { (slowest.sentence(profile)) " " a href="#lanes" { "See the stages" } }
        }
        @if let Some(words) = host_bound(profile) { p { (words) } }
        (advice::lists(run))
        @if profile.host.cycles > 0 {
            p.note { "The samples are " (prose(&name(&samples::product(profile)))) "." }
            p.note {
                "Only the rate counts the host's transfers: " (bytes(profile.host.bytes_in)) " in and "
                (bytes(profile.host.bytes_out)) " out take " (counted(profile.host.cycles, "cycle")) "."
            }
        }
        @for note in profile.notes.iter().take(MAX_NOTES) { p.note { "Note: " (prose(note)) "." } }
        @if profile.notes.len() > MAX_NOTES {
            p.note { "The JSON has all " (counted(profile.notes.len(), "note")) "." }
        }
    }
}

fn costliest(Profile { ops, totals, .. }: &Profile) -> Markup {
    // Of equal ops the last comes first, as in the sentence above.
    let mut linked: Vec<_> = ops.iter().rev().filter(|op| op.counts.cycles > 0).collect();
    linked.sort_by_key(|op| std::cmp::Reverse(op.counts.cycles));
    linked.truncate(MAX_LINKED_OPS);
    html! { @if !linked.is_empty() {
        p.note {
            "In the timeline: "
            @for (nth, op) in linked.iter().enumerate() {
                @if nth > 0 { ", " }
                a href=(address_of(&op.name)) { (name(&op.name)) }
                " (" (percent(op.counts.cycles, totals.cycles)) ")"
            }
        }
    } }
}
