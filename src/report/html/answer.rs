//! What `fit` or `generate` found.

use maud::html;

use super::frontier;
use super::section::Section;
use super::widgets::{copyable, prose};
use crate::report::advice::typed;
use crate::report::command_line::CommandLine;
use crate::report::fit::{Question, effort, how_to_run, verdict};
use crate::report::format::printable;
use crate::report::generation::{Headline, UNCHECKED};
use crate::simulation::Generation;
use crate::tune::fit::{Fastest, Fit};

/// `line` runs the answer.
pub(super) fn section(fit: &Fit, line: &CommandLine) -> Section {
    let question = Question::of(fit);
    let body = html! {
        article {
            p.lead { b { (prose(&verdict(question, fit))) } }
            p { (prose(&effort(question, fit))) }
            p { (how_to_run(fit.value)) @if line.is_known() { ":" } @else { ", add these options:" } }
            (copyable(&line.text("run")))
        }
    };
    let guide = "What the search found. The rest of the page shows that run.";
    Section { id: "answer", heading: "Answer", guide, body }
}

/// `line` runs the answer.
pub(super) fn of_fastest(fastest: &Fastest, line: &CommandLine) -> Section {
    let losers = fastest.losers();
    let body = html! {
        article {
            p.lead { b { (fastest.verdict()) } }
            (copyable(&typed(&fastest.options)))
            @if line.is_known() { p { (how_to_run(fastest.value)) ":" } (copyable(&line.text("run"))) }
            (frontier::chart(fastest))
            @if !losers.is_empty() {
                h3 { "These came next" }
                ul { @for loser in &losers { li { code { (printable(&loser.options)) } br; (prose(&loser.why)) } } }
            }
            p { (prose(&fastest.effort())) }
        }
    };
    let guide = "What the search found. Rates are estimates. The rest of the page shows that run.";
    Section { id: "answer", heading: "Answer", guide, body }
}

pub(super) fn of_generation(generation: &Generation) -> Section {
    let body = html! {
        article {
            p { (generation.setting()) }
            @for Headline { name, figure, remark } in generation.headlines() {
                p.lead { (name) ": " b { (figure) } " (" (remark) ")" }
            }
            @if !generation.fits { p { mark.bad { "It does not fit." } } }
            p.note { (UNCHECKED) }
        }
    };
    let guide = "What serving the model costs. The rest of the page shows its two programs.";
    Section { id: "answer", heading: "Answer", guide, body }
}
