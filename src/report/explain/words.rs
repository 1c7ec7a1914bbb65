//! Phrases that the explanations share.

use crate::profile::Counts;
use crate::report::format::count;
use crate::tensor::TileId;

/// Words a list of ascending tiles, such as `tiles 0-3, 7`.
pub(in crate::report) fn tile_list(tiles: &[TileId]) -> String {
    const MAX_RUNS: usize = 12;
    let mut runs = tiles.chunk_by(|a, b| a.index() + 1 == b.index()).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    let shown: Vec<String> = runs.by_ref().take(MAX_RUNS).collect();
    let more = if runs.next().is_some() { ", …" } else { "" };
    format!("tile{} {}{more}", if tiles.len() == 1 { "" } else { "s" }, shown.join(", "))
}

/// Gives words such as `IPU 1` or `IPUs 0-3`.
pub(super) fn ipu_range(first: usize, last: usize) -> String {
    if first == last { format!("IPU {first}") } else { format!("IPUs {first}-{last}") }
}

/// Words cycles as the sum of their phases, without the phases that take none.
pub(in crate::report) fn phase_sum(counts: &Counts) -> String {
    let phases = [
        (counts.sync_cycles, "sync"),
        (counts.exchange_cycles, "exchange"),
        (counts.compute_cycles, "compute"),
    ];
    let spent = phases.iter().filter(|&&(cycles, _)| cycles > 0);
    let parts: Vec<String> =
        spent.map(|(cycles, name)| format!("{} {name}", count(*cycles))).collect();
    match &parts[..] {
        [] => "0".to_owned(),
        [only] => only.clone(),
        _ => format!("{} = {}", parts.join(" + "), count(counts.cycles)),
    }
}
