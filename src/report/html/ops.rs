//! The table of ops, each of which opens to its steps.

use std::cmp::Reverse;

use maud::{Markup, html};

use super::limits::{FEW_OPS, Limits, name};
use super::section::{Column, Section, cards};
use super::widgets::{address_of, bar};
use crate::profile::{Counts, Profile, StepProfile};
use crate::report::format::{bytes, count, counted, largest, printable, shortened};
use crate::report::phrases::op_type;
use crate::report::schedule::stages::ipu_numbers;

const MAX_PLAN_LINES: usize = 12;
/// This is far longer than any sentence of ours, though one may quote a user's names.
const MAX_PLAN_WIDTH: usize = 2_000;

/// The headings of [`work`].
pub(super) const WORK: [&str; 2] = ["Multiply-adds", "Of peak"];

pub(super) fn section(columns: &[Column<'_>], limits: &Limits) -> Section {
    let ops = columns.iter().flat_map(|column| &column.run.profile.ops);
    let scale = ops.map(|op| op.counts.cycles).max().unwrap_or(0);
    Section {
        id: "ops",
        heading: "Ops",
        guide: "Click a heading to sort, and an op to see its plan and the cause of each step. \
                Compute includes on-tile copies, and exchange includes latency but not sync. A view \
                has no cycles, because its reader pays. The peak is that of the IPUs that an op runs on.",
        body: cards(columns, |column| table(column.run.profile, scale, limits)),
    }
}

fn table(profile: &Profile, scale: u64, limits: &Limits) -> Markup {
    let ops = &profile.ops;
    let steps = &profile.steps;
    let has_links = profile.target.ipus > 1;
    let shown = largest(ops.len(), limits.ops, |op| ops[op].counts.cycles);
    let mut rows = shown.clone();
    let is_long = ops.len() > FEW_OPS;
    if is_long {
        rows.sort_by_key(|&op| Reverse(ops[op].counts.cycles));
    }
    let cycles = |step: usize| steps[step].total_cycles();
    let listed: Vec<_> =
        largest(steps.len(), limits.steps, cycles).into_iter().map(|step| &steps[step]).collect();
    let mut figures = vec!["Cycles", "Compute", "Exchange", "Sync", "Received"];
    if has_links {
        figures.push("Between IPUs");
    }
    let work_headings = if profile.totals.macs > 0 { &WORK[..] } else { &[] };
    let has_ipus = profile.target.ipus > profile.schedule.replicas;
    let blanks = usize::from(has_ipus) + work_headings.len();
    let width = figures.len() + blanks + 3;
    html! {
        div.scroll { table.ops {
            thead { tr {
                th aria-sort=[(!is_long).then_some("ascending")] data-first="ascending" { button { "#" } }
                th.text data-first="ascending" { button { "Op" } }
                @for figure in figures.iter().chain(work_headings) {
                    th aria-sort=[(is_long && *figure == "Cycles").then_some("descending")] {
                        button { (figure) }
                    }
                }
                @if has_ipus { th data-first="ascending" { button { "IPU" } } }
                th {}
            } }
            @for &index in &rows {
                @let op = &ops[index];
                @let own: Vec<_> = listed.iter().filter(|step| step.op == index).collect();
                @let hidden = steps.iter().filter(|step| step.op == index).count() - own.len();
                tbody {
                    tr.op {
                        td data-key=(index) { (index + 1) }
                        td.text {
                            button aria-expanded="false" { (name(&op.name)) }
                            " " small { (op_type(op)) }
                            @if op.counts.cycles > 0 {
                                " " a href=(address_of(&op.name)) { "timeline" }
                            }
                        }
                        (cells(&op.counts, has_links, true))
                        @if !work_headings.is_empty() { (work(op.counts.macs, op.share_of_peak)) }
                        @if has_ipus { td { (ipu_numbers(op.ipus)) } }
                        td.share { (bar(&op.counts, scale)) }
                    }
                    @for line in op.plan.iter().take(MAX_PLAN_LINES).map(ToString::to_string) {
                        (remark(&shortened(&printable(&line), MAX_PLAN_WIDTH), width))
                    }
                    @if op.plan.len() > MAX_PLAN_LINES {
                        (remark("ipusim explain gives the rest of its plan", width))
                    }
                    @for step in &own { (step_row(step, has_links, blanks, scale)) }
                    @if hidden > 0 {
                        (remark(&format!("Not listed: {}", counted(hidden, "cheaper step")), width))
                    } @else if own.is_empty() {
                        (remark("It runs no step", width))
                    }
                }
            }
        } }
        @if shown.len() < ops.len() {
            @let rest = (0..ops.len()).filter(|op| shown.binary_search(op).is_err());
            p.note {
                "These are the " (shown.len()) " costliest of " (count(ops.len())) " ops. The rest take "
                (counted(rest.map(|op| ops[op].counts).sum::<Counts>().cycles, "cycle")) "."
            }
        }
    }
}

/// Makes two cells: multiply-adds, and their share of what the matrix units could do in that time.
pub(super) fn work(macs: u64, share_of_peak: f64) -> Markup {
    html! {
        td data-key=(macs) { @if macs > 0 { (count(macs)) } }
        td data-key=((share_of_peak * 1e9) as u64) {
            @if macs > 0 && share_of_peak < 0.001 { "<0.1%" }
            @else if macs > 0 { (format!("{:.1}%", 100.0 * share_of_peak)) }
        }
    }
}

fn remark(text: &str, width: usize) -> Markup {
    html! { tr { td {} td.text.plan colspan=(width - 1) { (text) } } }
}

fn step_row(step: &StepProfile, has_links: bool, blanks: usize, scale: u64) -> Markup {
    let counts = step.counts.times(step.runs);
    html! {
        tr {
            td {}
            td.text {
                (name(&step.cause.to_string())) " "
                small {
                    @if step.kernel_tiles > 0 { (counted(step.kernel_tiles, "tile")) }
                    @if step.runs != 1 { " ×" (count(step.runs)) }
                }
            }
            (cells(&counts, has_links, false))
            @if blanks > 0 { td colspan=(blanks) {} }
            td { (bar(&counts, scale)) }
        }
    }
}

fn cells(counts: &Counts, has_links: bool, is_sortable: bool) -> Markup {
    let cycles = [counts.cycles, counts.compute_cycles, counts.exchange_cycles, counts.sync_cycles];
    let mut traffic = vec![counts.bytes_received];
    if has_links {
        traffic.push(counts.bytes_between_ipus);
    }
    html! {
        @for figure in cycles { td data-key=[is_sortable.then_some(figure)] { (count(figure)) } }
        @for figure in traffic { td data-key=[is_sortable.then_some(figure)] { (bytes(figure)) } }
    }
}
