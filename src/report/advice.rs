//! Changes that have been tried, in words. Names and options stand between backticks.

use super::format::{bytes, count, percent, wrapped};
use super::schedule::samples;
use crate::model::settings::{Offload, Setting, words};
use crate::names::for_a_shell;
use crate::ops::Algorithm;
use crate::profile::{Advice, Profile};
use crate::tune::advice::Hint;
use crate::tune::ideas::Reason;

pub(crate) fn typed(words: &[String]) -> String {
    words.iter().map(|word| for_a_shell(word)).collect::<Vec<_>>().join(" ")
}

pub(super) fn why(reason: Reason, setting: &Setting) -> String {
    match (&reason, setting) {
        (Reason::Costliest, Setting::Algorithm(entry)) if Algorithm::is_ours(&entry.value) => {
            "Another algorithm for a costly op (ipusim's own, not in Graphcore's stack)"
        }
        (Reason::Costliest, Setting::Algorithm(_)) => "Another algorithm for a costly op",
        (Reason::Costliest, Setting::Plan(entry)) if !entry.value.is_vendors() => {
            "Another plan for the costliest ops (ipusim's own, not in Graphcore's stack)"
        }
        (Reason::Costliest, Setting::Plan(_)) => "Another plan for the costliest ops",
        (Reason::Costliest, _) => "Another layout for a tensor that the costliest ops read",
        (Reason::Own, Setting::Plan(_)) => "Letting the planner choose the plan",
        (Reason::Own, _) => "Letting the ops that read a tensor choose its layout",
        (Reason::Inherited(heirs), _) => {
            return format!(
                "An even layout for a tensor from which {} later tensors take their layout",
                count(*heirs)
            );
        }
        (Reason::Largest, _) => "An even layout for the largest tensor on the fullest tile",
        (Reason::Resident, _) => {
            "Keeping weights on the tiles that use them (not in Graphcore's stack)"
        }
        (Reason::Seeded, _) => {
            "Adding each bias inside its product, which saves a step (not in Graphcore's stack)"
        }
        (Reason::Fuse, _) => "Fusing ops, which changes rounding",
        (Reason::Partials, _) => "Summing products in f16, which changes rounding",
        (Reason::Precision, _) => "Computing in f16, which changes results",
        (Reason::Share, _) => "A lower memory share, so that ops work in smaller parts",
        (Reason::Recompute, _) => {
            "Recomputing activations for the backward pass instead of keeping them"
        }
        (Reason::ShardOptimizer, _) => "Sharing the optimiser's state out among the replicas",
        (Reason::Offload(Offload::Optimizer), _) => {
            "Keeping the optimiser's state in streaming memory"
        }
        (Reason::Offload(Offload::Weights), _) => {
            "Keeping the weights in streaming memory, and loading each for every use"
        }
        (Reason::Offload(Offload::State), _) => {
            "Keeping the caches and other state in streaming memory"
        }
        (Reason::TensorParallel, _) => "Dividing each product and its weight among more IPUs",
        (Reason::Accumulate, _) => "Averaging gradients in f16, which changes rounding",
        (Reason::IoTiles, _) => "I/O tiles, so that transfers overlap with compute",
        (Reason::Shard, _) => "Sharding the model over more IPUs",
        (Reason::Spread, _) => "Spreading each op over more IPUs",
        (Reason::Pipeline, _) => "More micro-batches, so that the stages work at once",
    }
    .to_owned()
}

pub(crate) fn worded(hint: &Hint, before: &Profile) -> Advice {
    let options = words(&hint.settings);
    let replaces = words(&hint.replaced);
    let after = &hint.profile;
    let old = before.schedule.elapsed_cycles;
    let new = after.schedule.elapsed_cycles;
    let instead = if replaces.is_empty() {
        String::new()
    } else {
        format!(" in place of `{}`", typed(&replaces))
    };
    let change = match percent(old.abs_diff(new), old) {
        share if share == "0%" => "about as many".to_owned(),
        share => format!("{share} {}", if new < old { "fewer" } else { "more" }),
    };
    let is_on_the_chips = hint.reason != Reason::IoTiles;
    let outcome = if is_on_the_chips && after.schedule.samples == before.schedule.samples {
        format!("{} cycles ({change})", count(new))
    } else {
        format!(
            "{} samples a second ({} as many)",
            samples::rate(after),
            samples::speed_up(after, before)
        )
    };
    let text = format!(
        "{}: `{}`{instead} {} an estimated {outcome}, with {} on the fullest tile.",
        why(hint.reason, &hint.settings[0]),
        typed(&options),
        if before.memory.fits { "takes" } else { "fits, and takes" },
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

/// The text is empty unless advice was asked for.
pub(crate) fn text(profile: &Profile) -> String {
    match profile.advice.as_deref() {
        None => String::new(),
        Some([]) if !profile.memory.fits => wrapped(
            "No single change that was tried makes it fit. `ipusim fit --fastest` tries several together.",
            "",
        ),
        Some([]) => wrapped(
            "No single change that was tried helps much. `ipusim tune` tries many together.",
            "",
        ),
        Some(pieces) => {
            let pieces = pieces.iter().map(|piece| wrapped(&format!("- {}", piece.text), "  "));
            format!(
                "Advice: each change was simulated on its own. `ipusim tune` tries many together.\n{}",
                pieces.collect::<String>()
            )
        }
    }
}
