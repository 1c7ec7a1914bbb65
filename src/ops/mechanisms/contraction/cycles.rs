//! What one tile's block costs, on the matrix unit (AMP) or the vector unit, whichever is faster.
//!
//! The rates are those of PopLibs' `poplin/PerformanceEstimation.hpp`; docs/cost-model.md has each.

use super::one_row::DotProducts;
use crate::ops::mechanisms::map::MOVE_ISSUES;
use crate::ops::mechanisms::planner::Held;
use crate::ops::mechanisms::reduce::Combine;
use crate::tensor::DType;
use crate::tensor::shape::wide_product;
use crate::tiles::{Estimate, Target};

/// The set-up of the matrix unit's vertex. The other vertices are assumed to take the same.
pub(super) const SETUP_CYCLES: f64 = 50.0;

/// Issues to start on each line of outputs for each tap of a window, where lines are not contiguous.
const LINE_ISSUES: f64 = 12.0;
/// Fewer rows than this do not fill a worker's pipeline, and take as long. PopLibs' rate starts here.
const LEAST_ROWS: usize = 3;
/// The narrowest matrix unit has this many columns.
const FEW_COLUMNS: usize = 8;
/// Issues to add one tap's product to its output, as in an element-wise f32 addition.
const TAP_SUM_ISSUES: f64 = 1.5;
/// Cycles for each byte that is gathered into the matrix unit's order, in 8-byte pieces.
const GATHER_CYCLES_PER_BYTE: f64 = 0.44;

/// Gathered operands are made and used a part at a time, in a buffer of at most this.
const GATHER_BUFFER_BYTES: u64 = 16 << 10;
/// The fixed part of PopLibs' regression for a rearrangement.
const REARRANGEMENT_CYCLES: f64 = 587.0;
/// What every block pays besides its kernel (fitted to PopLibs' recorded figures).
const BLOCK_OVERHEAD_CYCLES: f64 = 383.0;
/// In choosing what to vectorise, starting a sum weighs as this many multiply-adds: its 10 issues over
/// their 2 (assumed).
const SUM_START_STEPS: usize = 5;

/// The slim convolution instruction slides a window of this many taps over this many channels (assumed,
/// after PopLibs' `ConvPartial1x4SLIC`).
const SLIM_WIDTH: usize = 4;
/// Issues for each position that the slim instruction passes, with f32 partials. f16 partials take half (assumed).
const SLIM_ISSUES: f64 = 2.0;

/// What products of a type accumulate in.
pub(super) fn partial_type(target: &Target, dtype: DType) -> DType {
    if dtype.is_half() && target.has_half_partials {
        dtype
    } else {
        Combine::Sum.partial_type(dtype)
    }
}

/// The sizes of a block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Sizes {
    pub(super) groups: usize,
    pub(super) rows: usize,
    pub(super) inner: usize,
    pub(super) columns: usize,
    /// The outputs, taps and inputs are counted over the whole field.
    pub(super) outputs: usize,
    pub(super) taps: usize,
    pub(super) inputs: usize,
    /// Outputs along the field's last axis.
    pub(super) line: usize,
    /// Taps along that axis, and the positions that a line's windows span.
    pub(super) line_taps: usize,
    pub(super) line_span: usize,
    /// The positions that all windows span, with padding and the zeros between inputs.
    pub(super) span: usize,
    /// One tap in this many falls on an input, and not on padding or the zeros between inputs.
    pub(super) sparseness: usize,
    pub(super) held: Held,
    /// Whether the whole product is one row times a matrix, in each group.
    pub(super) is_one_row: bool,
}

impl Sizes {
    pub(super) fn left(&self) -> usize {
        self.groups * self.rows * self.inputs * self.inner
    }

    pub(super) fn right(&self) -> usize {
        self.groups * self.inner * self.taps * self.columns
    }

    pub(super) fn results(&self) -> usize {
        self.groups * self.rows * self.outputs * self.columns
    }
}

/// Inner elements that one pass of the matrix unit takes.
pub(super) fn amp_depth(dtype: DType) -> usize {
    32 / dtype.tile_bytes()
}

/// A lower bound on [`estimate`], which is far quicker to find.
pub(super) fn least(target: &Target, dtype: DType, sizes: &Sizes) -> u64 {
    (BLOCK_OVERHEAD_CYCLES + multiplying(target, dtype, sizes)) as u64
}

/// The cycles of the multiply-adds alone, at the peak rate.
pub(super) fn multiplying(target: &Target, dtype: DType, sizes: &Sizes) -> f64 {
    // No vector unit, and no matrix unit however narrow, does over four a cycle by another route.
    let fastest = target.peak_macs(dtype).max(4) as f64 * sizes.sparseness as f64;
    sizes.results() as f64 * (sizes.inner * sizes.taps) as f64 / fastest
}

/// The cost of the fastest way to multiply a block. `is_transposed` says how each operand arrives.
pub(super) fn estimate<const TERMS: usize>(
    target: &Target,
    dtype: DType,
    sizes: &Sizes,
    is_transposed: [bool; 2],
) -> Estimate<TERMS> {
    if sizes.is_one_row {
        let [_, is_matrix_transposed] = is_transposed;
        return with_overhead(of_one_row(target, dtype, sizes, is_matrix_transposed));
    }
    let positions = sizes.rows * sizes.outputs;
    let depth = sizes.inner * sizes.taps;
    let is_windowed = sizes.taps > 1 && sizes.outputs > 1;
    // The workers first transpose the operands that need it, and gather windows.
    let rearranging = |estimate: Estimate<TERMS>, gathered: u64| {
        let transposed = usize::from(is_transposed[0] && gathered == 0) * sizes.left()
            + usize::from(is_transposed[1]) * sizes.right();
        if transposed == 0 && gathered == 0 {
            return estimate;
        }
        // Groups are separate products, so each is transposed in its turn.
        let copy = wide_product([transposed / sizes.groups.max(1), dtype.tile_bytes()]);
        // Taps are taken a few at a time too.
        let copy = if sizes.taps > 1 { copy.min(GATHER_BUFFER_BYTES) } else { copy };
        estimate
            .tile("starting a rearrangement", 1, REARRANGEMENT_CYCLES)
            .tile("elements transposed", transposed, if dtype.is_half() { 0.25 } else { 0.75 })
            .tile("bytes gathered", gathered, GATHER_CYCLES_PER_BYTE)
            .scratch(gathered.min(GATHER_BUFFER_BYTES) + copy)
    };
    let mut best = rearranging(on_vector_unit(target, dtype, sizes), 0);
    let mut consider = |way: Estimate<TERMS>| {
        if way.cycles() < best.cycles() {
            best = way;
        }
    };
    if dtype.is_float() {
        // A window's taps are taken one at a time, into zeroed partials.
        let each_tap = Product {
            streamed: positions.div_ceil(sizes.sparseness),
            lines: if is_windowed { positions / sizes.line } else { 0 },
            depth: sizes.inner,
            held: sizes.columns,
            times: sizes.groups * sizes.taps,
        };
        let zeroed = if is_windowed { target.per_worker(sizes.results()) } else { 0 };
        if sizes.held == Held::Right {
            consider(rearranging(each_tap.on_amp(target, dtype), 0).worker(
                "partials zeroed by the busiest worker",
                zeroed,
                0.5,
            ));
        }
        // Or they are gathered to look like more inner elements, and then either operand can stream.
        let gathered = wide_product([
            usize::from(is_windowed),
            sizes.groups,
            positions,
            depth,
            dtype.tile_bytes(),
        ]);
        // With one tap, holding the right operand is what has just been tried.
        let is_right_new = sizes.taps > 1 || sizes.sparseness > 1;
        let holding = |held, streamed| {
            let product = Product { streamed, lines: 0, depth, held, times: sizes.groups };
            rearranging(product.on_amp(target, dtype), gathered)
        };
        if is_right_new && sizes.held == Held::Right {
            consider(holding(sizes.columns, positions));
        }
        if sizes.held == Held::Left {
            consider(holding(positions, sizes.columns));
        }
        // With too few columns to fill the unit, the taps become columns and are added up after.
        if is_windowed && sizes.columns < FEW_COLUMNS {
            let streamed = sizes.rows * sizes.inputs;
            let held = sizes.taps * sizes.columns;
            let by_taps =
                Product { streamed, lines: 0, depth: sizes.inner, held, times: sizes.groups };
            let products = wide_product([sizes.groups, streamed, held]);
            let estimate = rearranging(by_taps.on_amp(target, dtype), 0);
            let adding = estimate.worker(
                "products added by the busiest worker",
                products.div_ceil(target.workers),
                TAP_SUM_ISSUES,
            );
            let buffer = (products * DType::F32.tile_bytes() as u64).min(GATHER_BUFFER_BYTES);
            let scratch = adding.scratch_bytes + buffer;
            consider(adding.scratch(scratch));
        }
    }
    if dtype.is_half() && is_windowed && sizes.inner.max(sizes.columns) <= SLIM_WIDTH {
        let padded =
            wide_product([sizes.groups, sizes.rows, sizes.span, sizes.inner, dtype.tile_bytes()]);
        consider(rearranging(slim(target, sizes), padded));
    }
    with_overhead(best)
}

fn with_overhead<const TERMS: usize>(estimate: Estimate<TERMS>) -> Estimate<TERMS> {
    estimate.tile("the overhead of a block, which is fitted", 1, BLOCK_OVERHEAD_CYCLES)
}

fn of_one_row<const TERMS: usize>(
    target: &Target,
    dtype: DType,
    &Sizes { groups, inner, columns, .. }: &Sizes,
    is_transposed: bool,
) -> Estimate<TERMS> {
    let products = DotProducts { dtype, groups, inner, columns };
    let estimate = products.estimate(target);
    if !is_transposed {
        return estimate;
    }
    products.with_regrouping(estimate.tile("starting a rearrangement", 1, REARRANGEMENT_CYCLES))
}

/// The same block, where it ends by rounding its f32 accumulators to an f16 result.
pub(super) fn with_cast<const TERMS: usize>(
    estimate: Estimate<TERMS>,
    target: &Target,
    sizes: &Sizes,
) -> Estimate<TERMS> {
    let scratch = estimate.scratch_bytes + wide_product([sizes.results(), DType::F32.tile_bytes()]);
    estimate
        .worker(
            "partials cast by the busiest worker",
            target.per_worker(sizes.results()),
            MOVE_ISSUES,
        )
        .scratch(scratch)
}

/// A product in which one operand is held in the matrix unit, a part at a time, while the other streams by.
struct Product {
    streamed: usize,
    lines: usize,
    depth: usize,
    held: usize,
    times: usize,
}

/// A worker's issues for each row that streams by.
fn row_issues(dtype: DType) -> f64 {
    if dtype.is_half() { 4.0 } else { 8.0 }
}

/// The columns that the matrix unit holds at once.
fn amp_width(target: &Target, dtype: DType) -> usize {
    ((target.peak_macs(dtype) as f64 * row_issues(dtype)) as usize / amp_depth(dtype)).max(1)
}

/// The cycles to load the matrix unit, and for each worker to fill its pipeline.
fn pass_cycles(target: &Target, dtype: DType) -> f64 {
    let load = (amp_width(target, dtype) * 32) as f64 / target.amp_load_bytes as f64;
    let fill_issues = if dtype.is_half() { 19.0 } else { 22.0 };
    25.0 + load + fill_issues * target.workers as f64
}

impl Product {
    fn on_amp<const TERMS: usize>(&self, target: &Target, dtype: DType) -> Estimate<TERMS> {
        let loads =
            self.depth.div_ceil(amp_depth(dtype)) * self.held.div_ceil(amp_width(target, dtype));
        let passes = self.times * loads;
        Estimate::launch(target, self.streamed)
            .tile("set-up", 1, SETUP_CYCLES)
            .tile(
                "passes, each loading and filling the matrix unit",
                passes,
                pass_cycles(target, dtype),
            )
            .worker(
                "lines started by the busiest worker",
                wide_product([passes, target.per_worker(self.lines)]),
                LINE_ISSUES,
            )
            .worker(
                "rows streamed by the busiest worker",
                wide_product([passes, target.per_worker(self.streamed).max(LEAST_ROWS)]),
                row_issues(dtype),
            )
    }
}

/// A few channels' windows slide through the matrix unit together, over an input that has been padded.
fn slim<const TERMS: usize>(target: &Target, sizes: &Sizes) -> Estimate<TERMS> {
    let together = SLIM_WIDTH / sizes.inner.max(sizes.columns).next_power_of_two();
    let windows = sizes.taps / sizes.line_taps * sizes.line_taps.div_ceil(SLIM_WIDTH);
    let passes = sizes.groups.div_ceil(together) * windows;
    let lines = sizes.rows * sizes.outputs / sizes.line;
    let issues = if target.has_half_partials { SLIM_ISSUES / 2.0 } else { SLIM_ISSUES };
    Estimate::launch(target, lines * sizes.line)
        .tile("set-up", 1, SETUP_CYCLES)
        .tile(
            "passes, each loading and filling the matrix unit",
            passes,
            pass_cycles(target, DType::F16),
        )
        .worker(
            "lines started by the busiest worker",
            wide_product([passes, target.per_worker(lines)]),
            LINE_ISSUES,
        )
        .worker(
            "positions streamed by the busiest worker",
            wide_product([passes, target.per_worker(lines * sizes.line_span)]),
            issues,
        )
}

/// Each result is a dot product, vectorised along the groups or along the inner elements.
fn on_vector_unit<const TERMS: usize>(
    target: &Target,
    dtype: DType,
    sizes: &Sizes,
) -> Estimate<TERMS> {
    let (width, issues) = if dtype.is_float() { (8 / dtype.tile_bytes(), 2.0) } else { (1, 7.0) };
    let results = sizes.rows * sizes.outputs * sizes.columns;
    let taps = sizes.taps.div_ceil(sizes.sparseness);
    // Each group has its own f32 partial, and a vector holds two of those.
    let along_groups = (results * sizes.groups.div_ceil(width.min(2)), taps * sizes.inner);
    let along_inner = (results * sizes.groups, taps * sizes.inner.div_ceil(width));
    let (sums, steps) = [along_groups, along_inner]
        .into_iter()
        .min_by_key(|(sums, steps)| {
            wide_product([target.per_worker(*sums), steps + SUM_START_STEPS])
        })
        .unwrap_or(along_inner);
    Estimate::launch(target, sums)
        .tile("set-up", 1, SETUP_CYCLES)
        .worker("sums started by the busiest worker", target.per_worker(sums), 10.0)
        .worker(
            "vector multiply-adds by the busiest worker",
            wide_product([target.per_worker(sums), steps]),
            issues,
        )
}
