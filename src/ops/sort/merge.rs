//! `merge`: our own sort, which works from the input's layout.

use std::sync::Arc;

use super::{Job, Sorted, merge_network, selection};
use crate::error::Result;
use crate::ops::mechanisms::placement::{Blocks, Owners};
use crate::ops::mechanisms::rows::Rows;
use crate::program::{Operand, ProgramBuilder, guess_cycles};
use crate::tensor::number::with_number;
use crate::tensor::{DType, Mapping};
use crate::tiles::{Estimate, Kernel, Target, TileMemory};

const INDEX_BYTES: usize = 4;
pub(super) const SORT_WHOLE: &str = "sort each row on one tile";

/// Where a row is sorted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Strategy {
    /// On one tile.
    Whole,
    /// In this many blocks, each on a tile, which then merge pairwise.
    Network(usize),
    /// Each tile picks its best `k`, and those meet in stages. The row is first cut into this many
    /// blocks, or left as it lies.
    Select(Option<usize>),
}

pub(super) fn sort(builder: &mut ProgramBuilder, rows: &Rows, job: &Job) -> Result<Sorted> {
    let (spread, tiles) = (rows.spread(builder)?, builder.tiles());
    let owners = Owners::planned(builder, rows)?;
    let mut strategies = vec![Strategy::Whole];
    if spread.partials() > rows.count && spread.partials() * job.k <= rows.view.len() {
        strategies.push(Strategy::Select(None));
    }
    let share = spread.shares.iter().map(|share| share.len).max().unwrap_or(0);
    let guess = Guess { target: builder.target(), rows, job, share, partials: spread.partials() };
    // A row that lies on one tile is sorted there, unless that tile has no room to sort it.
    if !owners.any_was_whole || guess.of(Strategy::Whole).0 > 0 {
        let holds_k = |count: usize| rows.len / count >= job.k;
        let in_blocks = |count| {
            if holds_k(count) { Strategy::Select(Some(count)) } else { Strategy::Network(count) }
        };
        strategies.extend(Blocks::counts(rows, tiles).map(in_blocks));
    }
    match strategies
        .into_iter()
        .min_by_key(|&strategy| guess.of(strategy))
        .unwrap_or(Strategy::Whole)
    {
        Strategy::Whole => {
            let mapping = owners.mapping(rows.len);
            let used = mapping.footprint().tiles().len();
            builder.describe(format!(
                "{} rows of {}, each sorted whole, on {used} tiles",
                rows.count, rows.len
            ));
            let key_type = job.wants_keys.then_some(rows.view.dtype());
            let sorted = Sorted::allocate(builder, key_type, job, &owners.mapping(job.k));
            let each = |(_, len): (_, usize)| Runs {
                count: len / rows.len,
                len: rows.len,
                k: job.k,
                first_index: 0,
            };
            let runs = mapping.footprint().shares().map(each).collect();
            sort_on_tiles(builder, SORT_WHOLE, rows, &mapping, runs, job, &sorted);
            Ok(sorted)
        }
        Strategy::Network(count) => {
            merge_network::sort(builder, rows, Blocks::of(rows, count, tiles), job)
        }
        Strategy::Select(None) => selection::select(builder, rows, job),
        Strategy::Select(Some(count)) => {
            let blocks = Blocks::of(rows, count, tiles);
            let moved =
                builder.arranged("cut each row into blocks", &rows.view, &blocks.mapping)?;
            selection::select(builder, &Rows::new(&moved, &[1])?, job)
        }
    }
}

/// Closed-form costs, by which the strategy is chosen.
struct Guess<'a> {
    target: &'a Target,
    rows: &'a Rows,
    job: &'a Job,
    /// The most elements on a tile as the input lies, and the number of (row, tile) pairs.
    share: usize,
    partials: usize,
}

impl Guess<'_> {
    /// Strategies that fit come first, then the faster.
    fn of(&self, strategy: Strategy) -> (usize, u64) {
        let (target, rows, k, dtype) = (self.target, self.rows, self.job.k, self.rows.view.dtype());
        let (tiles, entry_bytes) = (target.total_tiles(), dtype.tile_bytes() + INDEX_BYTES);
        let receive = |bytes: usize, used: usize| {
            guess_cycles(target, bytes as f64, (bytes * used) as f64, used)
        };
        let sort = |count: usize, len: usize| {
            estimate(target, dtype, count, len, k.min(len)).cycles() as f64
        };
        let combine = |per_row: usize| {
            let fan_in = selection::fan_in(k).min(per_row).max(2);
            let (stages, records) = (
                per_row.next_power_of_two().ilog2().div_ceil(fan_in.ilog2()),
                rows.count.div_ceil(tiles),
            );
            let merge =
                selection::merge_estimate(target, dtype, records * fan_in * k).cycles() as f64;
            f64::from(stages)
                * (receive(records * fan_in * k * entry_bytes, tiles.min(rows.count * per_row))
                    + merge)
        };
        let (held, cycles) = match strategy {
            Strategy::Whole => {
                let count = rows.count.div_ceil(tiles);
                (
                    count * rows.len,
                    receive(count * rows.len * dtype.tile_bytes(), tiles.min(rows.count))
                        + sort(count, rows.len),
                )
            }
            Strategy::Select(None) => {
                (0, sort(1, self.share) + combine(self.partials.div_ceil(rows.count)))
            }
            Strategy::Select(Some(count)) | Strategy::Network(count) => {
                let (size, used) = (rows.len.div_ceil(count), rows.count * count);
                let step = receive(size * entry_bytes, used)
                    + selection::merge_estimate(target, dtype, size).cycles() as f64;
                let merging = if strategy == Strategy::Network(count) {
                    merge_network::steps(count).count() as f64 * step
                } else {
                    combine(count)
                };
                (size, receive(size * dtype.tile_bytes(), used) + sort(1, size) + merging)
            }
        };
        // The input, the result and the sort's second buffer.
        let bytes = self.share * dtype.tile_bytes() + held * (dtype.tile_bytes() + 2 * entry_bytes);
        (
            bytes.saturating_sub(target.tile_bytes.saturating_sub(target.reserved_bytes) as usize),
            cycles as u64,
        )
    }
}

/// Issues to move one key and its index through one pass of a merge. It is the work of PopLibs'
/// compare-and-swap of a pair with a payload: load, compare, and store in one order or the other.
pub(super) fn pass_issues(dtype: DType) -> f64 {
    if dtype.is_float() { 11.0 } else { 17.0 }
}

/// Issues to start a pass, as in that same vertex.
pub(super) const PASS_START_ISSUES: f64 = 27.0;

/// A merge sort of `count` runs of `len` keys that drops all but the first `k` as it goes. The
/// workers share every pass evenly.
pub(super) fn estimate(
    target: &Target,
    dtype: DType,
    count: usize,
    len: usize,
    k: usize,
) -> Estimate {
    let log = |n: usize| n.next_power_of_two().ilog2() as usize;
    // Once runs are `k` long each pass halves the keys, so all further passes come to one.
    let passes = log(len).min(log(k) + 1).max(1);
    let at_once = count.min(target.workers as usize);
    Estimate::launch(target, count * len)
        .worker("passes started", log(len).max(1), PASS_START_ISSUES)
        .worker(
            "keys merged by the busiest worker",
            passes * target.per_worker(count * len),
            pass_issues(dtype),
        )
        .scratch(at_once * len.min(2 * k) * (dtype.tile_bytes() + INDEX_BYTES))
}

/// What one tile sorts: `count` runs of `len` keys, of which it keeps `k` each.
pub(super) struct Runs {
    pub(super) count: usize,
    pub(super) len: usize,
    pub(super) k: usize,
    pub(super) first_index: usize,
}

/// Brings the rows to `mapping` and sorts there. Indices are made on the tile, and never sent to it.
pub(super) fn sort_on_tiles(
    builder: &mut ProgramBuilder,
    cause: &str,
    rows: &Rows,
    mapping: &Mapping,
    runs: Vec<Runs>,
    job: &Job,
    sorted: &Sorted,
) {
    let (dtype, direction) = (rows.view.dtype(), job.direction);
    let kernel = Kernel::new(
        Arc::new(runs),
        move |runs, site, target| {
            estimate(target, dtype, runs[site].count, runs[site].len, runs[site].k)
        },
        move |runs, site, memory: &mut TileMemory<'_>| {
            let Runs { len, k, first_index, .. } = runs[site];
            with_number!(dtype, N => {
                let (mut indices, mut keys) = (Vec::new(), Vec::new());
                for run in memory.load::<N>(0).chunks(len) {
                    direction.first_positions(run, k, &mut indices);
                    keys.extend(indices[keys.len()..].iter().map(|&at| run[at as usize]));
                }
                indices.iter_mut().for_each(|index| *index += first_index as i64);
                memory.store(0, &indices);
                if memory.outputs.len() > 1 {
                    memory.store(1, &keys);
                }
            });
            Ok(())
        },
    );
    builder.compute(
        cause,
        mapping.footprint().tiles(),
        vec![Operand::like(&rows.view, mapping)],
        &sorted.tensors(),
        kernel,
    );
}
