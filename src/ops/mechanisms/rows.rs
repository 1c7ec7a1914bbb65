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
    /// `[count, len]`.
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

    pub(crate) fn spread(&self, builder: &ProgramBuilder) -> Result<Arc<Spread>> {
        let key = (self.view.structure(), self.len, self.view.dtype().tile_bytes());
        builder.plan(key, || Spread::of(&builder.clone_mapping(&self.view), self.len))
    }
}

/// What each tile holds of the rows.
pub(crate) struct Spread {
    mapping: Mapping,
    /// One for each of [`Self::tiles`].
    pub(crate) shares: Vec<Share>,
    partials: usize,
}

#[derive(Default)]
pub(crate) struct Share {
    pub(crate) len: usize,
    /// `from` is a row, `digit` a position in it, and `to` a place in the share.
    pub(crate) nests: Vec<Nest>,
    /// Runs of rows, each with the elements that it adds to every one of them.
    pub(crate) pieces: Vec<(Range<usize>, usize)>,
    /// The rows that it has any of, as ascending runs, each with the count of rows before it.
    pub(crate) runs: Vec<(Range<usize>, usize)>,
}

impl Share {
    pub(crate) fn row_count(&self) -> usize {
        self.runs.last().map_or(0, |(rows, before)| before + rows.len())
    }

    /// A row's place among those that the tile has any of.
    #[inline]
    pub(crate) fn slot(&self, row: i32) -> usize {
        let (rows, before) = &self.runs[self.runs.partition_point(|run| run.0.end <= row as usize)];
        before + row as usize - rows.start
    }
}

impl Spread {
    fn of(mapping: &Mapping, row_len: usize) -> Result<Self> {
        let holdings = mapping.holdings();
        let mut shares = Vec::new();
        let mut pieces = 0;
        for (_, pattern) in holdings.tiles() {
            let mut share = Share { len: holdings.len(pattern), ..Share::default() };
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
                let each = nest.len().div_ceil(starts.len() * rows as usize);
                starts.for_each(|p| {
                    share.pieces.push((p.from as usize..(p.from + rows) as usize, each))
                });
            }
            share.pieces.sort_unstable_by_key(|piece| piece.0.start);
            for (rows, _) in &share.pieces {
                let before = share.row_count();
                match share.runs.last_mut() {
                    Some((last, _)) if rows.start <= last.end => last.end = last.end.max(rows.end),
                    _ => share.runs.push((rows.clone(), before)),
                }
            }
            shares.push(share);
        }
        let partials = shares.iter().map(Share::row_count).sum();
        Ok(Self { mapping: mapping.clone(), shares, partials })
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
