//! What to try next: advice, which has been costed, and remedies, which have not.

use maud::{Markup, html};

use super::labelled::LabelledRun;
use super::widgets::{copy_button, copyable, prose};
use crate::profile::Advice;
use crate::report::advice::typed;
use crate::report::format::printable;
use crate::report::remedies::Remedies;

pub(super) fn lists(run: &LabelledRun<'_>) -> Markup {
    let pieces = run.profile.advice.as_deref();
    html! {
        @if let Some(pieces) = pieces {
            h4 { "Advice" }
            ul.advice {
                @if pieces.is_empty() { li { "No single change that was tried helps." } }
                @for advice in pieces { (piece(advice)) }
            }
        }
        @if let Some(remedies) = run.remedies { (untried(remedies, pieces.unwrap_or_default())) }
    }
}

/// The options are copied from where they stand in the sentence.
fn piece(advice: &Advice) -> Markup {
    let options = typed(&advice.options);
    html! { li {
        @if let Some((before, after)) = advice.text.split_once(&format!("`{options}`")) {
            (prose(before)) code.copied { (printable(&options)) } (prose(after)) " " (copy_button())
        } @else {
            (prose(&advice.text))
        }
    } }
}

fn untried(remedies: &Remedies, advice: &[Advice]) -> Markup {
    let list = remedies.beyond(advice);
    html! { @if !list.is_empty() {
        h4 { "What may make it fit" }
        p.note {
            "These are read off the run's figures, so they are not sure to work."
            @if !remedies.are_whole {
                " Add the options to the run's command. “…” stands for its file and its own options."
            }
        }
        ul.advice.remedies { @for remedy in list { li {
            (prose(&remedy.sentence))
            @for command in &remedy.commands { (copyable(command)) }
        } } }
    } }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advice_can_be_pasted_into_a_shell() {
        let advice = Advice {
            text: "Rows: `--layout '<x>=rows:0'` takes 1 cycle.".to_owned(),
            options: vec!["--layout".to_owned(), "<x>=rows:0".to_owned()],
            replaces: Vec::new(),
            cycles: 1,
            elapsed_cycles: 1,
            max_tile_bytes: 1,
        };
        let markup = piece(&advice).into_string();
        assert!(markup.contains("\"copied\">--layout '&lt;x&gt;=rows:0'</code>"), "{markup}");
    }
}
