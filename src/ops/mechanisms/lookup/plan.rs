//! A lookup's blocks on the tiles, and the layouts that suit them.

use std::ops::Range;
use std::sync::Arc;

use super::problem::{COLUMN, GROUP, INDEX, Lookup, ROW};
use super::search::MAX_CHUNKS;
use crate::error::Result;
use crate::ops::mechanisms::partition::{Partition, Spread, boxes};
use crate::ops::mechanisms::planner::Split;
use crate::ops::mechanisms::rows::per_word;
use crate::program::{Operand, ProgramBuilder, Site};
use crate::tensor::shape::even_cuts;
use crate::tensor::{DType, Grain, Mapping, Tensor, TensorType, TileRange};

/// A lookup under one split.
pub(crate) struct TiledLookup {
    pub(crate) lookup: Lookup,
    parts: Vec<usize>,
    /// Cut points of the indices, which are taken one chunk after another.
    chunks: Vec<usize>,
    tiles: TileRange,
    /// The cut points of the rows and of the columns, if they are those of a table's own layout.
    table_cuts: Option<Arc<[Vec<usize>; 2]>>,
}

/// A tied lookup's candidates take at most one part in this many of its memory share (assumed).
const CANDIDATE_PARTS: usize = 4;

/// Where each of a line of elements lies on another tile than the one before.
fn cuts_along(table: &Tensor, len: usize, stride: usize) -> Vec<usize> {
    let tile = |nth: usize| table.element(nth * stride).tile;
    let inner = (1..len).filter(|&nth| tile(nth) != tile(nth - 1));
    [0].into_iter().chain(inner).chain([len]).collect()
}

impl TiledLookup {
    pub(super) fn new(lookup: Lookup, split: &Split, tiles: TileRange) -> Self {
        let chunks = even_cuts(lookup.indices, split.passes);
        Self { lookup, parts: split.parts.clone(), chunks, tiles, table_cuts: None }
    }

    /// Follows the grid in which a tied table lies, if the site has a tile for each of its blocks.
    pub(crate) fn following(
        lookup: Lookup,
        table: &Tensor,
        site: Site<'_>,
    ) -> Result<Option<Self>> {
        let Lookup { rows, width, indices, .. } = lookup;
        if !lookup.is_tied || lookup.groups > 1 {
            return Ok(None);
        }
        let find = || Ok([cuts_along(table, rows, width), cuts_along(table, width, 1)]);
        let cuts = site.plan(("the table's grid", table.structure(), rows), find)?;
        let [row_parts, column_parts] = [0, 1].map(|axis| cuts[axis].len() - 1);
        if row_parts.saturating_mul(column_parts) > site.tiles().len() {
            return Ok(None);
        }
        let row_bytes = width.div_ceil(column_parts) * lookup.dtype.tile_bytes();
        let in_a_chunk = (site.scope.planning_bytes / CANDIDATE_PARTS / row_bytes).max(1);
        Ok(Some(Self {
            lookup,
            parts: vec![1, row_parts, 1, column_parts],
            chunks: even_cuts(indices, indices.div_ceil(in_a_chunk).min(MAX_CHUNKS)),
            tiles: site.tiles(),
            table_cuts: Some(cuts),
        }))
    }

    pub(crate) fn chunks(&self) -> impl Iterator<Item = Range<usize>> + '_ {
        self.chunks.windows(2).map(|cut| cut[0]..cut[1])
    }

    /// The work for a chunk of this many indices.
    pub(crate) fn partition(&self, indices: usize) -> Partition {
        let Lookup { groups, rows, width, .. } = self.lookup;
        if let Some([of_rows, of_columns]) = self.table_cuts.as_deref() {
            let cuts = vec![vec![0, groups], of_rows.clone(), vec![0, indices], of_columns.clone()];
            return Partition { cuts, on: self.tiles };
        }
        let grain = self.lookup.column_grain(self.parts[COLUMN]);
        let lens = [groups, rows, indices, width.div_ceil(grain)];
        let mut partition = Partition::even(&lens, &self.parts, self.tiles);
        for cut in &mut partition.cuts[COLUMN] {
            *cut = width.min(*cut * grain);
        }
        partition
    }

    /// The shares of the indices. The tiles of each need a table of their own.
    pub(crate) fn shares(&self) -> usize {
        self.parts[INDEX]
    }

    /// Spreads each block of a tensor whose axes follow `dims` among the tiles that share it. They take
    /// whole rows, which travel as they lie, or whole words if a row is one element.
    pub(crate) fn spread(&self, partition: &Partition, dims: [usize; 3]) -> Spread {
        let run = match self.lookup {
            // So many tiles share a tied table's rows that one could not take all their answers.
            Lookup { dtype, .. } if self.table_cuts.is_some() => Grain::of(dtype).size,
            Lookup { width: 2.., .. } => usize::MAX,
            Lookup { dtype, .. } => per_word(dtype),
        };
        partition.spread_over(&dims.map(|dim| (dim, partition.cuts[dim].clone())), run)
    }

    pub(crate) fn table_spread(&self) -> Spread {
        self.spread(&self.partition(self.lookup.indices), [GROUP, ROW, COLUMN])
    }

    pub(crate) fn table_mapping(&self) -> Mapping {
        self.table_spread().mapping()
    }

    /// As in PopLibs, the indices lie linearly, which puts at least 32 on a tile.
    pub(crate) fn index_mapping(&self) -> Mapping {
        let kind = TensorType::new(DType::U32, [self.lookup.groups, self.lookup.indices]);
        Mapping::linear(&kind, self.tiles)
    }

    pub(crate) fn update_mapping(&self) -> Mapping {
        self.spread(&self.partition(self.lookup.indices), [GROUP, INDEX, COLUMN]).mapping()
    }

    pub(crate) fn describe(&self, builder: &mut ProgramBuilder) {
        let Lookup { groups, rows, indices, width, .. } = self.lookup;
        let parts = &self.parts;
        builder.describe(format!(
            "{groups} groups / {}, {rows} rows / {}, {indices} indices / {} and {width} columns / {}, on {} tiles, in {} serial chunks",
            parts[GROUP], parts[ROW], parts[INDEX], parts[COLUMN], parts.iter().product::<usize>(), self.chunks.len() - 1
        ));
    }
}

/// For each tile of a partition, the part of `tensor` whose axes follow `dims`.
pub(crate) fn operand(
    builder: &ProgramBuilder,
    tensor: &Tensor,
    partition: &Partition,
    dims: &[usize],
) -> Result<Operand> {
    let wanted = builder.plan((tensor.shape(), &partition.cuts, dims), || {
        let blocks = partition.blocks_along(dims);
        Ok(boxes(tensor.shape(), partition.tiles().into_iter().zip(blocks)).disjoint())
    })?;
    Ok(Operand::regions(tensor, wanted))
}
