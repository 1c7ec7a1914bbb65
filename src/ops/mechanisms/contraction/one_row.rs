//! What a product of one row costs, as when a token is decoded. One row would leave the matrix unit
//! nearly idle, so PopLibs takes each result as a dot product, by its horizontal multiply-accumulate
//! vertex (`ConvPartialHorizontalMac1x1`).

use super::cycles::SETUP_CYCLES;
use crate::tensor::shape::wide_product;
use crate::tensor::{DType, Grain};
use crate::tiles::{Estimate, Target};

/// Issues to start a dot product and to store it (`poplin/PerformanceEstimation.hpp`).
const DOT_ISSUES: f64 = 8.0;
/// Cycles for each byte of a matrix that Poplar copies from another order into the vertex's (fitted).
const REGROUP_CYCLES_PER_BYTE: f64 = 0.9;

/// One tile's part of a row times a matrix, for each of some groups.
pub(super) struct DotProducts {
    pub(super) dtype: DType,
    pub(super) groups: usize,
    pub(super) inner: usize,
    pub(super) columns: usize,
}

impl DotProducts {
    /// The workers share out the results, and each takes a vector an issue.
    pub(super) fn estimate<const TERMS: usize>(&self, target: &Target) -> Estimate<TERMS> {
        let results = self.groups * self.columns;
        let each_worker = target.per_worker(results);
        let vectors = self.inner.div_ceil(Grain::of(self.dtype).size);
        Estimate::launch(target, results)
            .tile("set-up", 1, SETUP_CYCLES)
            .worker("dot products started by the busiest worker", each_worker, DOT_ISSUES)
            .worker("vector multiply-adds by the busiest worker", each_worker * vectors, 1.0)
    }

    /// Adds the copy of a matrix that is not stored in the planner's order. Groups take their turns.
    pub(super) fn with_regrouping<const TERMS: usize>(
        &self,
        estimate: Estimate<TERMS>,
    ) -> Estimate<TERMS> {
        let matrix = wide_product([self.inner, self.columns, self.dtype.tile_bytes()]);
        estimate
            .tile(
                "bytes regrouped, at a fitted rate",
                self.groups as u64 * matrix,
                REGROUP_CYCLES_PER_BYTE,
            )
            .scratch(matrix)
    }
}
