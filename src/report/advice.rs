//! Changes that have been tried, in words. Names and options stand between backticks.

use super::format::for_a_shell;
use super::format::{bytes, count, percent, wrapped};
use crate::model::settings::Setting;
use crate::profile::{Advice, Profile};
use crate::tune::hints::{Hint, Reason};

/// As a shell would hand them over.
fn words(options: &[(Setting, String)]) -> Vec<String> {
    let each = options.iter().flat_map(|(setting, value)| {
        let value = match setting {
            Setting::Shard | Setting::Fuse | Setting::Recompute => None,
            Setting::Layout(name) | Setting::Algorithm(name) | Setting::Plan(name) => {
                Some(format!("{name}={value}"))
            }
            _ => Some(value.clone()),
        };
        match value {
            Some(value) if value.starts_with('-') => {
                vec![format!("--{}={value}", setting.option())]
            }
            _ => [format!("--{}", setting.option())].into_iter().chain(value).collect(),
        }
    });
    each.collect()
}

pub(crate) fn typed(words: &[String]) -> String {
    words.iter().map(|word| for_a_shell(word)).collect::<Vec<_>>().join(" ")
}

fn why(hint: &Hint) -> String {
    let setting = &hint.options[0].0;
    match (&hint.reason, setting) {
        (Reason::Costliest, Setting::Algorithm(_)) => "Another algorithm for a costly op",
        (Reason::Costliest, Setting::Plan(_)) => "Another plan for the ops that cost most",
        (Reason::Costliest, _) => "Another layout for what the costliest ops read",
        (Reason::Own, Setting::Plan(_)) => "The planner's own choice",
        (Reason::Own, _) => "The layout that ops ask for",
        (Reason::HandedDown(heirs), _) => {
            return format!(
                "Another layout for a tensor that hands its own down to {} others",
                count(*heirs)
            );
        }
        (Reason::Largest, _) => "An even layout for the largest tensor on the fullest tile",
        (Reason::Resident, _) => "Keeping weights on the tiles that use them",
        (Reason::Seeded, _) => "Starting products' sums from their biases",
        (Reason::Fuse, _) => "Fusing ops, which changes rounding",
        (Reason::Partials, _) => "Summing products in f16, which changes rounding",
        (Reason::Precision, _) => "Computing in f16, which changes results",
        (Reason::Share, _) => "A lower memory share, so that ops work in smaller parts",
        (Reason::Recompute, _) => "Computing activations again for the backward pass",
        (Reason::Shard, _) => "Cutting the model over more IPUs",
        (Reason::Pipeline, _) => "More micro-batches, so that the stages work at once",
    }
    .to_owned()
}

pub(crate) fn worded(hint: &Hint, before: &Profile) -> Advice {
    let options = words(&hint.options);
    let replaces = words(&hint.replaced);
    let after = &hint.profile;
    let [old, new] =
        [before, after].map(|it| it.schedule.elapsed_cycles / it.schedule.micro_batches);
    let instead = if replaces.is_empty() {
        String::new()
    } else {
        format!(" in place of `{}`", typed(&replaces))
    };
    let change = match percent(old.abs_diff(new), old) {
        share if share == "0%" => "about as many".to_owned(),
        share => format!("{share} {}", if new < old { "fewer" } else { "more" }),
    };
    let text = format!(
        "{}: `{}`{instead} {} an estimated {} cycles{} ({change}), with {} on the fullest tile.",
        why(hint),
        typed(&options),
        if before.memory.fits { "takes" } else { "fits, and takes" },
        count(new),
        if after.schedule.micro_batches > 1 { " a micro-batch" } else { "" },
        bytes(after.memory.max_tile_bytes),
    );
    let cycles = after.totals.cycles;
    let elapsed_cycles = after.schedule.elapsed_cycles;
    Advice {
        text,
        options,
        replaces,
        cycles,
        elapsed_cycles,
        max_tile_bytes: after.memory.max_tile_bytes,
    }
}

/// Empty unless advice was asked for.
pub(super) fn text(profile: &Profile) -> String {
    match profile.advice.as_deref() {
        None => String::new(),
        Some([]) => wrapped(
            "No single change that was tried helps much. `ipusim tune` tries many together.",
            "",
        ),
        Some(pieces) => {
            let pieces = pieces.iter().map(|piece| wrapped(&format!("- {}", piece.text), "  "));
            format!(
                "Advice, each piece costed alone. `ipusim tune` tries many together.\n{}",
                String::from_iter(pieces)
            )
        }
    }
}
