//! What the tiles hold, and what the host streams.

use maud::{Markup, html};

use super::limits::name;
use super::section::{Column, Section, cards};
use super::views::{binning, canvas};
use super::widgets::stacked;
use crate::profile::Profile;
use crate::report::format::{bytes, count, counted, duration, largest, percent};

const MAX_STREAMED: usize = 12;

pub(super) fn section(columns: &[Column<'_>]) -> Section {
    // Against the limit, a nearly empty machine would be a flat line.
    let is_nearly_empty = (columns.iter().map(|column| column.run.profile))
        .all(|profile| profile.memory.max_tile_bytes < profile.target.tile_bytes / 8);
    Section {
        id: "memory",
        heading: "Memory",
        guide: "A tile cannot borrow from another, so the program fits only if every tile stays \
                under the limit at every step.",
        body: html! {
            div.controls {
                label {
                    input #used type="checkbox" autocomplete="off" checked[is_nearly_empty];
                    " Scale to what is used"
                }
            }
            (cards(columns, card))
        },
    }
}

/// Says by how much and on how many tiles a run does not fit, if it does not.
pub(super) fn overflow(profile: &Profile) -> Markup {
    let memory = &profile.memory;
    let limit = profile.target.tile_bytes;
    let over = profile.tiles.peak_bytes.iter().filter(|&&bytes| bytes > limit).count();
    html! { @if !memory.fits {
        p.alarm {
            b { "Out of memory on " (counted(over, "tile")) "." }
            " Tile " (memory.peak.tile) " needs " (count(memory.max_tile_bytes)) " bytes, which is "
            (count(memory.max_tile_bytes.saturating_sub(limit))) " more than its " (count(limit)) "."
        }
    } }
}

fn card(column: &Column<'_>) -> Markup {
    let profile = column.run.profile;
    let memory = &profile.memory;
    let peak = &profile.memory.peak;
    let kinds = memory.by_kind.named().into_iter().filter(|&(_, bytes)| bytes > 0);
    let kinds = kinds.map(|(kind, bytes)| BytesRow { label: html! { (kind) }, bytes });
    let residents = peak.largest.iter().map(|resident| BytesRow {
label: html! { (name(&resident.name)) @if resident.replicated { " " mark { "replicated" } } },
bytes: resident.bytes,
});
    html! {
        (overflow(profile))
        div.pair {
            figure {
                (canvas("tile-memory", "Peak memory by tile"))
                figcaption { "Each tile at its fullest" }
            }
            figure {
                (canvas("live-memory", "Memory over time"))
                figcaption { "Over time: the fullest tile (faint) and the mean tile" }
            }
        }
        (binning(column))
        p {
            "The peak is " b { (bytes(memory.max_tile_bytes)) } " on tile " (peak.tile)
            @if let (Some(op), Some(step)) = (&peak.op, &peak.step) {
                ", during “" (name(step)) "” in " code { (name(op)) }
            }
            ". Each table adds up to it."
        }
        div.pair {
            (parts("By kind", kinds.collect()))
            (parts("Largest there", residents.collect()))
        }
        (streamed(profile))
    }
}

fn streamed(profile: &Profile) -> Markup {
    let host = &profile.host;
    let tensors = &profile.host.tensors;
    let shown = largest(tensors.len(), MAX_STREAMED, |index| tensors[index].bytes);
    let mut rows = Vec::new();
    for &index in &shown {
        let tensor = &tensors[index];
        let way = if tensor.is_input { "from the host" } else { "to the host" };
        let label = html! { (name(&tensor.name)) " " small { (way) } };
        rows.push(BytesRow { label, bytes: tensor.bytes });
    }
    if shown.len() < tensors.len() {
        let rest = (0..tensors.len()).filter(|index| !shown.contains(index));
        let label = html! { "(" (count(tensors.len() - shown.len())) " more)" };
        let bytes = rest.map(|index| tensors[index].bytes).fold(0, u64::saturating_add);
        rows.push(BytesRow { label, bytes });
    }
    html! { @if !rows.is_empty() {
        p {
            "The host streams these in each run, in an estimated " (counted(host.cycles, "cycle"))
            " (" (duration(host.cycles, profile.target.clock_hz)) "). Weights stay on the tiles."
        }
        (parts("Streamed", rows))
    } }
}

struct BytesRow {
    label: Markup,
    bytes: u64,
}

/// Makes a table that shows each row's bytes as a share of their sum.
fn parts(heading: &str, rows: Vec<BytesRow>) -> Markup {
    let whole = rows.iter().map(|row| row.bytes).fold(0, u64::saturating_add);
    html! {
        div.wide { table.parts {
            thead { tr { th.text { (heading) } th { "Bytes" } th { "Share" } th {} } }
            tbody { @for BytesRow { label, bytes } in rows { tr {
                td.text { (label) }
                td { (count(bytes)) }
                td { (percent(bytes, whole)) }
                td.share { (stacked(&[("compute", bytes)], whole)) }
            } } }
        } }
    }
}
