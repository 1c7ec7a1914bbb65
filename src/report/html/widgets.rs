//! Small pieces of markup that several sections use.

use maud::{Markup, html};

use super::limits::name;
use crate::profile::Counts;
use crate::report::format::printable;

/// Draws cycles as a stacked bar, whose full width stands for `scale`.
pub(super) fn bar(counts: &Counts, scale: u64) -> Markup {
    let parts = [
        ("compute", counts.compute_cycles.saturating_sub(counts.copy_cycles)),
        ("copy", counts.copy_cycles),
        ("exchange", counts.exchange_cycles - counts.stream_cycles),
        ("stream", counts.stream_cycles),
        ("sync", counts.sync_cycles),
    ];
    stacked(&parts, scale)
}

/// Each part is a class and a figure.
pub(super) fn stacked(parts: &[(&str, u64)], scale: u64) -> Markup {
    html! {
        div.bar {
            @for &(class, figure) in parts.iter().filter(|&&(_, figure)| figure > 0) {
                @let share = 100.0 * figure as f64 / scale.max(1) as f64;
                i class=(class) style=(format!("width:{share:.1}%")) {}
            }
        }
    }
}

pub(super) fn legend(kinds: &[&str]) -> Markup {
    html! { p.legend { @for kind in kinds { span { i class=(kind) {} (kind) } } } }
}

/// Sets what stands between backticks as code.
pub(super) fn prose(text: &str) -> Markup {
    html! {
        @for (index, part) in printable(text).split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

/// Sets a command on a line of its own, with a button that copies it.
pub(super) fn copyable(command: &str) -> Markup {
    html! { p.command { code.copied { (printable(command)) } (copy_button()) } }
}

/// The button copies its sibling of class `copied`.
pub(super) fn copy_button() -> Markup {
    html! { button.copier type="button" { "Copy" } }
}

/// Gives the address at which the timeline shows an op.
pub(super) fn address_of(op: &str) -> String {
    let escaped = |byte: u8| {
        if byte.is_ascii_alphanumeric() || b"/._-".contains(&byte) {
            char::from(byte).to_string()
        } else {
            format!("%{byte:02X}")
        }
    };
    format!("#op={}", name(op).bytes().map(escaped).collect::<String>())
}
