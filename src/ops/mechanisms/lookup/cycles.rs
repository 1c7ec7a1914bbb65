//! What a lookup's kernels cost on one tile, by PopLibs' `popops/PerformanceEstimation.cpp`.

use super::problem::{Access, Lookup, Sizes};
use crate::tensor::DType;
use crate::tiles::{Estimate, Target};

/// A worker's issues before its loop, in `MultiSlice` and `MultiUpdate`.
const COPY_SETUP_ISSUES: f64 = 30.0;
/// Their issues to pass over an index that names none of the worker's rows.
const COPY_MISS_ISSUES: f64 = 8.0;
/// A worker's issues before its loop, in `MultiUpdateOp`.
const COMBINE_SETUP_ISSUES: f64 = 38.0;
/// Its issues to pass over an index that names none of the worker's rows.
const COMBINE_MISS_ISSUES: f64 = 5.0;

/// Issues to turn an index into its answer's position among the candidates, in compiled code (fitted).
const POSITION_ISSUES: f64 = 45.0;
/// What its division adds to that, unless the divisor is a power of two (fitted).
const DIVISION_ISSUES: f64 = 60.0;

/// A worker's issues before its loop, in PopLibs' reduction of irregular regions.
const SUM_SETUP_ISSUES: f64 = 33.0;
/// That vertex takes partials in units of this many bytes.
const SUM_UNIT_BYTES: usize = 16;
/// Issues for each unit, between its 9 for adjacent partials and its 19 for separate ones (fitted).
const SUM_UNIT_ISSUES: f64 = 13.0;

/// Issues to copy a row of `width` elements.
fn copy_issues(width: usize) -> f64 {
    19.0 + 2.0 * width.div_ceil(2) as f64
}

/// Issues to combine a row of `width` elements with the table's.
fn combine_issues(width: usize, dtype: DType) -> f64 {
    match width {
        // A row of an odd width is not whole words, and is taken an element at a time.
        _ if dtype.is_half() && width % 2 == 1 => 12.0 + 20.0 * width as f64,
        _ if dtype.is_half() => 9.0 + 1.5 * width as f64,
        // Rows of one or two vectors have loops of their own.
        2 => 8.0,
        4 => 16.0,
        _ => 8.0 + 3.0 * width as f64,
    }
}

/// What the busiest worker does with a block's indices.
struct Scan {
    /// The indices that it looks at.
    seen: usize,
    /// Those of them that name its rows.
    hits: usize,
}

impl Lookup {
    /// Workers share out the indices of a read. In an update they share out the groups, or else the
    /// rows, and each must then look at every index.
    fn scan(&self, target: &Target, sizes: &Sizes) -> Scan {
        let Sizes { groups, rows, indices, .. } = *sizes;
        let (seen, own_rows, all_rows) = if self.access == Access::Read {
            (target.per_worker(groups * indices), rows, self.rows)
        } else if groups >= target.workers as usize {
            (target.per_worker(groups) * indices, rows, self.rows)
        } else {
            (groups * indices, target.per_worker(groups * rows), groups * self.rows)
        };
        // Indices are taken to fall evenly on the rows, except that a text's crowd on one worker's (fitted).
        let even_share = (seen as u64 * own_rows as u64).div_ceil(all_rows as u64) as usize;
        Scan { seen, hits: if self.is_embedding { seen } else { even_share } }
    }

    /// The kernel that reads or updates a block.
    pub(crate) fn estimate<const TERMS: usize>(
        &self,
        target: &Target,
        sizes: &Sizes,
    ) -> Estimate<TERMS> {
        let Scan { seen, hits } = self.scan(target, sizes);
        let (setup, hit, miss) = match self.access {
            Access::Read | Access::Write => {
                (COPY_SETUP_ISSUES, copy_issues(sizes.width), COPY_MISS_ISSUES)
            }
            Access::Update | Access::Accumulate => {
                (COMBINE_SETUP_ISSUES, combine_issues(sizes.width, self.dtype), COMBINE_MISS_ISSUES)
            }
        };
        let shared = if self.access == Access::Read { sizes.indices } else { sizes.rows };
        Estimate::launch(target, sizes.groups * shared)
            .worker("set-up", 1, setup)
            .worker("indices that hit on the busiest worker", hits, hit)
            .worker("indices that miss", seen - hits, miss)
    }
}

/// `MultiSlice` on a tile that holds the row of each of its `indices`.
pub(crate) fn slice_estimate<const TERMS: usize>(
    target: &Target,
    indices: usize,
    width: usize,
) -> Estimate<TERMS> {
    Estimate::launch(target, indices).worker("set-up", 1, COPY_SETUP_ISSUES).worker(
        "indices on the busiest worker",
        target.per_worker(indices),
        copy_issues(width),
    )
}

/// Combining so many `partials` that other tiles have sent.
pub(crate) fn partials_estimate<const TERMS: usize>(
    target: &Target,
    partials: usize,
    dtype: DType,
) -> Estimate<TERMS> {
    let units = partials.div_ceil(SUM_UNIT_BYTES / dtype.tile_bytes());
    Estimate::launch(target, units).worker("set-up", 1, SUM_SETUP_ISSUES).worker(
        "pieces of partials on the busiest worker",
        target.per_worker(units),
        SUM_UNIT_ISSUES,
    )
}

/// Finding the candidate for each of a tile's `indices`, where a block of the table has so many `rows`.
pub(crate) fn positions_estimate<const TERMS: usize>(
    target: &Target,
    indices: usize,
    rows: usize,
) -> Estimate<TERMS> {
    let each_worker = target.per_worker(indices);
    let divisions = if rows.is_power_of_two() { 0 } else { each_worker };
    Estimate::launch(target, indices)
        .worker("set-up", 1, COPY_SETUP_ISSUES)
        .worker("indices on the busiest worker", each_worker, POSITION_ISSUES)
        .worker("divisions that are no shift", divisions, DIVISION_ISSUES)
}
