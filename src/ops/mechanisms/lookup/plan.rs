//! A lookup's blocks on the tiles, and the layouts that suit them.

use std::ops::Range;

use super::problem::{COLUMN, GROUP, INDEX, Lookup, ROW};
use crate::error::Result;
use crate::ops::mechanisms::partition::{Partition, Spread, boxes};
use crate::ops::mechanisms::planner::Split;
use crate::ops::mechanisms::rows::per_word;
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::shape::even_cuts;
use crate::tensor::{DType, Mapping, Tensor, TensorType, TileRange};

/// A lookup under one split.
pub(crate) struct TiledLookup {
    pub(crate) lookup: Lookup,
    parts: Vec<usize>,
    /// Cut points of the indices, which are taken one chunk after another.
    chunks: Vec<usize>,
    tiles: TileRange,
}

impl TiledLookup {
    pub(super) fn new(lookup: Lookup, split: &Split, tiles: TileRange) -> Self {
        let chunks = even_cuts(lookup.indices, split.passes);
        Self { lookup, parts: split.parts.clone(), chunks, tiles }
    }

    pub(crate) fn chunks(&self) -> impl Iterator<Item = Range<usize>> + '_ {
        self.chunks.windows(2).map(|cut| cut[0]..cut[1])
    }

    /// The work for a chunk of this many indices.
    pub(crate) fn partition(&self, indices: usize) -> Partition {
        let Lookup { groups, rows, width, .. } = self.lookup;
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
        let run = if self.lookup.width > 1 { usize::MAX } else { per_word(self.lookup.dtype) };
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
