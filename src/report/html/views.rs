//! The words, controls and empty canvases of the views that the script draws.

use std::collections::HashSet;

use maud::{Markup, html};

use super::data::InputMap;
use super::limits::name;
use super::overview::legend;
use super::section::{Column, Section, cards};
use crate::profile::Profile;
use crate::report::format::{bytes, count, counted};
use crate::report::schedule::replica_tiles;
use crate::tensor::TensorType;

pub(super) fn timeline(columns: &[Column<'_>]) -> Section {
    let card = |Column { run, data }: &Column<'_>| {
        html! {
            (canvas("timeline", "What each band of tiles does over time"))
            (banding(run.profile, run.detail.bands, "row is the mean of"))
            @if run.detail.bands < replica_tiles(run.profile) {
                p.note { "The fainter bar behind each mean is the slowest of those tiles." }
            }
            @if run.profile.schedule.elapsed_cycles < run.profile.totals.cycles {
                p.note { "Steps that overlap are drawn in turn here. The lanes above follow the clock." }
            }
            @if run.profile.steps.iter().any(|step| step.runs > 1) {
                p.note { "A step in a loop is drawn once, as long as all its runs together." }
            }
            @if data.spans.iter().any(|span| span.steps > 1) {
                p.note {
                    "Short neighbours are merged: " (count(run.profile.steps.len()))
                    " steps are drawn as " (data.spans.len()) "."
                }
            }
        }
    };
    Section {
        id: "timeline",
        heading: "Timeline",
        guide: "Time runs across and tiles run down. Each phase lasts as long as its slowest tile, \
                so any grey is tiles waiting. Point at a phase for its cause; drag across to zoom.",
        body: html! {
            div.controls {
                (legend(&["compute", "copy", "exchange", "latency", "sync", "idle"]))
                @if columns.len() > 1 {
                    label { input #stretch type="checkbox"; " Give each run its own time scale" }
                }
                button #unzoom type="button" disabled { "Zoom out" }
            }
            (cards(columns, card))
        },
    }
}

pub(super) fn exchange(columns: &[Column<'_>]) -> Section {
    let mut seen = HashSet::new();
    let matrices = columns.iter().flat_map(|column| &column.data.matrices);
    let ops: Vec<_> =
        matrices.filter_map(|m| m.op.as_ref()).filter(|op| seen.insert(*op)).collect();
    let card = |Column { run, data }: &Column<'_>| {
        html! {
            (canvas("matrix", "Bytes from each sending tile to each receiving tile"))
            output {}
            (banding(run.profile, run.detail.bands, "row and column is the sum of"))
            @if run.profile.schedule.replicas > 1 {
                p.note { "What a tile sends to another replica is drawn on the diagonal." }
            }
            @if run.profile.target.ipus > run.profile.schedule.replicas { p.note { "Dashed lines are the borders of IPUs." } }
            @if data.matrices_left_out > 0 {
                p.note {
                    "Left out: " (counted(data.matrices_left_out, "op")) " with less traffic."
                }
            }
        }
    };
    Section {
        id: "exchange",
        heading: "Exchange",
        guide: "Who sends to whom: senders run down and receivers across. The diagonal is traffic \
                between neighbours, a row is one source feeding many, and a column is a gathering.",
        body: html! {
            div.controls { label { "Show " select #matrix-op {
                option { "the whole run" }
                @for op in ops { option value=(op) { (op) } }
            } } }
            (cards(columns, card))
        },
    }
}

pub(super) fn inputs(columns: &[Column<'_>]) -> Section {
    let card = |Column { run, data }: &Column<'_>| {
        html! {
            div.gallery.scroll {
                @for (place, map) in data.inputs.iter().enumerate() {
                    (input(run.profile, place, map))
                }
            }
            @if data.inputs.len() < run.profile.inputs.len() {
                p.note {
                    "These are " (data.inputs.len()) " of " (count(run.profile.inputs.len()))
                    ": inputs before weights, and the largest of each."
                }
            }
        }
    };
    Section {
        id: "inputs",
        heading: "Inputs",
        guide: "Each element has the colour of its tile, with the last axis across and the others \
                down. An op that works along a line on which the colour changes has to exchange.",
        body: cards(columns, card),
    }
}

fn input(profile: &Profile, place: usize, map: &InputMap) -> Markup {
    let input = &profile.inputs[map.index];
    html! {
        div.input data-input=(place) {
            p {
                code { (name(&input.name)) } " " (TensorType::new(input.dtype, &*input.shape)) " "
                small {
                    (name(&input.layout)) " on " (counted(input.tiles_used, "tile"))
                    ", chosen by " (name(&input.chosen_by))
                }
            }
            div.pair { @for (nth, picture) in map.pictures.iter().enumerate() {
                figure data-picture=(nth) {
                    (canvas("input", "The tile of each element"))
                    figcaption {
                        @if nth > 0 {
                            "The first " (picture.rows) " × " (picture.columns) " elements"
                        }
                        @else if map.pictures.len() > 1 { "A sample of the whole" }
                        @else { "Every element" }
                    }
                }
            } }
        }
    }
}

pub(super) fn chip(columns: &[Column<'_>]) -> Section {
    let card =
        |column: &Column<'_>| html! { (canvas("chip", "The load on each tile")) (binning(column)) };
    Section {
        id: "chip",
        heading: "Chip",
        guide: "Each square is a tile, in order of number and not of place on the die. An even \
                colour is a balanced load; a few strong squares are tiles that the rest wait for.",
        body: html! {
            div.controls { label { "Colour by " select #load {
                option value="compute" { "compute cycles" }
                option value="sent" { "bytes sent" }
                option value="received" { "bytes received" }
                option value="memory" { "peak memory" }
            } } }
            (cards(columns, card))
        },
    }
}

pub(super) fn memory(columns: &[Column<'_>]) -> Section {
    let card = |column: &Column<'_>| {
        let (memory, peak) = (&column.run.profile.memory, &column.run.profile.memory.peak);
        html! {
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
                ". The largest things there:"
            }
            table { tbody { @for resident in &peak.largest {
                @let share = 100.0 * resident.bytes as f64 / memory.max_tile_bytes.max(1) as f64;
                tr {
                    td.text {
                        (name(&resident.name)) @if resident.replicated { " " mark { "replicated" } }
                    }
                    td { (bytes(resident.bytes)) }
                    td.share { div.bar { i.compute style=(format!("width:{share:.1}%")) {} } }
                }
            } } }
        }
    };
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
                    input #used type="checkbox" checked[is_nearly_empty];
                    " Scale to what is used"
                }
            }
            (cards(columns, card))
        },
    }
}

fn canvas(chart: &str, label: &str) -> Markup {
    html! { canvas data-chart=(chart) role="img" aria-label=(label) {} }
}

fn banding(profile: &Profile, bands: usize, what: &str) -> Markup {
    let tiles = replica_tiles(profile);
    html! {
        (one_replica(profile))
        @if tiles > bands {
            p.note {
                "Each " (what) " up to " (count(tiles.div_ceil(bands))) " neighbouring tiles."
            }
        }
    }
}

fn one_replica(profile: &Profile) -> Markup {
    let replicas = profile.schedule.replicas;
    html! { @if replicas > 1 { p.note { "This is one of " (replicas) " replicas, which are alike." } } }
}

fn binning(column: &Column<'_>) -> Markup {
    let tiles = column.data.tiles_per_cell;
    html! {
        (one_replica(column.run.profile))
        @if tiles > 1 { p.note { "Each mark is the highest of " (tiles) " neighbouring tiles." } }
    }
}
