//! `merge`: our own sort, which works from the input's layout.

use super::job::{Job, Sorted};
use super::on_tile::{INDEX_BYTES, Runs, estimate, merge_estimate, sort_on_tiles};
use super::{merge_network, selection};
use crate::error::Result;
use crate::ops::mechanisms::placement::{Blocks, Owners};
use crate::ops::mechanisms::rows::Rows;
use crate::program::{ProgramBuilder, guess_cycles};
use crate::tensor::shape::wide_product;
use crate::tiles::{Cause, Target};

/// Where a row is sorted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Strategy {
    /// The whole row is sorted on one tile.
    Whole,
    /// The row is sorted in this many blocks, each on a tile, which then merge pairwise.
    Network(usize),
    /// Each tile picks its best `k`, and those meet in stages. The row is first cut into this many
    /// blocks, or left as it lies.
    Select(Option<usize>),
}

pub(super) fn sort(builder: &mut ProgramBuilder, rows: &Rows, job: &Job) -> Result<Sorted> {
    let holdings = rows.holdings(builder)?;
    let tiles = builder.tiles();
    let owners = Owners::planned(builder, rows)?;
    let mut strategies = vec![Strategy::Whole];
    if holdings.partials() > rows.count
        && holdings.partials().saturating_mul(job.k) <= rows.view.len()
    {
        strategies.push(Strategy::Select(None));
    }
    let share = holdings.by_tile.iter().map(|share| share.len).max().unwrap_or(0);
    let guess = Guess {
        target: builder.target(),
        tiles: tiles.len(),
        rows,
        job,
        share,
        partials: holdings.partials(),
    };
    // A row that lies on one tile is sorted there, unless that tile has no room to sort it.
    if !owners.any_was_whole || guess.of(Strategy::Whole).excess_bytes > 0 {
        let holds_k = |count: usize| rows.len / count >= job.k;
        let in_blocks = |count| {
            if holds_k(count) { Strategy::Select(Some(count)) } else { Strategy::Network(count) }
        };
        strategies.extend(Blocks::counts(rows, tiles).map(in_blocks));
    }
    let best = strategies.into_iter().min_by_key(|&strategy| guess.of(strategy));
    match best.unwrap_or(Strategy::Whole) {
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
            let cause = Cause::SplitRows("sort each row on one tile");
            sort_on_tiles(builder, cause, rows, &mapping, runs, job, &sorted);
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
    tiles: usize,
    rows: &'a Rows,
    job: &'a Job,
    /// The most elements on a tile as the input lies.
    share: usize,
    /// The number of (row, tile) pairs.
    partials: usize,
}

/// Strategies that fit rank first, and then the faster.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    excess_bytes: u64,
    cycles: u64,
}

impl Guess<'_> {
    fn of(&self, strategy: Strategy) -> Cost {
        let target = self.target;
        let rows = self.rows;
        let k = self.job.k;
        let dtype = self.rows.view.dtype();
        let tiles = self.tiles;
        let entry_bytes = dtype.tile_bytes() + INDEX_BYTES;
        let receive = |bytes: u64, used: usize| {
            guess_cycles(target, bytes as f64, bytes as f64 * used as f64, used)
        };
        let sort = |count: usize, len: usize| {
            estimate(target, dtype, count, len, k.min(len)).cycles() as f64
        };
        let combine = |per_row: usize| {
            let fan_in = selection::fan_in(k).min(per_row).max(2);
            let stages = per_row.next_power_of_two().ilog2().div_ceil(fan_in.ilog2());
            let records = rows.count.div_ceil(tiles);
            let merge = merge_estimate(target, dtype, records * fan_in * k).cycles() as f64;
            f64::from(stages)
                * (receive(
                    wide_product([records, fan_in, k, entry_bytes]),
                    tiles.min(rows.count * per_row),
                ) + merge)
        };
        let (held, cycles) = match strategy {
            Strategy::Whole => {
                let count = rows.count.div_ceil(tiles);
                (
                    count * rows.len,
                    receive(
                        wide_product([count, rows.len, dtype.tile_bytes()]),
                        tiles.min(rows.count),
                    ) + sort(count, rows.len),
                )
            }
            Strategy::Select(None) => {
                (0, sort(1, self.share) + combine(self.partials.div_ceil(rows.count)))
            }
            Strategy::Select(Some(count)) | Strategy::Network(count) => {
                let size = rows.len.div_ceil(count);
                let used = rows.count * count;
                let step = receive(wide_product([size, entry_bytes]), used)
                    + merge_estimate(target, dtype, size).cycles() as f64;
                let merging = if strategy == Strategy::Network(count) {
                    merge_network::steps(count).count() as f64 * step
                } else {
                    combine(count)
                };
                (
                    size,
                    receive(wide_product([size, dtype.tile_bytes()]), used)
                        + sort(1, size)
                        + merging,
                )
            }
        };
        // A tile holds the input, the result and the sort's second buffer.
        let bytes = wide_product([self.share, dtype.tile_bytes()])
            + wide_product([held, dtype.tile_bytes() + 2 * entry_bytes]);
        let room = target.tile_bytes.saturating_sub(target.reserved_bytes);
        Cost { excess_bytes: bytes.saturating_sub(room), cycles: cycles as u64 }
    }
}
