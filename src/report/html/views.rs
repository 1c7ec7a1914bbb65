//! The words, controls and empty canvases of the views that the script draws.

use std::collections::HashSet;

use maud::{Markup, html};

use super::section::{Column, Section, cards};
use super::widgets::legend;
use crate::profile::Profile;
use crate::report::format::{count, counted};

pub(super) fn timeline(columns: &[Column<'_>]) -> Section {
    let card = |Column { run, data }: &Column<'_>| {
        html! {
            (canvas("timeline", "What each band of tiles does over time"))
            (banding(run.profile, run.detail.bands, "row is the mean of"))
            @if run.detail.bands < run.profile.tiles_of_a_replica() {
                p.note { "The fainter bar behind each mean is the slowest of those tiles." }
            }
            @if run.profile.schedule.elapsed_cycles < run.profile.totals.cycles {
                p.note { "Steps that overlap are drawn in turn here. The lanes above follow the clock." }
            }
            @if run.profile.steps.iter().any(|step| step.runs > 1) {
                p.note { "A step in a loop is drawn once, as long as all its runs together." }
            }
            @if data.timeline.spans.iter().any(|span| span.steps > 1) {
                p.note {
                    "Neighbours are merged: " (count(run.profile.steps.len()))
                    " steps are drawn as " (count(data.timeline.spans.len())) "."
                }
            }
            @if data.timeline.is_coarse { p.note { "The shortest steps show all tiles as one band." } }
        }
    };
    Section {
        id: "timeline",
        heading: "Timeline",
        guide: "Time runs across and tiles run down. Compute and copies last as long as their slowest \
                tile, and grey is tiles waiting for it. An exchange can outlast its busiest tile, by \
                latency and by stalls: a message waits until its sender, all its receivers and any \
                links are free at once. Point, tap or use the arrow keys for figures; drag or press + \
                and − to zoom.",
        body: html! {
            div.controls {
                (legend(&["compute", "copy", "exchange", "stalls and latency", "stream", "sync", "idle"]))
                @if columns.len() > 1 {
                    label {
                        input #stretch type="checkbox" autocomplete="off";
                        " Give each run its own time scale"
                    }
                }
            }
            div.controls {
                span {
                    button #zoom-in type="button" { "Zoom in" } " "
                    button #zoom-out type="button" disabled { "Zoom out" } " "
                    button #unzoom type="button" disabled { "Whole run" }
                }
                span role="search" {
                    input #find type="search" autocomplete="off" placeholder="Find an op by name or type"
                        aria-label="Find an op";
                    " " button #next type="button" { "Next" }
                }
                output #found {}
            }
            (cards(columns, card))
        },
    }
}

pub(super) fn exchange(columns: &[Column<'_>]) -> Section {
    let mut seen = HashSet::new();
    let matrices = columns.iter().flat_map(|column| &column.data.matrices);
    let mut ops: Vec<_> = matrices.filter_map(|matrix| matrix.op.as_ref()).collect();
    ops.retain(|&op| seen.insert(op));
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
                between neighbours, a row is one source feeding many, and a column is a gathering. \
                A multicast counts at each receiver, so these are bytes received and not bytes sent.",
        body: html! {
            div.controls { label { "Show " select #matrix-op autocomplete="off" {
                option { "the whole run" }
                @for op in ops { option value=(op) { (op) } }
            } } }
            (cards(columns, card))
        },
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
            div.controls {
                label { "Colour by " select #load autocomplete="off" {
                    option value="compute" { "compute cycles" }
                    option value="sent" { "bytes sent" }
                    option value="received" { "bytes received" }
                    option value="memory" { "peak memory" }
                } }
                @if columns.len() > 1 {
                    label {
                        input #shared type="checkbox" autocomplete="off";
                        " Put all runs on one log scale"
                    }
                }
            }
            (cards(columns, card))
        },
    }
}

pub(super) fn canvas(chart: &str, label: &str) -> Markup {
    html! { canvas data-chart=(chart) tabindex="0" role="application" aria-label=(label) {} }
}

fn banding(profile: &Profile, bands: usize, what: &str) -> Markup {
    let tiles = profile.tiles_of_a_replica();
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

pub(super) fn binning(column: &Column<'_>) -> Markup {
    let tiles = column.data.tiles_per_cell;
    html! {
        (one_replica(column.run.profile))
        @if tiles > 1 { p.note { "Each mark is the highest of " (tiles) " neighbouring tiles." } }
    }
}
