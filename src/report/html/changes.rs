//! What a search changed.

use maud::html;

use super::limits::name;
use super::section::Section;
use crate::report::format::count;
use crate::report::tuning::{NO_CHANGE, aim, ending, kind, layers, remainder, saved, signed, unit};
use crate::tune::Tuning;

/// A layer shows at most this many changes. The JSON has them all.
const MAX_CHANGES: usize = 60;

pub(super) fn section(tuning: &Tuning) -> Section {
    let body = html! {
        article {
            p.lead { (aim(tuning.objective)) }
            @if tuning.changes.is_empty() { p { (NO_CHANGE) } } @else {
                div.scroll { table.changes {
                    thead { tr {
                        th.text { "Change" } th.text { "Of" } th.text { "From" } th.text { "To" }
                        th { (unit(tuning.objective)) }
                    } }
                    @for layer in layers(tuning) { tbody {
                        @let (shown, rest) = layer.changes.split_at(layer.changes.len().min(MAX_CHANGES));
                        tr { th.text colspan="4" { (name(layer.name)) } th { (signed(saved(&layer.changes))) } }
                        @for change in shown { tr {
                            td.text { (kind(change)) @if change.names.len() > 1 { " ×" (change.names.len()) } }
                            td.text { (name(&change.subject)) }
                            td.text { (name(&change.from)) }
                            td.text { code { (name(&change.to)) } }
                            td { (signed(change.saved)) }
                        } }
                        @if !rest.is_empty() { tr {
                            td.text colspan="4" { (count(rest.len())) " more" } td { (signed(saved(rest))) }
                        } }
                    } }
                } }
            }
            @if let Some(words) = remainder(tuning) { p { (words) } }
            p.note { (ending(tuning)) }
        }
    };
    let guide = "What the search changed, by layer. Equal layers share a change, and the savings add up \
                 to the whole.";
    Section { id: "changes", heading: "Changes", guide, body }
}
