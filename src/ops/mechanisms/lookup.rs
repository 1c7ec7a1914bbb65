//! The plan that gathers and scatters share: a grid over a table's groups, rows and columns, and over
//! the indices. It is fixed before any index is known, so their values never change the cost.

use std::ops::Range;
use std::sync::Arc;

use super::expr::SELECT_ISSUES;
use super::map;
use super::partition::{Partition, boxes};
use super::planner::{Dimension, Planner, Split, best_splits};
use super::reduce::combine_estimate;
use super::rows::per_word;
use crate::error::{Result, invalid};
use crate::program::{Operand, ProgramBuilder, Site, guess_cycles};
use crate::tensor::Grain;
use crate::tensor::shape::{MAX_ELEMENTS, even_cuts, fewest_parts};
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
/// PopLibs' regression for rearranging pieces of one word (`ConvModel.cpp`).
const UNPACK_CYCLES_PER_BYTE: f64 = 3.125;
/// However large its table, a chunk may take one part in this many of the memory share (assumed).
const LEAST_CHUNK_SHARE: usize = 4;
/// Created indices are spread in runs of this many, which arrive without unpacking (assumed).
const INDEX_RUN: usize = 8;
/// A table whose reads are shared out costs this many receipts of it, which also stands for the memory
/// that its copies take (assumed).
const SHARED_TABLE_RECEIPTS: f64 = 2.0;
/// The numbers of copies of a resident table that are worth trying (assumed).
const TABLE_COPIES: [usize; 3] = [2, 4, 8];
/// A worker's issues before its loop, in PopLibs' `MultiSlice`.
const SETUP_ISSUES: f64 = 30.0;
/// Issues to pass over an index of another worker's rows, in `MultiUpdate`.
const MISS_ISSUES: f64 = 8.0;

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
pub(crate) struct TiledLookup {
    pub(super) lookup: Lookup,
    split: Vec<usize>,
    /// Cut points of the indices, which are taken one chunk after another.
    chunks: Vec<usize>,
    tiles: TileRange,
}

/// What splits are ranked by, in the order of the fields.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    /// The bytes over the memory share, or the most possible if a tensor would be too large.
    excess: usize,
    cycles: u64,
}

/// What a split costs, and the number of chunks which that assumes.
struct Guess {
    cost: Cost,
    chunks: usize,
}

impl Planner for Lookup {
    fn is_empty(&self) -> bool {
        self.is_empty()
    }

    fn dimensions(&self) -> Vec<Dimension> {
        Dimension::all(["groups", "rows", "indices", "columns"].map(str::to_owned), &self.units())
    }

    fn splits(&self, site: Site<'_>, most: usize) -> Result<Arc<Vec<Split>>> {
        site.anywhere().plan((self, most), || {
            let guess = |parts: &[usize]| self.guess(site, parts).cost;
            let best = best_splits(&self.units(), site.tiles().len(), most, guess);
            Ok(best.into_iter().map(|parts| self.split(site, parts)).collect())
        })
    }

    /// Each copy of the table answers a part of the indices.
    fn resident_splits(&self, site: Site<'_>, input: usize) -> Result<Vec<Split>> {
        let tiles = site.tiles().len();
        let is_table = self.access == Access::Read && input == 0;
        if !is_table {
            return Ok(Vec::new());
        }
        let with_copies = |copies: usize| {
            let all = |parts: &[usize]| vec![parts[0], parts[1], copies, parts[2]];
            // The copies come out of spare memory, and not out of the share.
            let cost = |parts: &[usize]| {
                let Cost { excess, cycles } = self.guess(site, &all(parts)).cost;
                (excess == usize::MAX, cycles)
            };
            let lens = [self.groups, self.rows, self.words()];
            self.split(site, all(&best_splits(&lens, tiles / copies, 1, cost)[0]))
        };
        let copies = TABLE_COPIES.into_iter().filter(|&copies| copies <= self.indices.min(tiles));
        Ok(copies.map(with_copies).collect())
    }

    fn check(&self, split: &Split) -> Result<()> {
        split.check_plain(MAX_CHUNKS.min(self.indices / split.parts[INDEX]))
    }
}

impl Lookup {
    pub(crate) fn is_empty(&self) -> bool {
        [self.groups, self.rows, self.indices, self.width].contains(&0)
    }

    /// The most parts of each dimension.
    fn units(&self) -> [usize; 4] {
        let is_ordered = matches!(self.access, Access::Write | Access::Update);
        [self.groups, self.rows, if is_ordered { 1 } else { self.indices }, self.words()]
    }

    fn split(&self, site: Site<'_>, parts: Vec<usize>) -> Split {
        Split { passes: self.guess(site, &parts).chunks, parts, ..Split::default() }
    }

    /// Cuts the lookup by `split`, or else by the best split.
    pub(crate) fn divided(self, site: Site<'_>, split: Option<&Split>) -> Result<TiledLookup> {
        let best = self.splits(site, 1)?;
        let Split { parts, passes, .. } = split.unwrap_or(&best[0]);
        Ok(self.cut(site, parts, *passes))
    }

    fn cut(self, site: Site<'_>, parts: &[usize], passes: usize) -> TiledLookup {
        let mut split = parts.to_vec();
        split[COLUMN] = split[COLUMN].min(self.words());
        TiledLookup {
            lookup: self,
            split,
            chunks: even_cuts(self.indices, passes),
            tiles: site.tiles(),
        }
    }

    /// Cuts an addition to a table that a lookup's plan has laid out. That plan serves again, unless it is
    /// faster to share out the indices. The columns are then cut first, which keeps the dense partials
    /// fewest (fitted).
    pub(super) fn divided_in_place(self, site: Site<'_>) -> Result<TiledLookup> {
        let read = Self { access: Access::Read, ..self }.splits(site, 1)?;
        let parts = site.anywhere().plan(("in place", self), || {
            let tiles = site.tiles().len();
            let words = self.words();
            let columns = fewest_parts(words, tiles);
            let guess = |parts: &[usize]| self.guess(site, &[parts, &[columns]].concat()).cost;
            let mut lean =
                best_splits(&[self.groups, self.rows, self.indices], tiles / columns, 1, guess)
                    .remove(0);
            lean.push(columns);
            let own = &read[0].parts;
            let is_faster =
                lean[INDEX] > 1 && self.guess(site, &lean).cost < self.guess(site, own).cost;
            Ok(if own[INDEX] > 1 || is_faster { lean } else { own.clone() })
        })?;
        Ok(self.cut(site, &parts, self.guess(site, &parts).chunks))
    }

    /// The words in a row. Columns are cut between words, since less has to be packed and unpacked.
    fn words(&self) -> usize {
        self.width.div_ceil(per_word(self.dtype))
    }

    fn guess(&self, site: Site<'_>, split: &[usize]) -> Guess {
        let target = site.target();
        let lens = [self.groups, self.rows, self.indices, self.words()];
        let [groups, rows, indices, words] =
            std::array::from_fn(|dim| lens[dim].div_ceil(split[dim]));
        let width = self.width.min(words * per_word(self.dtype));
        let bytes = self.dtype.tile_bytes();
        let used = split.iter().product::<usize>();
        let table = groups * rows * width * bytes;
        let values = groups * indices * width * bytes;
        let is_read = self.access == Access::Read;
        let numbers = groups * indices * INDEX_BYTES;
        let choices = if is_read && split[ROW] > 1 { split[ROW] } else { 0 };
        // Tiles that share out updates each fill a wide table, and then receive a part of all of them.
        let has_partials = !is_read && split[INDEX] > 1;
        let cells = groups * rows * width;
        let wide = self.dtype.widened();
        // A result stays, so chunks do not shrink it.
        let (kept, streamed) = if has_partials {
            (2 * cells * wide.tile_bytes(), numbers + values)
        } else if !is_read {
            (table, numbers + values)
        } else if let Some(chosen) = values.checked_div(choices) {
            (table + chosen, numbers + 2 * values)
        } else {
            (table + values, numbers)
        };
        // Each chunk has its own exchange code, so past some number more of them take more memory.
        let message = (target.send_code_bytes + target.receive_code_bytes) as usize;
        let code = (2 + choices) * message + 2 * target.exchange_code_bytes as usize;
        let share = site.scope.planning_bytes;
        let most_chunks = MAX_CHUNKS
            .min(self.indices / split[INDEX])
            .min((streamed / code.max(1)).isqrt())
            .max(1);
        let chunks = streamed
            .div_ceil(share.saturating_sub(kept).max(share / LEAST_CHUNK_SHARE).max(1))
            .clamp(1, most_chunks);
        let receive =
            |bytes: usize| guess_cycles(target, bytes as f64, (bytes * used) as f64, used);
        let count = indices.div_ceil(chunks);
        let mut each_chunk = receive((numbers + values) / chunks)
            + self.estimate(target, [groups, rows, count, width]).cycles() as f64;
        // The result's reader can transpose single columns, but must unpack short rows of part vectors.
        let is_short = width > 1 && width * bytes < target.fragment_bytes as usize;
        if is_read
            && split[COLUMN] > 1
            && is_short
            && !width.is_multiple_of(Grain::of(self.dtype).size)
        {
            each_chunk += (values / chunks) as f64 * UNPACK_CYCLES_PER_BYTE;
        }
        if choices > 0 {
            let answers = (groups * count).div_ceil(choices) * width;
            each_chunk += receive((choices * answers * bytes).saturating_sub(values / chunks) + 1)
                + map::estimate(target, answers, SELECT_ISSUES).cycles() as f64;
        }
        let table_cycles = if has_partials {
            let zeroing = map::estimate(target, cells, map::MOVE_ISSUES);
            let summing =
                combine_estimate::<0>(target, cells.div_ceil(split[INDEX]), split[INDEX], wide);
            receive(cells * wide.tile_bytes()) + (zeroing.cycles() + summing.cycles()) as f64
        } else if split[INDEX] > 1 {
            SHARED_TABLE_RECEIPTS * receive(table)
        } else {
            (table as u64 / target.copy_bytes) as f64
        };
        let copies = if choices > 0 {
            choices * self.indices.div_ceil(chunks)
        } else {
            split[INDEX] * self.rows
        };
        let is_too_large = (self.groups * self.width).saturating_mul(copies) > MAX_ELEMENTS;
        let excess = if is_too_large {
            usize::MAX
        } else {
            (kept + streamed / chunks + chunks * code).saturating_sub(share)
        };
        let cycles = (chunks as f64 * each_chunk + table_cycles) as u64;
        Guess { cost: Cost { excess, cycles }, chunks }
    }

    /// PopLibs' `MultiSlice` and `MultiUpdate` on a block of these sizes, in the worst case: all the
    /// indices name rows of one worker, as most of a text's do (fitted). Those of a plain write
    /// differ from each other, and so fall evenly.
    pub(super) fn estimate(
        &self,
        target: &Target,
        [groups, rows, indices, width]: [usize; 4],
    ) -> Estimate {
        let workers = target.workers as usize;
        let all = groups * indices;
        // Workers share out reads, or groups, or else rows; then each must look at every index.
        let (seen, ranges) = match self.access {
            Access::Read => (target.per_worker(all), 1),
            _ if groups >= workers => (target.per_worker(groups) * indices, 1),
            _ => (all, workers.min(groups * rows)),
        };
        let hit = match (self.access, self.dtype) {
            (Access::Read | Access::Write, _) => 19.0 + 2.0 * width.div_ceil(2) as f64,
            // A row of an odd width is not whole words, and is taken an element at a time.
            (_, DType::F16 | DType::BF16) if width % 2 == 1 => 12.0 + 20.0 * width as f64,
            (_, DType::F16 | DType::BF16) => 9.0 + 1.5 * width as f64,
            _ => 8.0 + 3.0 * width as f64,
        };
        let hits = if self.access == Access::Write {
            (seen * rows).div_ceil(self.rows * ranges)
        } else {
            seen
        };
        Estimate::launch(target, all.max(ranges))
            .worker("set-up", 1, SETUP_ISSUES)
            .worker("indices that hit on the busiest worker", hits, hit)
            .worker("indices that miss", seen - hits, MISS_ISSUES)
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

impl TiledLookup {
    pub(super) fn chunks(&self) -> impl Iterator<Item = Range<usize>> + '_ {
        self.chunks.windows(2).map(|cut| cut[0]..cut[1])
    }

    /// The work for a chunk of this many indices.
    pub(super) fn partition(&self, indices: usize) -> Partition {
        let Lookup { groups, rows, width, dtype, .. } = self.lookup;
        let lens = [groups, rows, indices, self.lookup.words()];
        let mut partition = Partition::even(&lens, &self.split, self.tiles);
        for cut in &mut partition.cuts[COLUMN] {
            *cut = width.min(*cut * per_word(dtype));
        }
        partition
    }

    /// Whether tiles share out the indices, and so each need a table of their own.
    pub(super) fn shares_indices(&self) -> bool {
        self.split[INDEX] > 1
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
        let Lookup { groups, rows, indices, width, .. } = self.lookup;
        let split = &self.split;
        builder.describe(format!(
            "{groups} groups / {}, {rows} rows / {}, {indices} indices / {} and {width} columns / {}, on {} tiles, in {} serial chunks",
            split[GROUP], split[ROW], split[INDEX], split[COLUMN], split.iter().product::<usize>(), self.chunks.len() - 1
        ));
    }
}

/// The run for spreading a block among the tiles that share it: whole rows, which travel as they lie,
/// or whole words if a row is one element.
pub(super) fn whole_rows(lookup: &Lookup) -> usize {
    if lookup.width > 1 { usize::MAX } else { per_word(lookup.dtype) }
}

/// For each tile of a partition, the part of `tensor` whose axes follow `dims`.
pub(super) fn operand(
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

/// Visits each index that names one of a block's rows, with the offsets of that index's values and of
/// that row within the block.
#[inline]
pub(super) fn for_each_hit(
    lookup: &Lookup,
    block: &[Range<usize>],
    indices: &[i64],
    mut visit: impl FnMut(usize, usize),
) -> Result<()> {
    let rows = &block[ROW];
    let count = block[INDEX].len();
    let width = block[COLUMN].len();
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
