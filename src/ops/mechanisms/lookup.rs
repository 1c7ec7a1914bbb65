//! The plan that gathers and scatters share: a grid over a table's groups, rows and columns, and over
//! the indices. It is fixed before any index is known, so their values never change the cost.

use std::ops::Range;
use std::sync::Arc;

use super::partition::{Partition, Split, best_splits, boxes};
use crate::error::{Result, invalid};
use crate::program::{Operand, ProgramBuilder, Site, guess_cycles};
use crate::tensor::shape::{MAX_ELEMENTS, even_cuts, pick};
use crate::tensor::{DType, Mapping, Tensor, TileRange};
use crate::tiles::{Estimate, Target};

// The dimensions of the work.
pub(super) const GROUP: usize = 0;
pub(super) const ROW: usize = 1;
pub(super) const INDEX: usize = 2;
pub(super) const COLUMN: usize = 3;

const INDEX_BYTES: usize = 4;
/// The most serial chunks of indices. A job that needs more is reported as out of memory.
const MAX_CHUNKS: usize = 256;
/// However large its table, a chunk may take one part in this many of the memory share (assumed).
const LEAST_CHUNK_SHARE: usize = 4;
/// Created indices are spread in runs of this many, which arrive without unpacking (assumed).
const INDEX_RUN: usize = 8;
/// A table whose indices are shared out costs this many receipts of it: one to get it, and one to sum
/// it afterwards (assumed).
const SHARED_TABLE_RECEIPTS: f64 = 2.0;
/// A worker's issues before its loop, in PopLibs' `MultiSlice`.
const SETUP_ISSUES: f64 = 30.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    Read,
    Write,
    /// Combines with what is there, in the order of the indices.
    Update,
    /// Combines with zeros in any order, so tiles may share out the indices and reduce their tables.
    Accumulate,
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
}

/// A lookup under one split.
pub(crate) struct Division {
    lookup: Lookup,
    split: Vec<usize>,
    /// Cut points of the indices, which are taken one chunk after another.
    chunks: Vec<usize>,
    tiles: TileRange,
}

impl Lookup {
    pub(crate) fn is_empty(&self) -> bool {
        [self.groups, self.rows, self.indices, self.width].contains(&0)
    }

    /// The `most` best, of which there are none if it is empty.
    pub(crate) fn splits(self, site: Site<'_>, most: usize) -> Result<Arc<Vec<Split>>> {
        site.anywhere().plan((self, most), || {
            if self.is_empty() {
                return Ok(Vec::new());
            }
            let shareable = if matches!(self.access, Access::Write | Access::Update) {
                1
            } else {
                self.indices
            };
            let lens = [self.groups, self.rows, shareable, self.width];
            let best =
                best_splits(&lens, site.tiles().len(), most, |parts| self.guess(site, parts).0);
            let split = |parts: Vec<usize>| Split {
                passes: self.guess(site, &parts).1,
                parts,
                ..Split::default()
            };
            Ok(best.into_iter().map(split).collect())
        })
    }

    /// Under `split`, or else under the best.
    pub(crate) fn divided(self, site: Site<'_>, split: Option<&Split>) -> Result<Division> {
        let best = self.splits(site, 1)?;
        let Split { parts, passes, .. } = split.unwrap_or(&best[0]);
        let chunks = even_cuts(self.indices, *passes);
        Ok(Division { lookup: self, split: parts.clone(), chunks, tiles: site.tiles() })
    }

    /// Bytes over the memory share and cycles, and the chunks that they assume.
    fn guess(&self, site: Site<'_>, split: &[usize]) -> ((usize, u64), usize) {
        let target = site.target();
        let lens = [self.groups, self.rows, self.indices, self.width];
        let [groups, rows, indices, width] =
            std::array::from_fn(|dim| lens[dim].div_ceil(split[dim]));
        let (bytes, used) = (self.dtype.tile_bytes(), split.iter().product::<usize>());
        let (table, values) = (groups * rows * width * bytes, groups * indices * width * bytes);
        let picks = self.access == Access::Read && split[ROW] > 1;
        let streamed = groups * indices * INDEX_BYTES + values * (1 + usize::from(picks));
        let share = site.scope.planning_bytes;
        let most_chunks = MAX_CHUNKS.min(self.indices / split[INDEX]).max(1);
        let chunks = streamed
            .div_ceil(share.saturating_sub(table).max(share / LEAST_CHUNK_SHARE).max(1))
            .clamp(1, most_chunks);
        let receive =
            |bytes: usize| guess_cycles(target, bytes as f64, (bytes * used) as f64, used);
        let kernel =
            self.estimate(target, [groups, rows, indices.div_ceil(chunks), width]).cycles() as f64;
        let each_chunk = receive(streamed / chunks)
            + kernel
            + if picks { receive(1) + kernel / split[ROW] as f64 } else { 0.0 };
        let table_cycles = if split[INDEX] > 1 {
            SHARED_TABLE_RECEIPTS * receive(table)
        } else {
            (table as u64 / target.copy_bytes) as f64
        };
        let copies = if picks {
            split[ROW] * self.indices.div_ceil(chunks)
        } else {
            split[INDEX] * self.rows
        };
        let is_too_large = (self.groups * self.width).saturating_mul(copies) > MAX_ELEMENTS;
        let excess = if is_too_large {
            usize::MAX
        } else {
            (table + streamed / chunks).saturating_sub(share)
        };
        ((excess, (chunks as f64 * each_chunk + table_cycles) as u64), chunks)
    }

    /// PopLibs' `MultiSlice` and `MultiUpdate` on a block of these sizes, with indices taken to fall
    /// evenly on the rows.
    pub(super) fn estimate(
        &self,
        target: &Target,
        [groups, rows, indices, width]: [usize; 4],
    ) -> Estimate {
        let (workers, all) = (target.workers as usize, groups * indices);
        // Workers share out reads, or groups, or else rows; then each must look at every index.
        let (seen, ranges) = match self.access {
            Access::Read => (target.per_worker(all), 1),
            _ if groups >= workers => (target.per_worker(groups) * indices, 1),
            _ => (all, workers.min(groups * rows)),
        };
        let hits = (seen * rows).div_ceil(self.rows * ranges);
        let (hit, miss) = match (self.access, self.dtype) {
            (Access::Read | Access::Write, _) => (19.0 + 2.0 * width.div_ceil(2) as f64, 8.0),
            // A row of an odd width is not whole words, and is taken an element at a time.
            (_, DType::F16 | DType::BF16) if width % 2 == 1 => (12.0 + 20.0 * width as f64, 5.0),
            (_, DType::F16 | DType::BF16) => (9.0 + 1.5 * width as f64, 5.0),
            _ => (8.0 + 3.0 * width as f64, 5.0),
        };
        Estimate::launch(target, all.max(ranges))
            .worker("set-up", 1, SETUP_ISSUES)
            .worker("indices that hit on the busiest worker", hits, hit)
            .worker("indices that miss", seen - hits, miss)
    }

    /// The row that an index names. A negative one counts from the end.
    #[inline]
    pub(super) fn row(&self, index: i64) -> Result<usize> {
        let row = if index < 0 { index.wrapping_add(self.rows as i64) } else { index } as usize;
        if row < self.rows {
            Ok(row)
        } else {
            Err(invalid!("the index {index} is out of range for an axis of {}", self.rows))
        }
    }
}

impl Division {
    pub(super) fn chunks(&self) -> impl Iterator<Item = Range<usize>> + '_ {
        self.chunks.windows(2).map(|cut| cut[0]..cut[1])
    }

    /// The work for a chunk of this many indices.
    pub(super) fn partition(&self, indices: usize) -> Partition {
        let Lookup { groups, rows, width, .. } = self.lookup;
        Partition::even(&[groups, rows, indices, width], &self.split, self.tiles)
    }

    pub(crate) fn table_mapping(&self) -> Mapping {
        self.partition(self.lookup.indices).spread(&[GROUP, ROW, COLUMN], usize::MAX)
    }

    pub(crate) fn index_mapping(&self) -> Mapping {
        self.partition(self.lookup.indices).spread(&[GROUP, INDEX], INDEX_RUN)
    }

    pub(crate) fn update_mapping(&self) -> Mapping {
        self.partition(self.lookup.indices).spread(&[GROUP, INDEX, COLUMN], usize::MAX)
    }

    pub(super) fn describe(&self, builder: &mut ProgramBuilder) {
        let (Lookup { groups, rows, indices, width, .. }, split) = (self.lookup, &self.split);
        builder.describe(format!(
            "{groups} groups / {}, {rows} rows / {}, {indices} indices / {} and {width} columns / {}, on {} tiles, in {} serial chunks",
            split[GROUP], split[ROW], split[INDEX], split[COLUMN], split.iter().product::<usize>(), self.chunks.len() - 1
        ));
    }
}

/// For each tile of a partition, the part of `tensor` whose axes follow `dims`.
pub(super) fn operand(tensor: &Tensor, partition: &Partition, dims: &[usize]) -> Operand {
    let wanted = partition
        .tiles()
        .into_iter()
        .zip(partition.blocks().into_iter().map(|block| pick(&block, dims)));
    Operand::regions(tensor, Arc::new(boxes(tensor.shape(), wanted).disjoint()))
}

/// Visits each index that names one of a block's rows, with the offsets of that index's values and of
/// that row within the block.
#[inline]
pub(super) fn for_each_hit(
    lookup: &Lookup,
    block: &[Range<usize>],
    indices: &[i64],
    mut visit: impl FnMut(usize, usize),
) -> Result<()> {
    let (rows, count, width) = (&block[ROW], block[INDEX].len(), block[COLUMN].len());
    for (group, indices) in indices.chunks(count.max(1)).enumerate() {
        for (at, &index) in indices.iter().enumerate() {
            let row = lookup.row(index)?.wrapping_sub(rows.start);
            if row < rows.len() {
                visit((group * count + at) * width, (group * rows.len() + row) * width);
            }
        }
    }
    Ok(())
}

pub(super) fn sizes(block: &[Range<usize>]) -> [usize; 4] {
    std::array::from_fn(|dim| block[dim].len())
}
