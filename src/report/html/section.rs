//! What the sections of the page are made of.

use maud::{Markup, html};

use super::data::RunData;
use super::labelled::LabelledRun;
use super::limits::name;

/// A run that the page draws.
pub(super) struct Column<'a> {
    pub(super) run: &'a LabelledRun<'a>,
    pub(super) data: RunData,
}

/// A view, with the sentence on how to read it.
pub(super) struct Section {
    pub(super) id: &'static str,
    pub(super) heading: &'static str,
    pub(super) guide: &'static str,
    pub(super) body: Markup,
}

/// Makes one card for each run.
pub(super) fn cards(columns: &[Column<'_>], content: impl Fn(&Column<'_>) -> Markup) -> Markup {
    html! {
        div.cards {
            @for (index, column) in columns.iter().enumerate() {
                article data-run=(index) {
                    @if columns.len() > 1 { h3 { (name(column.run.label)) } }
                    (content(column))
                }
            }
        }
    }
}
