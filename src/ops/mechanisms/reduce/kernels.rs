//! A reduction's two kernels: over a tile's own elements, and over the partials that it receives.

use std::borrow::Cow;
use std::sync::Arc;

use super::combine::Combine;
use crate::error::Result;
use crate::ops::mechanisms::rows::{Share, Spread};
use crate::ops::mechanisms::stages::Job;
use crate::tensor::number::{Number, with_number};
use crate::tensor::{DType, Grain};
use crate::tiles::{Estimate, Target, TileMemory};

/// Workers share a row once each would get this many vectors of it (assumed).
const SHARED_VECTORS: usize = 32;

/// Elements that a worker reduces in one issue.
fn vector_width(dtype: DType) -> usize {
    if dtype.is_float() { Grain::of(dtype).size } else { 1 }
}

pub(super) struct OnTile {
    pub(super) spread: Arc<Spread>,
    pub(super) combine: Combine,
    pub(super) dtype: DType,
}

impl OnTile {
    pub(super) fn estimate(&self, site: usize, target: &Target) -> Estimate {
        let share = &self.spread.shares[site];
        let along_rows = |nest: &crate::tensor::nest::Nest| {
            nest.loops().iter().any(|l| l.step.from == 0 && l.step.to.abs() == 1)
        };
        let (outputs, vector) = (share.row_count(), vector_width(self.dtype));
        if outputs > 1 && !share.nests.iter().any(along_rows) {
            return strided_estimate(target, outputs, share.len.div_ceil(outputs), self.dtype);
        }
        // Few long rows are cut among the workers, whose results take a second pass.
        let workers = target.workers as usize;
        let pieces = if outputs < workers && share.len >= SHARED_VECTORS * workers * vector {
            workers
        } else {
            outputs
        };
        Estimate::launch(target, pieces)
            .worker("set-up", 1 + usize::from(pieces > outputs), 17.0)
            .worker(
                "runs on the busiest worker",
                target.per_worker(pieces) + usize::from(pieces > outputs),
                12.0,
            )
            .worker(
                "vectors on the busiest worker",
                target.per_worker(pieces) * share.len.div_ceil(pieces * vector),
                1.0,
            )
    }

    pub(super) fn run(&self, site: usize, memory: &mut TileMemory<'_>) -> Result<()> {
        with_number!(self.dtype, N => {
            let partials = self.partials::<N>(&self.spread.shares[site], &memory.load(0));
            memory.store(0, &partials);
        });
        Ok(())
    }

    fn partials<N: Number>(&self, share: &Share, elements: &[N]) -> Vec<N> {
        let mut partials = vec![self.combine.identity::<N>(); share.row_count()];
        for mut nest in share.nests.iter().copied() {
            let inner = nest.take_inner(|l| (l.step.from > 1, l.step.to.abs()));
            let (count, apart) =
                if inner.step.from > 1 { (1, inner.count) } else { (inner.count, 1) };
            nest.for_each(|outer| {
                for start in (0..apart).map(|trip| outer + inner.step * trip) {
                    let slot = share.slot(start.from);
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

/// PopLibs' strided reduction of `partials` rows into `outputs` neighbouring results.
pub(crate) fn strided_estimate(
    target: &Target,
    outputs: usize,
    partials: usize,
    dtype: DType,
) -> Estimate {
    let vectors = outputs.div_ceil(vector_width(dtype));
    Estimate::launch(target, vectors)
        .worker("set-up", 1, 16.0)
        .worker("output vectors on the busiest worker", target.per_worker(vectors), 10.0)
        .worker(
            "vectors of partials on the busiest worker",
            target.per_worker(vectors) * partials,
            1.0,
        )
}

/// Combining `partials` received rows of `outputs` each. With too few outputs to give every worker its
/// own, PopLibs shares out the partials, in its slower vertex for irregular regions.
pub(crate) fn combine_estimate(
    target: &Target,
    outputs: usize,
    partials: usize,
    dtype: DType,
) -> Estimate {
    const UNIT_BYTES: usize = 16;
    let units = (outputs * dtype.tile_bytes()).div_ceil(UNIT_BYTES);
    if units >= target.workers as usize {
        return strided_estimate(target, outputs, partials, dtype);
    }
    Estimate::launch(target, units * partials)
        .worker("set-up and one output region", 1, 61.0)
        .worker(
            "pieces of partials on the busiest worker",
            target.per_worker(units * partials),
            19.0,
        )
}

pub(super) struct Across {
    pub(super) jobs: Arc<Vec<Job>>,
    pub(super) combine: Combine,
    pub(super) dtype: DType,
}

impl Across {
    pub(super) fn estimate(&self, site: usize, target: &Target) -> Estimate {
        let job = &self.jobs[site];
        combine_estimate(target, job.records, job.received.div_ceil(job.records), self.dtype)
    }

    pub(super) fn run(&self, site: usize, memory: &mut TileMemory<'_>) -> Result<()> {
        let job = &self.jobs[site];
        with_number!(self.dtype, N => {
            let received: Cow<'_, [N]> = memory.load(0);
            let mut results = vec![self.combine.identity::<N>(); job.records];
            for (slot, &partial) in job.runs.iter().cloned().flatten().zip(received.iter()) {
                results[slot] = self.combine.apply(results[slot], partial);
            }
            memory.store(0, &results);
        });
        Ok(())
    }
}
