//! A tensor seen as rows along some axes, and which tiles hold what of each row.

use std::ops::Range;
use std::sync::Arc;

use crate::error::{Result, within_limit};
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::nest::{GO_ON, Nest};
use crate::tensor::{DType, Mapping, Tensor, TileId, shape};

/// The most separate runs of rows that the tiles may hold between them.
const MAX_PIECES: usize = 1 << 24;

/// The elements in one of the 4-byte words that the exchange moves.
pub(crate) fn per_word(dtype: DType) -> usize {
    (DType::U32.tile_bytes() / dtype.tile_bytes()).max(1)
}

pub(crate) struct Rows {
    /// The tensor as `[count, len]`.
    pub(crate) view: Tensor,
    pub(crate) count: usize,
    pub(crate) len: usize,
    /// The other axes in the order that numbers the rows, then the rows' own axes.
    order: Vec<usize>,
    kept: Vec<usize>,
}

impl Rows {
    /// Rows that run through `axes` in the order given. They are numbered in the order in which they
    /// are stored, so that a tile's rows are neighbours.
    pub(crate) fn new(x: &Tensor, axes: &[usize]) -> Result<Self> {
        let others: Vec<usize> = (0..x.rank()).filter(|axis| !axes.contains(axis)).collect();
        let others = x.in_storage_order(&others);
        let kept = shape::pick(x.shape(), &others);
        let count = kept.iter().product();
        let len = shape::pick(x.shape(), axes).iter().product();
        let order = [&others, axes].concat();
        Ok(Self { view: x.permute(&order)?.reshape(&[count, len])?, count, len, order, kept })
    }

    /// Puts the axes of a `[count, width]` result back. The last of the rows' axes takes the width,
    /// and any others have size 1.
    pub(crate) fn restore(&self, result: &Tensor) -> Result<Tensor> {
        let mut shape = self.kept.clone();
        shape.resize(self.order.len(), 1);
        if self.kept.len() < shape.len() {
            shape[self.order.len() - 1] = result.len() / self.count;
        }
        result.reshape(&shape)?.permute(&shape::inverse(&self.order))
    }

    pub(crate) fn holdings(&self, builder: &ProgramBuilder) -> Result<Arc<RowHoldings>> {
        let key = (self.view.structure(), self.len, self.view.dtype().tile_bytes());
        builder.plan(key, || RowHoldings::of(&builder.clone_mapping(&self.view), self.len))
    }
}

/// What each tile holds of the rows.
pub(crate) struct RowHoldings {
    mapping: Mapping,
    /// There is one for each of [`Self::tiles`].
    pub(crate) by_tile: Vec<TileRows>,
    partials: usize,
}

/// What one tile holds of the rows.
#[derive(Default)]
pub(crate) struct TileRows {
    pub(crate) len: usize,
    /// In each nest, `from` is a row, `digit` a position in it, and `to` a place in the share.
    pub(crate) nests: Vec<Nest>,
    /// The pieces may overlap.
    pub(crate) pieces: Vec<RowPiece>,
    /// The rows that it has any of, in ascending order.
    pub(crate) runs: Vec<RowRun>,
}

/// Neighbouring rows, each of which has `per_row` elements in the piece.
pub(crate) struct RowPiece {
    pub(crate) rows: Range<usize>,
    pub(crate) per_row: usize,
}

/// Neighbouring rows that a tile has some of.
pub(crate) struct RowRun {
    pub(crate) rows: Range<usize>,
    /// How many earlier rows the tile has some of.
    before: usize,
}

impl TileRows {
    pub(crate) fn row_count(&self) -> usize {
        self.runs.last().map_or(0, |run| run.before + run.rows.len())
    }

    /// A row's place among those that the tile has any of.
    #[inline]
    pub(crate) fn slot(&self, row: i32) -> usize {
        let RowRun { rows, before } =
            &self.runs[self.runs.partition_point(|run| run.rows.end <= row as usize)];
        before + row as usize - rows.start
    }
}

impl RowHoldings {
    fn of(mapping: &Mapping, row_len: usize) -> Result<Self> {
        let holdings = mapping.holdings();
        let mut by_tile = Vec::new();
        let mut pieces = 0;
        for (_, pattern) in holdings.tiles() {
            let mut share = TileRows { len: holdings.len(pattern), ..TileRows::default() };
            for nest in holdings.nests(pattern) {
                let _ = nest.peel(row_len as i32, &mut |nest| {
                    share.nests.push(nest);
                    GO_ON
                });
            }
            for nest in &share.nests {
                let (starts, rows) = nest.source_runs();
                pieces += starts.len();
                within_limit!(
                    pieces <= MAX_PIECES,
                    "its rows lie in over {MAX_PIECES} separate pieces; give its input a layout \
                         that keeps neighbouring rows together"
                );
                let per_row = nest.len().div_ceil(starts.len() * rows as usize);
                starts.for_each(|start| {
                    let rows = start.from as usize..(start.from + rows) as usize;
                    share.pieces.push(RowPiece { rows, per_row });
                });
            }
            share.pieces.sort_unstable_by_key(|piece| piece.rows.start);
            for RowPiece { rows, .. } in &share.pieces {
                let before = share.row_count();
                match share.runs.last_mut() {
                    Some(RowRun { rows: last, .. }) if rows.start <= last.end => {
                        last.end = last.end.max(rows.end)
                    }
                    _ => share.runs.push(RowRun { rows: rows.clone(), before }),
                }
            }
            by_tile.push(share);
        }
        let partials = by_tile.iter().map(TileRows::row_count).sum();
        Ok(Self { mapping: mapping.clone(), by_tile, partials })
    }

    pub(crate) fn tiles(&self) -> &[TileId] {
        self.mapping.footprint().tiles()
    }

    /// Each tile's own elements of the rows.
    pub(crate) fn operand(&self, rows: &Rows) -> Operand {
        Operand::like(&rows.view, &self.mapping)
    }

    /// Whether the rows are a whole variable, stored as the shares describe it.
    pub(crate) fn is_storage_of(&self, rows: &Rows) -> bool {
        rows.view.whole_variable().is_some() && rows.view.structure() == self.mapping.structure()
    }

    /// The number of (row, tile) pairs. It equals the number of rows if none is split.
    pub(crate) fn partials(&self) -> usize {
        self.partials
    }
}
