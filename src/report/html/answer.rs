//! What a search for the largest size or the fewest IPUs found.

use maud::html;

use super::section::Section;
use super::widgets::{copyable, prose};
use crate::report::command_line::CommandLine;
use crate::report::fit::{Question, effort, how_to_run, verdict};
use crate::tune::fit::Fit;

/// `line` runs the answer.
pub(super) fn section(fit: &Fit, line: &CommandLine) -> Section {
    let question = Question::of(fit);
    let body = html! {
        article {
            p.lead { b { (prose(&verdict(question, fit))) } }
            p { (prose(&effort(question, fit))) }
            p { (how_to_run(fit)) @if line.is_known() { ":" } @else { ", add these options:" } }
            (copyable(&line.text("run")))
        }
    };
    let guide = "What the search found. The rest of the page shows that run.";
    Section { id: "answer", heading: "Answer", guide, body }
}
