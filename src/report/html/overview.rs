//! The summary: headline figures, what dominates, and advice.

use maud::{Markup, html};

use super::limits::name;
use super::memory::overflow;
use super::ranking;
use super::section::{Column, Section, cards};
use super::widgets::{address_of, bar, legend, prose};
use crate::profile::{Advice, Profile};
use crate::report::advice::typed;
use crate::report::findings::{host_bound, summary, utilisation};
use crate::report::format::{bytes, count, counted, duration, percent, printable};
use crate::report::phrases::machine;
use crate::report::schedule::bubble::Bubble;

use crate::report::schedule::samples::{self, Ranking};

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
            (cards(columns, |column| card(column.run.profile)))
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
    if schedule.wall_cycles > 0 {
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
    add("Tiles busy", utilisation(profile), "of compute time".to_owned());
    let fullness = match memory.max_tile_bytes.saturating_sub(target.tile_bytes) {
        0 => share(memory.max_tile_bytes, target.tile_bytes, &bytes(target.tile_bytes)),
        excess => format!("{} over the limit", bytes(excess)),
    };
    add("Peak tile", bytes(memory.max_tile_bytes), fullness);
    headlines
}

fn card(profile: &Profile) -> Markup {
    let Profile { totals, target, .. } = profile;
    html! {
        p.machine { (name(&machine(target))) }
        (overflow(profile))
        dl { @for Headline { label, value, remark } in headlines(profile) {
            div { dt { (label) } dd { b { (value) } (remark) } }
        } }
        (bar(totals, totals.cycles))
        (legend(&["compute", "copy", "exchange", "sync"]))
        p.lead { (prose(&summary(profile))) }
        (costliest(profile))
        @if let Some(words) = host_bound(profile) { p { (words) } }
        @if let Some(pieces) = &profile.advice { (advice(pieces)) }
        p.note { "The samples are " (prose(&name(&samples::product(profile)))) "." }
        p.note {
            "Only the rate counts the host's transfers: " (bytes(profile.host.bytes_in)) " in and "
            (bytes(profile.host.bytes_out)) " out take " (counted(profile.host.cycles, "cycle")) "."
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

fn advice(pieces: &[Advice]) -> Markup {
    html! {
        ul.advice {
            @if pieces.is_empty() { li { "No single change that was tried helps." } }
            @for piece in pieces { li {
                (prose(&piece.text))
                @if !piece.options.is_empty() { p.options {
                    code { (printable(&typed(&piece.options))) }
                    button type="button" { "Copy" }
                } }
            } }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_can_be_pasted_into_a_shell() {
        let piece = Advice {
            text: "Lay out `<x>` by rows.".to_owned(),
            options: vec!["--layout".to_owned(), "<x>=rows:0".to_owned()],
            replaces: Vec::new(),
            cycles: 1,
            elapsed_cycles: 1,
            max_tile_bytes: 1,
        };
        let markup = advice(&[piece]).into_string();
        assert!(markup.contains("<code>--layout '&lt;x&gt;=rows:0'</code><button"), "{markup}");
        assert!(!markup.contains("No single") && advice(&[]).into_string().contains("No single"));
    }
}
