//! One or more runs as a single offline web page.
//!
//! Words and tables are written here. The charts are drawn by `page.js`, from the JSON of `data`.

mod changes;
mod data;
mod labelled;
mod lanes;
mod limits;
mod ops;
mod overview;
mod section;
mod timeline;
mod views;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use self::data::RunData;
pub(crate) use self::labelled::Labelled;
use self::limits::{Limits, MAX_RUNS, name};
use self::section::Column;
use super::format::{count, largest};
use super::schedule::samples::Ranking;
use crate::tune::Tuning;

/// The page may run its own script and styles, and load nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

pub(crate) fn page(title: &str, runs: &[Labelled<'_>], tuning: Option<&Tuning>) -> String {
    // The first run is what the others are measured against, so it always stays.
    let ranking = Ranking::of(runs.iter().map(|run| run.profile));
    let rank = |index: usize| (index == 0, ranking.merit(runs[index].profile));
    let shown: Vec<_> = largest(runs.len(), MAX_RUNS, rank).into_iter().map(|i| &runs[i]).collect();
    let limits = Limits::shared_by(shown.len());
    let columns: Vec<_> =
        shown.into_iter().map(|run| Column { run, data: RunData::of(run, &limits) }).collect();
    let views = [
        views::timeline(&columns),
        ops::section(&columns, &limits),
        views::exchange(&columns),
        views::inputs(&columns),
        views::chip(&columns),
        views::memory(&columns),
    ];
    let opening = [overview::section(&columns)]
        .into_iter()
        .chain(tuning.map(changes::section))
        .chain(lanes::section(&columns, &limits));
    let sections = Vec::from_iter(opening.chain(views));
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
                    noscript { p.note { "The charts need JavaScript." } }
                    @if runs.len() > columns.len() {
                        p.note {
                            "Of " (count(runs.len())) " runs, this page shows the first and the "
                            (columns.len() - 1) " others with the " (ranking.best()) "."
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
                div #tip role="tooltip" hidden {}
                script #data type="application/json" { (embedded(&columns)) }
                script type="module" { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    page.into_string()
}

/// JSON with no `<`, so that no name can end the element that holds it.
fn embedded(columns: &[Column<'_>]) -> Markup {
    let runs: Vec<_> = columns.iter().map(|column| &column.data).collect();
    let json = serde_json::to_string(&runs).expect("strings, numbers and lists always serialise");
    PreEscaped(json.replace('<', "\\u003c"))
}
