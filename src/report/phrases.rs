//! Lines that several reports share.

use super::format::{counted, wrapped};
use crate::profile::{OpProfile, Profile, TargetSummary};

/// It names the options that change results.
pub(crate) fn heading(title: &str, Profile { target, settings, .. }: &Profile) -> String {
    let numerics = [
        (settings.precision == "f16", ", in f16"),
        (settings.partials == "f16", ", f16 partials"),
        (settings.fuse, ", fused"),
        (settings.vendor, ", the vendor's algorithms"),
    ];
    let numerics = String::from_iter(numerics.into_iter().filter_map(|it| it.0.then_some(it.1)));
    wrapped(&format!("{title} on {}{numerics}", machine(target)), "  ")
}

pub(crate) fn machine(target: &TargetSummary) -> String {
    let ipus = if target.ipus > 1 { format!(" on {} IPUs", target.ipus) } else { String::new() };
    format!(
        "{}: {}{ipus} at {} GHz",
        target.name,
        counted(target.total_tiles, "tile"),
        target.clock_hz as f64 / 1e9
    )
}

pub(crate) fn notes(notes: &[String]) -> String {
    notes.iter().map(|note| wrapped(&format!("Note: {note}."), "      ")).collect()
}

pub(crate) fn op_type(op: &OpProfile) -> String {
    op.algorithm
        .as_ref()
        .map_or(op.op_type.clone(), |algorithm| format!("{} ({algorithm})", op.op_type))
}
