//! Combining each tile's partial results for a row, across tiles, in as many stages as pay.
//!
//! A partial is a record of `width` elements: one for a sum, `k` for a top-k.

use std::ops::Range;
use std::sync::Arc;

use super::placement::FreeTiles;
use super::rows::RowHoldings;
use crate::error::Result;
use crate::tensor::shape::checked_len;
use crate::tensor::{Mapping, Regions, RegionsBuilder, TileId, TileRange};

/// Records for neighbouring rows that lie together on a tile.
#[derive(Clone)]
pub(super) struct Segment {
    pub(super) rows: Range<usize>,
    pub(super) tile: TileId,
    /// Its first record's place among the stage's.
    pub(super) at: usize,
}

/// A segment of a stage's output, with the segments that are combined into it.
pub(super) struct Group {
    pub(super) rows: Range<usize>,
    pub(super) tile: TileId,
    pub(super) sources: Vec<Segment>,
}

/// One tile's work in a stage.
#[derive(Default)]
pub(crate) struct Merge {
    /// How many records it writes.
    pub(crate) records: usize,
    /// For each run of records that it receives, in order, the records that they go into.
    pub(crate) runs: Vec<Range<usize>>,
    pub(crate) received: usize,
}

pub(crate) struct MergeStage {
    /// What each tile wants of the previous stage's records.
    pub(crate) wanted: Arc<Regions>,
    /// The mapping of this stage's records, `[records, width]`. In the last stage a record is a row.
    pub(crate) mapping: Mapping,
    /// There is one for each tile of `mapping`.
    pub(crate) merges: Arc<Vec<Merge>>,
}

pub(crate) struct Stages {
    /// The mapping of the records that the tiles make from their own elements.
    pub(crate) first: Mapping,
    /// There are none if no row is split, and `first` is then the result.
    pub(crate) later: Vec<MergeStage>,
}

pub(crate) struct Shape {
    pub(crate) rows: usize,
    pub(crate) width: usize,
    /// The most partials of a row that one tile should combine.
    pub(crate) fan_in: usize,
    /// The fewest rows that are worth sending together.
    pub(crate) grain: usize,
    pub(crate) tiles: TileRange,
}

impl Stages {
    /// `owners` gives the rows of the result their tiles, if any row is split.
    pub(crate) fn plan(
        holdings: &RowHoldings,
        shape: &Shape,
        owners: impl FnOnce() -> Vec<(Range<usize>, TileId)>,
    ) -> Result<Self> {
        checked_len(&[holdings.partials(), shape.width])?;
        let mut segments = partials_of(holdings, shape.rows);
        let first = number(&mut segments, shape.width);
        let mut later = Vec::new();
        if holdings.partials() > shape.rows {
            while let Some(groups) = intermediate(&segments, shape) {
                later.push(stage(groups, &mut segments, shape.width));
            }
            let groups = gather(&segments, owners());
            later.push(stage(groups, &mut segments, shape.width));
        }
        Ok(Self { first, later })
    }
}

/// What the tiles make from their own elements, by tile, or by row if no row is split.
pub(super) fn partials_of(holdings: &RowHoldings, rows: usize) -> Vec<Segment> {
    let mut segments = Vec::new();
    for (&tile, share) in holdings.tiles().iter().zip(&holdings.by_tile) {
        segments.extend(share.runs.iter().map(|run| Segment {
            rows: run.rows.clone(),
            tile,
            at: 0,
        }));
    }
    if holdings.partials() == rows {
        segments.sort_unstable_by_key(|segment| segment.rows.start);
    }
    segments
}

/// Numbers the segments' records in order, and maps them.
pub(super) fn number(segments: &mut [Segment], width: usize) -> Mapping {
    let mut records = 0;
    for segment in &mut *segments {
        segment.at = records;
        records += segment.rows.len();
    }
    Mapping::runs(
        &[records, width],
        segments.iter().map(|segment| (segment.rows.len() * width, segment.tile)),
    )
}

/// A group for each of the ascending, disjoint `pieces`, with all that it needs of the segments.
pub(super) fn gather(segments: &[Segment], pieces: Vec<(Range<usize>, TileId)>) -> Vec<Group> {
    let group = |(rows, tile)| Group { rows, tile, sources: Vec::new() };
    let mut groups: Vec<Group> = pieces.into_iter().map(group).collect();
    for segment in segments {
        let first = groups.partition_point(|group| group.rows.end <= segment.rows.start);
        for group in
            groups[first..].iter_mut().take_while(|group| group.rows.start < segment.rows.end)
        {
            let rows =
                segment.rows.start.max(group.rows.start)..segment.rows.end.min(group.rows.end);
            let at = segment.at + rows.start - segment.rows.start;
            group.sources.push(Segment { rows, tile: segment.tile, at });
        }
    }
    groups
}

/// The groups of a stage before the last, if the rows have too many partials to finish at once.
fn intermediate(segments: &[Segment], shape: &Shape) -> Option<Vec<Group>> {
    let records: usize = segments.iter().map(|segment| segment.rows.len()).sum();
    let partials = records.div_ceil(shape.rows);
    if partials <= shape.fan_in {
        return None;
    }
    let fan_in = (partials.isqrt() + 1).clamp(2, shape.fan_in);
    let typical = (records / segments.len()).max(1);
    let width =
        (records.div_ceil(fan_in * shape.tiles.len())).next_multiple_of(shape.grain.min(typical));
    let pieces = (0..shape.rows).step_by(width).map(|start| start..shape.rows.min(start + width));
    let mut free = FreeTiles::new(shape.tiles);
    let mut groups = Vec::new();
    for piece in gather(segments, pieces.map(|rows| (rows, TileId::default())).collect()) {
        let records: usize = piece.sources.iter().map(|source| source.rows.len()).sum();
        let count = records.div_ceil(piece.rows.len() * fan_in);
        for sources in piece.sources.chunks(piece.sources.len().div_ceil(count)) {
            groups.push(Group {
                rows: piece.rows.clone(),
                tile: free.take(sources[0].tile),
                sources: sources.to_vec(),
            });
        }
    }
    Some(groups)
}

/// Makes the stage that computes `groups`, which become the segments of the next.
pub(super) fn stage(groups: Vec<Group>, segments: &mut Vec<Segment>, width: usize) -> MergeStage {
    *segments = groups
        .iter()
        .map(|group| Segment { rows: group.rows.clone(), tile: group.tile, at: 0 })
        .collect();
    let mapping = number(segments, width);
    let mut by_tile: Vec<&Group> = groups.iter().collect();
    by_tile.sort_by_key(|group| group.tile);
    let mut wanted = RegionsBuilder::default();
    let mut merges = Vec::new();
    for groups in by_tile.chunk_by(|a, b| a.tile == b.tile) {
        let mut merge = Merge::default();
        for group in groups {
            for Segment { rows, at, .. } in &group.sources {
                wanted.run(at * width..(at + rows.len()) * width);
                let first = merge.records + rows.start - group.rows.start;
                merge.runs.push(first..first + rows.len());
                merge.received += rows.len();
            }
            merge.records += group.rows.len();
        }
        wanted.give_to(groups[0].tile);
        merges.push(merge);
    }
    MergeStage { wanted: Arc::new(wanted.disjoint()), mapping, merges: Arc::new(merges) }
}
