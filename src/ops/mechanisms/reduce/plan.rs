//! The stages of a reduction, after PopLibs' `ReductionPlan.cpp` and `ReductionStages.cpp`.

use std::ops::Range;

use super::combine::Combine;
use crate::ops::mechanisms::partition::dithered;
use crate::ops::mechanisms::placement::FreeTiles;
use crate::ops::mechanisms::rows::{RowHoldings, Rows, per_word};
use crate::ops::mechanisms::stages::{
    Group, MergeStage, Segment, gather, number, partials_of, stage,
};
use crate::tensor::{DType, Grain, Mapping, TileId, TileRange};

/// PopLibs finishes once a row has no more partials than this, and gives a group no fewer elements.
const FAN_IN: usize = 64;
/// The vectors of rows that it keeps together in a stage of a sum before the last.
const STAGE_VECTORS: usize = 2;
/// The fewest vectors of the result that it gives a tile.
const RESULT_VECTORS: usize = 4;
/// A result starts at a multiple of this many tiles, which its shape picks. Otherwise the first tiles
/// would have the code of every reduction (assumed).
const START_STEP: usize = 64;

pub(super) struct ReductionPlan {
    /// The mapping of what the tiles make from their own elements, unless those serve as partials as they lie.
    pub(super) on_tile: Option<Mapping>,
    /// The stages across tiles. There are none if no row is split.
    pub(super) across: Vec<MergeStage>,
    pub(super) partial_type: DType,
}

impl ReductionPlan {
    /// Plans a reduction whose result is of `dtype`.
    pub(super) fn of(
        rows: &Rows,
        holdings: &RowHoldings,
        combine: Combine,
        dtype: DType,
        tiles: TileRange,
    ) -> Self {
        let is_split = holdings.partials() > rows.count;
        let elements = if is_split { elements_as_partials(rows, holdings) } else { None };
        let has_own_stage = elements.is_none();
        let mut segments = elements.unwrap_or_else(|| partials_of(holdings, rows.count));
        let on_tile = has_own_stage.then(|| number(&mut segments, 1));
        let partial_type = partial_type(&segments, combine, rows.view.dtype(), dtype);
        let vector = Grain::of(partial_type).size;
        let mut across = Vec::new();
        if is_split {
            let is_sum = combine.of_partials() == Combine::Sum;
            let grain = if is_sum { STAGE_VECTORS * vector } else { vector };
            while let Some(groups) = intermediate(&segments, rows.count, grain, tiles) {
                across.push(stage(by_row(groups), &mut segments, 1));
            }
            let groups = gather(&segments, owners(&segments, rows, vector, dtype, tiles));
            across.push(stage(by_row(groups), &mut segments, 1));
        }
        Self { on_tile, across, partial_type }
    }
}

fn partial_type(segments: &[Segment], combine: Combine, input: DType, result: DType) -> DType {
    // Partials that were narrower than an integer result would wrap where it does not.
    if result.is_integer() {
        return result;
    }
    // Half a word would have to be packed by its sender and unpacked by its receiver.
    let word = per_word(input);
    let is_ragged = |Segment { rows, .. }: &Segment| {
        !(rows.start.is_multiple_of(word) && rows.end.is_multiple_of(word))
    };
    if segments.iter().any(is_ragged) { input.widened() } else { combine.partial_type(input) }
}

/// The input's own elements, by their addresses, if no tile has two of a row and they lie in words.
fn elements_as_partials(rows: &Rows, holdings: &RowHoldings) -> Option<Vec<Segment>> {
    if holdings.partials() < rows.view.len() || !holdings.is_storage_of(rows) {
        return None;
    }
    let word = per_word(rows.view.dtype());
    let mut segments = Vec::new();
    let mut before = 0;
    for (&tile, share) in holdings.tiles().iter().zip(&holdings.by_tile) {
        for mut nest in share.nests.iter().copied() {
            let inner = nest.take_inner(|level| (level.step.from != 1, level.step.to != 1));
            let len = inner.count as usize;
            if len > 1 && (inner.step.from, inner.step.to) != (1, 1) || !len.is_multiple_of(word) {
                return None;
            }
            nest.for_each(|start| {
                let row = start.from as usize;
                let at = before + start.to as usize;
                segments.push(Segment { rows: row..row + len, tile, at });
            });
        }
        before += share.len;
    }
    Some(segments)
}

fn records(segments: &[Segment]) -> usize {
    segments.iter().map(|segment| segment.rows.len()).sum()
}

/// How many rows lie together, on average.
fn typical_run(segments: &[Segment]) -> usize {
    records(segments).div_ceil(segments.len())
}

/// Lets a row's single partials arrive side by side.
fn by_row(mut groups: Vec<Group>) -> Vec<Group> {
    for group in &mut groups {
        group.sources.sort_by_key(|source| source.rows.start);
    }
    groups
}

/// PopLibs' linear result, but for rows that do not travel together, which finish apart.
fn owners(
    segments: &[Segment],
    rows: &Rows,
    vector: usize,
    dtype: DType,
    tiles: TileRange,
) -> Vec<(Range<usize>, TileId)> {
    let together = (1 << typical_run(segments).ilog2()).max(per_word(dtype));
    let grain =
        Grain { size: vector.min(together), least: (RESULT_VECTORS * vector).min(together) };
    let cuts = grain.cuts(rows.count, tiles.len());
    let spare = tiles.len() + 1 - cuts.len();
    let start = START_STEP * dithered([rows.count, rows.len], spare / START_STEP + 1);
    cuts.windows(2).zip(start..).map(|(cut, nth)| (cut[0]..cut[1], tiles.tile(nth))).collect()
}

/// Whether the last stage comes next: rows have few partials, or none has many and most tiles have some.
fn can_finish(segments: &[Segment], rows: usize, tiles: usize) -> bool {
    if records(segments) <= FAN_IN * rows {
        return true;
    }
    let ends = |Segment { rows, .. }: &Segment| [(rows.start, 1), (rows.end, -1)];
    let mut changes: Vec<(usize, isize)> = segments.iter().flat_map(ends).collect();
    changes.sort_unstable();
    let mut partials = 0;
    let mut most = 0;
    for (_, change) in changes {
        partials += change;
        most = most.max(partials);
    }
    let mut holders: Vec<_> = segments.iter().map(|segment| segment.tile).collect();
    holders.sort_unstable();
    holders.dedup();
    (most as usize).pow(2) < 4 * tiles && 4 * holders.len() > 3 * tiles
}

/// The groups of a stage before the last, if there is to be one.
fn intermediate(
    segments: &[Segment],
    rows: usize,
    grain: usize,
    tiles: TileRange,
) -> Option<Vec<Group>> {
    if can_finish(segments, rows, tiles.len()) {
        return None;
    }
    let all = records(segments);
    let run = typical_run(segments);
    let size = grain.min(1 << run.ilog2());
    let least = size * (run / size / (all / rows).isqrt()).max(1);
    let cuts = Grain { size, least }.cuts(rows, tiles.len());
    let pieces = cuts.windows(2).map(|cut| (cut[0]..cut[1], TileId::default())).collect();
    let mut free = FreeTiles::new(tiles);
    let mut groups = Vec::new();
    for Group { rows, sources, .. } in gather(segments, pieces) {
        let elements = records(&sources);
        let count = (elements / (all / tiles.len()).max(FAN_IN)).min(elements / rows.len() / 2);
        for sources in sources.chunks(sources.len().div_ceil(count.max(1))) {
            let tile = free.take(sources[0].tile);
            groups.push(Group { rows: rows.clone(), tile, sources: sources.to_vec() });
        }
    }
    Some(groups)
}
