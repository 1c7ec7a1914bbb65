//! A reduction's two kernels: over a tile's own elements, and over the partials that it receives.

use std::borrow::Cow;
use std::sync::Arc;

use super::combine::Combine;
use crate::error::Result;
use crate::ops::mechanisms::rows::{RowHoldings, TileRows};
use crate::ops::mechanisms::stages::Merge;
use crate::tensor::nest::Nest;
use crate::tensor::number::{Number, with_number};
use crate::tensor::shape::wide_product;
use crate::tensor::{DType, Grain};
use crate::tiles::{Estimate, Target, TileMemory};

/// Workers share a row once each would get this many vectors of it (assumed).
const SHARED_VECTORS: usize = 32;

// PopLibs' vertex for irregular regions (`CycleEstimationFunctions.cpp`): its set-up with one region
// of outputs, each 16 bytes of partials, and finding a partial that lies apart from the last.
const REGION_ISSUES: f64 = 61.0;
const UNIT_BYTES: usize = 16;
const UNIT_ISSUES: f64 = 9.0;
const SEPARATE_ISSUES: f64 = 10.0;

// PopLibs' strided vertex: its set-up, and starting each vector of outputs.
const STRIDED_SETUP_ISSUES: f64 = 16.0;
const STRIDED_OUTPUT_ISSUES: f64 = 10.0;

/// Elements that a worker reduces in one issue.
fn vector_width(dtype: DType) -> usize {
    if dtype.is_float() { Grain::of(dtype).size } else { 1 }
}

pub(super) struct OnTile {
    pub(super) holdings: Arc<RowHoldings>,
    pub(super) combine: Combine,
    pub(super) dtype: DType,
}

impl OnTile {
    pub(super) fn estimate(&self, site: usize, target: &Target) -> Estimate {
        let share = &self.holdings.by_tile[site];
        let along_rows = |nest: &Nest| {
            nest.loops().iter().any(|level| level.step.from == 0 && level.step.to.abs() == 1)
        };
        let outputs = share.row_count();
        if outputs > 1 && !share.nests.iter().any(along_rows) {
            let units = outputs.div_ceil(UNIT_BYTES / self.dtype.tile_bytes());
            if self.dtype.is_half() && units < target.workers as usize {
                return few_columns_estimate(
                    target,
                    outputs,
                    share.len.div_ceil(outputs),
                    self.dtype,
                );
            }
            return strided_estimate(target, outputs, share.len.div_ceil(outputs), self.dtype);
        }
        runs_estimate(target, outputs, share.len, self.dtype)
    }

    pub(super) fn run(&self, site: usize, memory: &mut TileMemory<'_>) -> Result<()> {
        with_number!(self.dtype, N => {
            let partials = self.partials::<N>(&self.holdings.by_tile[site], &memory.load(0));
            memory.store(0, &partials);
        });
        Ok(())
    }

    fn partials<N: Number>(&self, share: &TileRows, elements: &[N]) -> Vec<N> {
        let mut partials = vec![self.combine.identity::<N>(); share.row_count()];
        for mut nest in share.nests.iter().copied() {
            let inner = nest.take_inner(|level| (level.step.from > 1, level.step.to.abs()));
            let (count, apart) =
                if inner.step.from > 1 { (1, inner.count) } else { (inner.count, 1) };
            nest.for_each(|outer| {
                for start in (0..apart).map(|trip| outer + inner.step * trip) {
                    let slot = share.slot(start.from);
                    if (inner.step.from, inner.step.to) == (0, 1) {
                        let run = elements[start.to as usize..][..count as usize].iter();
                        partials[slot] = run
                            .fold(partials[slot], |sum, &element| self.combine.apply(sum, element));
                        continue;
                    }
                    for trip in 0..count {
                        let partial = &mut partials[slot + (trip * inner.step.from) as usize];
                        *partial = self
                            .combine
                            .apply(*partial, elements[(start.to + trip * inner.step.to) as usize]);
                    }
                }
            });
        }
        partials
    }
}

/// Too few narrow columns to give each worker its own take the vertex for irregular regions. If there
/// are many rows, each worker first reduces a part of them by the strided vertex.
fn few_columns_estimate(target: &Target, columns: usize, rows: usize, dtype: DType) -> Estimate {
    let units = columns.div_ceil(UNIT_BYTES / dtype.tile_bytes());
    let vectors = columns.div_ceil(vector_width(dtype));
    let start = Estimate::launch(target, units * rows).worker(
        "set-up and one output region",
        1,
        REGION_ISSUES,
    );
    let pieces = target.per_worker(units * rows);
    let in_one_pass = start.clone().worker("pieces on the busiest worker", pieces, UNIT_ISSUES);
    let in_two_passes = start
        .worker("set-up of the strided pass", 1, STRIDED_SETUP_ISSUES)
        .worker("output vectors on each worker", vectors, STRIDED_OUTPUT_ISSUES)
        .worker("vectors on the busiest worker", vectors * target.per_worker(rows), 1.0)
        .worker("pieces of the workers' results", units, UNIT_ISSUES);
    std::cmp::min_by_key(in_one_pass, in_two_passes, Estimate::cycles)
}

/// PopLibs' reduction of `len` elements, in which those of each output are contiguous.
fn runs_estimate(target: &Target, outputs: usize, len: usize, dtype: DType) -> Estimate {
    // Few long rows are cut among the workers, whose results take a second pass.
    let workers = target.workers as usize;
    let vector = vector_width(dtype);
    let is_shared = outputs < workers && len >= SHARED_VECTORS * workers * vector;
    let pieces = if is_shared { workers } else { outputs };
    let runs = target.per_worker(pieces);
    let second = usize::from(is_shared);
    Estimate::launch(target, pieces)
        .worker("set-up", 1 + second, 17.0)
        .worker("runs on the busiest worker", runs + second, 12.0)
        .worker("vectors on the busiest worker", runs * len.div_ceil(pieces * vector), 1.0)
}

/// PopLibs' strided reduction of `partials` rows into `outputs` neighbouring results.
pub(crate) fn strided_estimate<const TERMS: usize>(
    target: &Target,
    outputs: usize,
    partials: usize,
    dtype: DType,
) -> Estimate<TERMS> {
    let vectors = outputs.div_ceil(vector_width(dtype));
    Estimate::launch(target, vectors)
        .worker("set-up", 1, STRIDED_SETUP_ISSUES)
        .worker(
            "output vectors on the busiest worker",
            target.per_worker(vectors),
            STRIDED_OUTPUT_ISSUES,
        )
        .worker(
            "vectors of partials on the busiest worker",
            wide_product([target.per_worker(vectors), partials]),
            1.0,
        )
}

/// Combining `partials` received rows of `outputs` each. With too few outputs to give every worker its
/// own, PopLibs shares out the partials, in its slower vertex for irregular regions.
pub(crate) fn combine_estimate<const TERMS: usize>(
    target: &Target,
    outputs: usize,
    partials: usize,
    dtype: DType,
) -> Estimate<TERMS> {
    let units = outputs.div_ceil(UNIT_BYTES / dtype.tile_bytes());
    if units >= target.workers as usize {
        return strided_estimate(target, outputs, partials, dtype);
    }
    let start = Estimate::launch(target, units * partials);
    let pieces = target.per_worker(units * partials);
    let separate = start.clone().worker("set-up and one output region", 1, REGION_ISSUES).worker(
        "pieces of partials on the busiest worker",
        pieces,
        UNIT_ISSUES + SEPARATE_ISSUES,
    );
    // Many partials are worth reading as one region for each worker, and then those workers' results.
    let results = (target.workers as usize).div_ceil(units.max(1));
    let in_two_passes = start.worker("set-up and one output region", 2, REGION_ISSUES).worker(
        "pieces of partials on the busiest worker",
        pieces + results,
        UNIT_ISSUES,
    );
    std::cmp::min_by_key(separate, in_two_passes, Estimate::cycles)
}

pub(super) struct Across {
    pub(super) merges: Arc<Vec<Merge>>,
    pub(super) combine: Combine,
    pub(super) dtype: DType,
}

impl Across {
    pub(super) fn estimate(&self, site: usize, target: &Target) -> Estimate {
        let merge = &self.merges[site];
        // Partials that mostly come singly lie row by row.
        if merge.received < 2 * merge.runs.len() {
            return runs_estimate(target, merge.records, merge.received, self.dtype);
        }
        combine_estimate(target, merge.records, merge.received.div_ceil(merge.records), self.dtype)
    }

    pub(super) fn run(&self, site: usize, memory: &mut TileMemory<'_>) -> Result<()> {
        let merge = &self.merges[site];
        with_number!(self.dtype, N => {
            let received: Cow<'_, [N]> = memory.load(0);
            let mut results = vec![self.combine.identity::<N>(); merge.records];
            for (slot, &partial) in merge.runs.iter().cloned().flatten().zip(received.iter()) {
                results[slot] = self.combine.apply(results[slot], partial);
            }
            memory.store(0, &results);
        });
        Ok(())
    }
}
