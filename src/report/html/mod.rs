//! One or more runs as a single offline web page.
//!
//! Words and tables are written here. The charts are drawn by `script/`, from the JSON of `data`.

mod advice;
mod answer;
mod changes;
mod data;
mod frontier;
mod groups;
mod inputs;
mod labelled;
mod lanes;
mod limits;
mod memory;
mod ops;
mod overview;
mod owners;
mod pool;
mod ranking;

mod script;
mod section;
mod timeline;
mod views;
mod widgets;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::data::RunData;
pub(crate) use self::labelled::LabelledRun;
use self::limits::{Limits, MAX_PAGE_BYTES, MAX_RUNS, name};
use self::section::Column;
use self::widgets::copyable;
use super::command_line::CommandLine;
use super::format::{count, largest};
use super::schedule::samples::Ranking;
use crate::simulation::Generation;
use crate::tune::Tuning;
use crate::tune::fit::{Fastest, Fit};

/// The page may run its own script and styles, and load nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

pub(crate) struct Page<'a> {
    pub(crate) title: &'a str,
    /// The command that made it, if that is known.
    pub(crate) command: Option<&'a str>,
    pub(crate) runs: &'a [LabelledRun<'a>],
    pub(crate) search: Option<&'a Search>,
}

/// The question that a page's runs answer.
pub(crate) enum Search {
    Tuning(Box<Tuning>),
    Generation(Box<Generation>),
    /// `line` runs its answer.
    Fit {
        fit: Box<Fit>,
        line: CommandLine,
    },
    Fastest {
        fastest: Box<Fastest>,
        line: CommandLine,
    },
}

impl Page<'_> {
    pub(crate) fn html(&self) -> String {
        // Very long names, or many limits reached at once, leave less room for everything.
        let within = |halvings: usize| {
            written(self, &Limits::shared_by(self.runs.len().min(MAX_RUNS) << halvings))
        };
        (0..4).map(within).find(|page| page.len() < MAX_PAGE_BYTES).unwrap_or_else(|| within(4))
    }
}

fn written(&Page { title, command, runs, search }: &Page<'_>, limits: &Limits) -> String {
    let mut ranking = Ranking::of(runs.iter().map(|run| run.profile));
    let mut answer = None;
    let mut changes = None;
    match search {
        Some(Search::Fit { fit, line }) => answer = Some(answer::section(fit, line)),
        Some(Search::Fastest { fastest, line }) => answer = Some(answer::of_fastest(fastest, line)),
        Some(Search::Generation(generation)) => {
            ranking = Ranking::None;
            answer = Some(answer::of_generation(generation));
        }
        Some(Search::Tuning(tuning)) => {
            ranking = Ranking::Objective(tuning.objective);
            changes = Some(changes::section(tuning));
        }
        None => {}
    }
    // The first run is what the others are measured against, so it always stays.
    let rank = |index: usize| (index == 0, ranking.standing(runs[index].profile));
    let shown = largest(runs.len(), MAX_RUNS, rank).into_iter().map(|index| &runs[index]);
    let columns: Vec<_> = shown.map(|run| Column { run, data: RunData::of(run, limits) }).collect();
    let sections = [
        answer,
        Some(overview::section(&columns, ranking)),
        changes,
        groups::section(&columns),
        lanes::section(&columns, limits),
        Some(views::timeline(&columns)),
        Some(ops::section(&columns, limits)),
        Some(views::exchange(&columns)),
        inputs::section(&columns),
        Some(views::chip(&columns)),
        Some(memory::section(&columns)),
    ];
    let sections: Vec<_> = sections.into_iter().flatten().collect();
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (name(title)) " · ipusim" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body.several[columns.len() > 1] {
                nav {
                    b { "ipusim" }
                    @for section in &sections { a href={ "#" (section.id) } { (section.heading) } }
                    button #theme type="button" { "Light / dark" }
                }
                main {
                    h1 { (name(title)) }
                    @if let Some(command) = command { div #command { (copyable(command)) } }
                    noscript { p.note { "The charts need JavaScript." } }
                    @if runs.len() > columns.len() {
                        p.note {
                            "Of " (count(runs.len())) " runs, this page shows the first and the "
                            (columns.len() - 1) " others with the " (ranking.best())
                            ", taking those that fit first."
                        }
                    }
                    @for section in &sections {
                        section id=(section.id) {
                            h2 { (section.heading) }
                            p.guide { (section.guide) }
                            (section.body)
                        }
                    }
                }
                div #cursor hidden {}
                div #tip role="status" {}
                script #data type="application/json" { (embedded(&columns)) }
                script type="module" { (PreEscaped(script::joined())) }
            }
        }
    };
    page.into_string()
}

/// Gives JSON with no `<`, so that no name can end the element that holds it.
fn embedded(columns: &[Column<'_>]) -> Markup {
    let runs: Vec<_> = columns.iter().map(|column| &column.data).collect();
    let json = serde_json::to_string(&runs).expect("strings, numbers and lists always serialise");
    PreEscaped(json.replace('<', "\\u003c"))
}
