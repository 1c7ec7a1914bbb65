//! A lookup, and the dimensions of its work.

use std::ops::Range;

use crate::error::{Result, invalid};
use crate::ops::mechanisms::expr::Binary;
use crate::ops::mechanisms::rows::per_word;
use crate::tensor::{DType, Grain};

// The dimensions of the work.
pub(crate) const GROUP: usize = 0;
pub(crate) const ROW: usize = 1;
pub(crate) const INDEX: usize = 2;
pub(crate) const COLUMN: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    Read,
    Write,
    /// Combines with what is there, in the order of the indices.
    Update,
    /// Combines with what is there in any order, so tiles may share out the indices.
    Accumulate,
}

impl Access {
    /// That of a scatter which combines its updates so.
    pub(crate) fn of_scatter(combine: Option<Binary>, dtype: DType) -> Self {
        match combine {
            Some(Binary::Add) if dtype != DType::Bool => Self::Accumulate,
            Some(_) => Self::Update,
            None => Self::Write,
        }
    }
}

/// A table `[groups, rows, width]` and indices `[groups, indices]`, each into its own group's rows.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Lookup {
    pub(crate) groups: usize,
    pub(crate) rows: usize,
    pub(crate) indices: usize,
    pub(crate) width: usize,
    pub(crate) dtype: DType,
    pub(crate) access: Access,
    /// Whether the rows that are read are then updated in place, as in PopLibs' embedding layer. One
    /// plan then serves both.
    pub(crate) is_embedding: bool,
    /// Whether a product reads the table too. As with PopART's tied lookup, the product then lays it out,
    /// and the lookup works where it lies.
    pub(crate) is_tied: bool,
}

/// The sizes of one tile's block.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub(crate) groups: usize,
    pub(crate) rows: usize,
    pub(crate) indices: usize,
    pub(crate) width: usize,
}

impl Sizes {
    pub(crate) fn of(block: &[Range<usize>]) -> Self {
        Self {
            groups: block[GROUP].len(),
            rows: block[ROW].len(),
            indices: block[INDEX].len(),
            width: block[COLUMN].len(),
        }
    }

    /// The elements of the table.
    pub(super) fn cells(&self) -> usize {
        self.groups * self.rows * self.width
    }

    /// The elements that are read or written, if every index names one of the block's rows.
    pub(super) fn values(&self) -> usize {
        self.groups * self.indices * self.width
    }
}

impl Lookup {
    /// A lookup of so many `indices` for each group of a `table` of this shape.
    pub(crate) fn new(table: &[usize], indices: usize, dtype: DType, access: Access) -> Self {
        let [groups, rows, width] = std::array::from_fn(|axis| table[axis]);
        Self { groups, rows, indices, width, dtype, access, is_embedding: false, is_tied: false }
    }

    /// The same, with no updates shared out among the tiles.
    pub(crate) fn in_order(self) -> Self {
        let access = if self.access == Access::Accumulate { Access::Update } else { self.access };
        Self { access, ..self }
    }

    pub(crate) fn is_empty(&self) -> bool {
        [self.groups, self.rows, self.indices, self.width].contains(&0)
    }

    /// The most parts of each dimension.
    pub(super) fn units(&self) -> [usize; 4] {
        let is_ordered = matches!(self.access, Access::Write | Access::Update);
        let words = self.width.div_ceil(per_word(self.dtype));
        [self.groups, self.rows, if is_ordered { 1 } else { self.indices }, words]
    }

    /// The vectors in a row.
    pub(super) fn vectors(&self) -> usize {
        self.width.div_ceil(Grain::of(self.dtype).size)
    }

    /// The unit in which a row is cut into so many parts: a vector, or a word if vectors are too few.
    pub(super) fn column_grain(&self, parts: usize) -> usize {
        if parts <= self.vectors() { Grain::of(self.dtype).size } else { per_word(self.dtype) }
    }

    /// The largest block of a split.
    pub(super) fn sizes(&self, parts: &[usize]) -> Sizes {
        let grain = self.column_grain(parts[COLUMN]);
        Sizes {
            groups: self.groups.div_ceil(parts[GROUP]),
            rows: self.rows.div_ceil(parts[ROW]),
            indices: self.indices.div_ceil(parts[INDEX]),
            width: self.width.min(self.width.div_ceil(grain * parts[COLUMN]) * grain),
        }
    }

    /// The row that an index names. A negative one counts from the end.
    #[inline]
    pub(crate) fn row(&self, index: i64) -> Result<usize> {
        let row = if index < 0 { index.saturating_add(self.rows as i64) } else { index };
        match usize::try_from(row) {
            Ok(row) if row < self.rows => Ok(row),
            _ => Err(invalid!("the index {index} is out of range for an axis of {}", self.rows)),
        }
    }

    /// Visits each index that names one of a block's rows, with the offsets of that index's values and of
    /// that row within the block.
    #[inline]
    pub(crate) fn for_each_hit(
        &self,
        block: &[Range<usize>],
        indices: &[i64],
        mut visit: impl FnMut(usize, usize),
    ) -> Result<()> {
        let rows = &block[ROW];
        let count = block[INDEX].len();
        let width = block[COLUMN].len();
        for (group, indices) in indices.chunks(count.max(1)).enumerate() {
            for (at, &index) in indices.iter().enumerate() {
                let row = self.row(index)?.wrapping_sub(rows.start);
                if row < rows.len() {
                    visit((group * count + at) * width, (group * rows.len() + row) * width);
                }
            }
        }
        Ok(())
    }
}
