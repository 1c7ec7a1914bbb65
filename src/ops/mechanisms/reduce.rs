//! Reductions: each tile reduces what it holds, and the partials meet in stages.

use std::borrow::Cow;
use std::sync::Arc;

use super::expr::Expr;
use super::map::map;
use super::rows::{Rows, Share, Spread};
use super::stages::{Job, Shape, Stages};
use crate::error::Result;
use crate::ops::op::filled;
use crate::program::{Operand, ProgramBuilder};
use crate::tensor::number::{Number, with_number};
use crate::tensor::{DType, Grain, Tensor, TensorType, TileId};
use crate::tiles::{Estimate, Kernel, Target, TileMemory};

/// PopLibs finishes a reduction once a row has no more partials than this.
const FAN_IN: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Combine {
    Sum,
    SumOfSquares,
    Max,
    Min,
}

impl Combine {
    pub(crate) fn identity<N: Number>(self) -> N {
        match self {
            Self::Sum | Self::SumOfSquares => N::ZERO,
            Self::Max => N::LOWEST,
            Self::Min => N::HIGHEST,
        }
    }

    #[inline]
    pub(crate) fn apply<N: Number>(self, partial: N, element: N) -> N {
        match self {
            Self::Sum => partial.plus(element),
            Self::SumOfSquares => partial.plus(element.times(element)),
            Self::Max => partial.greater(element),
            Self::Min => partial.lesser(element),
        }
    }

    /// How partials are combined.
    fn of_partials(self) -> Self {
        if self == Self::SumOfSquares { Self::Sum } else { self }
    }

    /// Sums of f16 are kept in f32.
    pub(crate) fn partial_type(self, dtype: DType) -> DType {
        if dtype == DType::F16 && self.of_partials() == Self::Sum { DType::F32 } else { dtype }
    }

    /// The result for no elements.
    fn of_nothing(self, dtype: DType) -> f64 {
        let bits = 8 * dtype.host_bytes() as i32;
        let (lowest, highest) = match dtype {
            DType::Bool => (0.0, 1.0),
            DType::U8 | DType::U16 | DType::U32 => (0.0, 2f64.powi(bits) - 1.0),
            _ if dtype.is_float() => (f64::NEG_INFINITY, f64::INFINITY),
            _ => (-(2f64.powi(bits - 1)), 2f64.powi(bits - 1) - 1.0),
        };
        self.identity::<f64>().clamp(lowest, highest)
    }
}

/// `shape` with `axes` at size 1.
pub(crate) fn reduced_shape(shape: &[usize], axes: &[usize]) -> Vec<usize> {
    shape
        .iter()
        .enumerate()
        .map(|(axis, &size)| if axes.contains(&axis) { 1 } else { size })
        .collect()
}

/// Reduces `axes` of `x` to size 1, giving elements of `dtype`.
pub(crate) fn reduce(
    builder: &mut ProgramBuilder,
    x: &Tensor,
    axes: &[usize],
    combine: Combine,
    dtype: DType,
) -> Result<Tensor> {
    if x.len() == 0 {
        let kind = TensorType::new(dtype, reduced_shape(x.shape(), axes));
        return filled(builder, &kind, combine.of_nothing(dtype));
    }
    let rows = Rows::new(x, &x.in_storage_order(axes))?;
    let (spread, partial_type) = (rows.spread(builder)?, combine.partial_type(x.dtype()));
    let vector = Grain::of(partial_type).size;
    let shape = Shape {
        rows: rows.count,
        width: 1,
        fan_in: FAN_IN,
        grain: 2 * vector,
        tiles: builder.tiles(),
    };
    let linear = || {
        let cuts = Grain { size: vector, least: 4 * vector }.cuts(shape.rows, shape.tiles);
        cuts.windows(2).enumerate().map(|(tile, cut)| (cut[0]..cut[1], TileId::new(tile))).collect()
    };
    let key = ("reduce", rows.view.structure(), rows.len, x.dtype(), partial_type);
    let stages = builder.plan(key, || Stages::plan(&spread, &shape, linear))?;
    builder.describe(format!(
        "{} rows of {}: {} partials on {} tiles, then {} stages across tiles",
        rows.count,
        rows.len,
        spread.partials(),
        spread.tiles().len(),
        stages.later.len()
    ));

    let type_after = |stage: usize| if stage == stages.later.len() { dtype } else { partial_type };
    let mut partials = builder.allocate("partials", type_after(0), &stages.first);
    let on_tile = OnTile { spread: spread.clone(), combine, dtype: x.dtype() };
    let kernel = Kernel::new(Arc::new(on_tile), OnTile::estimate, OnTile::run);
    builder.compute(
        "reduce on each tile",
        spread.tiles(),
        vec![spread.operand(&rows)],
        &[&partials],
        kernel,
    );
    for (index, stage) in stages.later.iter().enumerate() {
        let operand = Operand::regions(&partials, stage.wanted.clone());
        partials = builder.allocate("partials", type_after(index + 1), &stage.mapping);
        let across = Across {
            jobs: stage.jobs.clone(),
            combine: combine.of_partials(),
            dtype: partial_type,
        };
        let kernel = Kernel::new(Arc::new(across), Across::estimate, Across::run);
        builder.compute(
            "combine partials",
            stage.mapping.footprint().tiles(),
            vec![operand],
            &[&partials],
            kernel,
        );
    }
    rows.restore(&partials)
}

/// The mean over `axes`, in `dtype`. The sum is divided before it is rounded to f16.
pub(crate) fn mean(
    builder: &mut ProgramBuilder,
    x: &Tensor,
    axes: &[usize],
    combine: Combine,
    dtype: DType,
) -> Result<Tensor> {
    let count: usize = axes.iter().map(|&axis| x.shape()[axis]).product();
    let wide = if x.dtype().is_integer() { DType::I64 } else { combine.partial_type(x.dtype()) };
    let sum = reduce(builder, x, axes, combine, wide)?;
    map(builder, "divide by the count", Expr::Input(0) / count as f64, &[&sum], dtype)
}

/// Sums a gradient over the axes along which a tensor of `shape` was broadcast to it.
pub(crate) fn sum_to(builder: &mut ProgramBuilder, x: &Tensor, shape: &[usize]) -> Result<Tensor> {
    let added = x.rank() - shape.len();
    let was_stretched =
        |&axis: &usize| x.shape()[axis] != 1 && (axis < added || shape[axis - added] == 1);
    let axes: Vec<usize> = (0..x.rank()).filter(was_stretched).collect();
    if axes.is_empty() { x.clone() } else { reduce(builder, x, &axes, Combine::Sum, x.dtype())? }
        .reshape(shape)
}

/// Elements that a worker reduces in one issue.
fn vector_width(dtype: DType) -> usize {
    if dtype.is_float() { Grain::of(dtype).size } else { 1 }
}

struct OnTile {
    spread: Arc<Spread>,
    combine: Combine,
    dtype: DType,
}

impl OnTile {
    fn estimate(&self, site: usize, target: &Target) -> Estimate {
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
        let pieces =
            if outputs < workers && share.len >= 32 * workers * vector { workers } else { outputs };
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

    fn run(&self, site: usize, memory: &mut TileMemory<'_>) -> Result<()> {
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

struct Across {
    jobs: Arc<Vec<Job>>,
    combine: Combine,
    dtype: DType,
}

impl Across {
    fn estimate(&self, site: usize, target: &Target) -> Estimate {
        let job = &self.jobs[site];
        combine_estimate(target, job.records, job.received.div_ceil(job.records), self.dtype)
    }

    fn run(&self, site: usize, memory: &mut TileMemory<'_>) -> Result<()> {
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
