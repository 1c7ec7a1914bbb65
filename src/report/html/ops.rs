//! The table of ops, each of which opens to its steps.

use maud::{Markup, html};

use super::limits::{Limits, name};
use super::overview::bar;
use super::section::{Column, Section, cards};
use crate::profile::{Counts, Profile, StepProfile};
use crate::report::format::{bytes, count, counted, largest};
use crate::report::summary::op_type;

const MAX_PLAN_LINES: usize = 4;

pub(super) fn section(columns: &[Column<'_>], limits: &Limits) -> Section {
    let ops = columns.iter().flat_map(|column| &column.run.profile.ops);
    let scale = ops.map(|op| op.counts.cycles).max().unwrap_or(0);
    Section {
        id: "ops",
        heading: "Ops",
        guide: "Click a heading to sort, and an op to see its plan and the cause of each step. \
                Compute includes on-tile copies; a view has no cycles, because its reader pays.",
        body: cards(columns, |column| table(column.run.profile, scale, limits)),
    }
}

fn table(profile: &Profile, scale: u64, limits: &Limits) -> Markup {
    let (ops, steps, has_links) = (&profile.ops, &profile.steps, profile.target.ipus > 1);
    let shown = largest(ops.len(), limits.ops, |op| ops[op].counts.cycles);
    let cycles = |step: usize| steps[step].counts.times(steps[step].runs).cycles;
    let listed: Vec<_> =
        largest(steps.len(), limits.steps, cycles).into_iter().map(|step| &steps[step]).collect();
    let figures = ["Cycles", "Compute", "Exchange", "Sync", "Received"];
    let figures: Vec<_> = figures.into_iter().chain(has_links.then_some("Between IPUs")).collect();
    let width = figures.len() + 3;
    html! {
        div.scroll { table.ops {
            thead { tr {
                th aria-sort="ascending" { button { "#" } }
                th.text { button { "Op" } }
                @for figure in &figures { th { button { (figure) } } }
                th {}
            } }
            @for &index in &shown {
                @let op = &ops[index];
                @let own: Vec<_> = listed.iter().filter(|step| step.op == index).collect();
                @let hidden = steps.iter().filter(|step| step.op == index).count() - own.len();
                tbody {
                    tr.op {
                        td data-key=(index) { (index + 1) }
                        td.text {
                            button aria-expanded="false" { (name(&op.name)) }
                            " " small { (op_type(op)) }
                        }
                        (cells(&op.counts, has_links, true))
                        td.share { (bar(&op.counts, scale)) }
                    }
                    @for line in op.plan.iter().take(MAX_PLAN_LINES).map(ToString::to_string) {
                        (remark(&name(&line), width))
                    }
                    @for step in &own { (step_row(step, has_links, scale)) }
                    @if hidden > 0 {
                        (remark(&format!("Not listed: {}", counted(hidden, "cheaper step")), width))
                    } @else if own.is_empty() {
                        (remark("It runs no step", width))
                    }
                }
            }
        } }
        @if shown.len() < ops.len() {
            p.note { "These are the " (shown.len()) " costliest of " (count(ops.len())) " ops." }
        }
    }
}

fn remark(text: &str, width: usize) -> Markup {
    html! { tr { td {} td.text.plan colspan=(width - 1) { (text) } } }
}

fn step_row(step: &StepProfile, has_links: bool, scale: u64) -> Markup {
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
            td { (bar(&counts, scale)) }
        }
    }
}

fn cells(counts: &Counts, has_links: bool, is_sortable: bool) -> Markup {
    let cycles = [counts.cycles, counts.compute_cycles, counts.exchange_cycles, counts.sync_cycles];
    let traffic =
        [counts.bytes_received].into_iter().chain(has_links.then_some(counts.bytes_between_ipus));
    html! {
        @for figure in cycles { td data-key=[is_sortable.then_some(figure)] { (count(figure)) } }
        @for figure in traffic { td data-key=[is_sortable.then_some(figure)] { (bytes(figure)) } }
    }
}
