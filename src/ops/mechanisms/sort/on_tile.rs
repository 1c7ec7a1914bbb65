//! The merge sort that one tile runs.

use std::sync::Arc;

use super::job::{Job, Sorted};
use crate::ops::mechanisms::rows::Rows;
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::number::with_number;
use crate::tensor::shape::wide_product;
use crate::tensor::{DType, Mapping};
use crate::tiles::{Cause, Estimate, Kernel, Target, TileMemory};

pub(super) const INDEX_BYTES: usize = 4;

/// Issues to move one key and its index through one pass of a merge. It is the work of PopLibs'
/// compare-and-swap of a pair with a payload: load, compare, and store in one order or the other.
fn pass_issues(dtype: DType) -> f64 {
    if dtype.is_float() { 11.0 } else { 17.0 }
}

/// Issues to start a pass, as in that same vertex.
const PASS_START_ISSUES: f64 = 27.0;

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
            wide_product([passes, target.per_worker(count * len)]),
            pass_issues(dtype),
        )
        .scratch(wide_product([at_once, len.min(2 * k), dtype.tile_bytes() + INDEX_BYTES]))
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
    cause: Cause,
    rows: &Rows,
    mapping: &Mapping,
    runs: Vec<Runs>,
    job: &Job,
    sorted: &Sorted,
) {
    let dtype = rows.view.dtype();
    let direction = job.direction;
    let kernel = Kernel::new(
        Arc::new(runs),
        move |runs, site, target| {
            estimate(target, dtype, runs[site].count, runs[site].len, runs[site].k)
        },
        move |runs, site, memory: &mut TileMemory<'_>| {
            let Runs { len, k, first_index, .. } = runs[site];
            with_number!(dtype, N => {
                let mut indices = Vec::new();
                let mut keys = Vec::new();
                for run in memory.load::<N>(0).chunks(len) {
                    direction.first_positions(run, k, &mut indices);
                    keys.extend(indices[keys.len()..].iter().map(|&at| run[at as usize]));
                }
                for index in &mut indices {
                    *index += first_index as i64;
                }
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

/// One pass of a merge that writes `len` keys.
pub(super) fn merge_estimate(target: &Target, dtype: DType, len: usize) -> Estimate {
    Estimate::launch(target, len).worker("passes started", 1, PASS_START_ISSUES).worker(
        "keys merged by the busiest worker",
        target.per_worker(len),
        pass_issues(dtype),
    )
}
