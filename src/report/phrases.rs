//! Lines that several reports share.

use super::format::{counted, wrapped};
use crate::profile::{OpProfile, Profile, TargetSummary};

/// Gives a report's first line, which names the options that change results.
pub(crate) fn heading(title: &str, Profile { target, settings, .. }: &Profile) -> String {
    let mut numerics = String::new();
    if settings.precision == "f16" {
        numerics += ", in f16";
    }
    if settings.partials == "f16" {
        numerics += ", f16 partials";
    }
    if settings.fuse {
        numerics += ", fused";
    }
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
