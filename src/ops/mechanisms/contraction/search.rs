//! The planner: the splits over the tiles with the fewest estimated cycles within the memory share.
//! As in PopLibs, it does not look at the layouts that the operands already have.

use super::cycles::{self, Sizes};
use super::problem::{CHANNEL_GRAIN, COLUMN, Contraction, FIELD, INNER, ROW};
use super::sums;
use crate::error::{Result, ensure};
use crate::ops::mechanisms::planner::{
    Dimension, Held, Shortlist, Split, for_each_filling, for_each_split,
};

use crate::ops::mechanisms::window::Slide;
use crate::program::{Site, guess_cycles, guess_unpacking};
use crate::tensor::DType;
use crate::tensor::shape::{MAX_ELEMENTS, wide_product};
use crate::tiles::Target;

/// A multicast crosses a link once however many want it, but goes along both rails to both ends, which
/// is this many times the load that a single transfer puts on the middle links (assumed).
const MULTICAST_LOAD: u64 = 4;
const MAX_PASSES: usize = 64;
/// A lean product works in this many times a tile's part of its largest tensor (fitted).
const LEAN_FACTOR: usize = 2;
/// No plan aims lower than this, since a finer cut costs more in code than it saves (fitted).
const LEAST_BYTES: u64 = 8192;

/// What PopLibs' planner charges for a rearrangement (`ConvModel.cpp`). It only steers the plan.
const SWAP_CYCLES_PER_BYTE: f64 = 0.25;
const SWAP_CYCLES_PER_ELEMENT: f64 = 1.25;
/// About the exchange code that one more pass takes on a tile (assumed, from the engine's own figures).
const PASS_CODE_BYTES: u64 = 192;

/// In eighths, the share of an operand's exchange that a guess counts.
pub(super) const FULL_PRICE: usize = 8;

/// The dimensions that passes can cut, the usual one first.
fn serials(problem: &Contraction) -> Vec<usize> {
    let axes = problem.field.len();
    let mut serials = vec![INNER, ROW, COLUMN];
    if axes > 0 {
        serials.push(FIELD + axes);
    }
    serials
}

pub(super) fn check(problem: &Contraction, split: &Split) -> Result<()> {
    let serial = split.serial.unwrap_or(INNER);
    ensure!(
        serials(problem).contains(&serial),
        "passes can only cut `inner`, `rows`, `columns` or `out0`"
    );
    for (dimension, &count) in problem.dimensions_as_held().iter().zip(&split.parts) {
        let Dimension { name, most_parts } = dimension;
        ensure!(
            count <= *most_parts,
            "with that operand held, `{name}` can be cut into at most {most_parts}, not {count}"
        );
    }
    let is_shared = split.parts[INNER..FIELD + problem.field.len()].iter().any(|&count| count > 1);
    ensure!(
        !is_shared || serial == INNER,
        "several tiles add to each result, so passes can only cut `inner`"
    );
    split.check_passes(MAX_PASSES.min(problem.units()[serial] / split.parts[serial]))
}

/// Tries both operands in the matrix unit. Ties go to the one that the problem prefers.
pub(super) fn best(
    problem: &Contraction,
    site: Site<'_>,
    most: usize,
    prices: [usize; 2],
) -> Vec<Split> {
    let target = problem.on(site.target());
    let mut best = Shortlist::new(most);
    for held in [problem.held, problem.held.other()] {
        Search::new(problem, held, &target, site, prices).offer_all(site.tiles().len(), &mut best);
    }
    best.into_vec()
}

/// Gives a split the operand to hold that the planner would, unless it has one.
pub(super) fn completed(problem: &Contraction, split: Split, site: Site<'_>) -> Result<Split> {
    let target = problem.on(site.target());
    let cycles = |held: Held| {
        check(&problem.holding(held), &split).ok()?;
        let search = Search::new(problem, held, &target, site, [FULL_PRICE; 2]);
        let sizes = search.sizes(&split.parts, split.serial.unwrap_or(INNER), split.passes);
        let kernel = cycles::estimate::<0>(&target, problem.dtype, &sizes, [false; 2]).cycles();
        Some(split.passes as u64 * kernel + search.swapping(&split.parts))
    };
    let both = [problem.held, problem.held.other()].into_iter();
    let cheaper =
        both.filter_map(|held| Some((cycles(held)?, held))).min_by_key(|&(cycles, _)| cycles);
    let held = split.held.or(cheaper.map(|(_, held)| held)).unwrap_or(Held::Right);
    check(&problem.holding(held), &split)?;
    Ok(Split { held: Some(held), ..split })
}

/// The cycles, over all tiles, that PopLibs charges for holding the operand that it does not prefer.
/// Both operands and the result are rearranged, unless padding has them rearranged in any case.
fn swapping_cycles(problem: &Contraction) -> f64 {
    let (lens, _) = problem.lens_and_grains();
    let whole = problem.sizes(|dim| lens[dim]);
    let (outer, held, streamed) = match problem.held {
        Held::Left => (problem.rows, whole.left(), whole.right()),
        Held::Right => (problem.columns, whole.right(), whole.left()),
    };
    let pads_inner = !problem.inner.is_multiple_of(cycles::amp_depth(problem.dtype));
    let pads_outer = !outer.is_multiple_of(CHANNEL_GRAIN);
    let elements = usize::from(!pads_inner) * streamed
        + usize::from(!pads_inner && !pads_outer) * held
        + usize::from(!pads_outer) * whole.results();
    elements as f64
        * (SWAP_CYCLES_PER_BYTE * problem.dtype.tile_bytes() as f64 + SWAP_CYCLES_PER_ELEMENT)
}

/// The bytes of a tile that a plan may work in.
fn share(problem: &Contraction, site: Site<'_>) -> u64 {
    let Contraction { groups, rows, inner, columns, .. } = *problem;
    let largest = groups * (rows * columns).max(rows * inner).max(inner * columns);
    let lean =
        wide_product([LEAN_FACTOR, DType::F32.tile_bytes(), largest]) / site.tiles().len() as u64;
    (site.scope.planning_bytes as u64)
        .min(if problem.is_lean { lean } else { u64::MAX })
        .max(LEAST_BYTES)
}

/// What splits are ranked by, in the order of the fields.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    /// This is 0 within the memory share, and otherwise the exponent of the power of two that holds it.
    excess: u32,
    cycles: u64,
}

/// How a split is best run, and what it then costs.
struct Guess {
    cost: Cost,
    passes: usize,
    /// The dimension whose tiles should be neighbours.
    neighbours: usize,
}

struct Search<'a> {
    /// With the operand that is held.
    problem: Contraction,
    /// What it is charged, over all tiles, if that is not the preferred operand.
    swapping: f64,
    target: &'a Target,
    /// The memory share, in bytes.
    share: u64,
    /// The share of each operand's exchange that counts, in eighths.
    prices: [usize; 2],
    units: Vec<usize>,
    /// The largest block's length along each dimension, by its parts less one.
    sizes: Vec<Vec<usize>>,
}

impl<'a> Search<'a> {
    fn new(
        preferred: &Contraction,
        held: Held,
        target: &'a Target,
        site: Site<'_>,
        prices: [usize; 2],
    ) -> Self {
        let problem = preferred.holding(held);
        let (lens, grains) = problem.lens_and_grains();
        let units = problem.units();
        // The sizes are listed, because their divisions would be most of the search's time.
        let sizes_along = |dim: usize| {
            let size = |parts: usize| (units[dim].div_ceil(parts) * grains[dim]).min(lens[dim]);
            (1..=units[dim].min(site.tiles().len())).map(size).collect()
        };
        Self {
            swapping: if held == preferred.held { 0.0 } else { swapping_cycles(preferred) },
            sizes: (0..lens.len()).map(sizes_along).collect(),
            share: share(&problem, site),
            problem,
            target,
            prices,
            units,
        }
    }

    fn offer_all(&self, tiles: usize, best: &mut Shortlist<Cost, Split>) {
        let problem = &self.problem;
        let serials = serials(problem);
        // Where every tap meets an input, the busiest tile has at least an equal part of the whole.
        let is_dense =
            |slide: &Slide| slide.spacing == 1 && slide.input >= slide.output.max(slide.taps);
        let mut work = self.swapping;
        if problem.field.iter().all(is_dense) {
            let (lens, _) = problem.lens_and_grains();
            work +=
                cycles::multiplying(self.target, problem.dtype, &problem.sizes(|dim| lens[dim]));
        }
        let is_hopeless = |bar: Option<Cost>, used: usize| {
            bar.is_some_and(|bar| bar.excess == 0 && work >= used as f64 * bar.cycles as f64)
        };
        if is_hopeless(best.bar(), tiles) {
            return;
        }
        let mut weigh = |parts: &[usize]| {
            if is_hopeless(best.bar(), parts.iter().product()) {
                return;
            }
            let parts = &*problem.with_outer_axes_cut_most(parts);
            let whole = self.sizes(parts, INNER, 1);
            if !self.could_beat(&whole, self.swapping(parts), best.bar()) {
                return;
            }
            for &serial in &serials {
                let bar = best.bar().unwrap_or(Cost { excess: u32::MAX, cycles: u64::MAX });
                if let Some(Guess { cost, passes, neighbours }) =
                    self.guess(parts, &whole, serial, bar)
                {
                    best.offer(cost, || Split {
                        parts: parts.to_vec(),
                        passes,
                        serial: (serial != INNER).then_some(serial),
                        innermost: Some(neighbours),
                        held: Some(problem.held),
                    });
                }
                if self.bytes(&whole, parts) <= self.share {
                    break;
                }
            }
        };
        // The vendor's plan is one of the stepped splits. Those for a kept operand need not be.
        let is_kept = self.prices != [FULL_PRICE; 2];
        for_each_split(&self.units, tiles, &mut |parts| {
            weigh(parts);
            if is_kept {
                for_each_filling(&self.units, tiles, parts, &mut weigh);
            }
        });
    }

    /// One tile's part of the charge for the operand that is held.
    fn swapping(&self, split: &[usize]) -> u64 {
        (self.swapping / split.iter().product::<usize>() as f64) as u64
    }

    fn could_beat(&self, whole: &Sizes, swapping: u64, best: Option<Cost>) -> bool {
        let target = self.target;
        let dtype = self.problem.dtype;
        // No exchange is quicker than one at double width.
        let priced = wide_product([whole.left(), self.prices[0]])
            + wide_product([whole.right(), self.prices[1]]);
        let receiving = (priced * dtype.tile_bytes() as u64 / (2 * FULL_PRICE as u64)) as f64
            / target.port_bytes as f64;
        best.is_none_or(|best| {
            best.excess > 0
                || cycles::least(target, dtype, whole) + receiving as u64 + swapping < best.cycles
        })
    }

    /// The sizes of the largest block's part in one of the passes along the dimension `serial`.
    #[inline]
    fn sizes(&self, split: &[usize], serial: usize, passes: usize) -> Sizes {
        self.problem.sizes(|dim| match self.sizes[dim][split[dim] - 1] {
            len if dim == serial && passes > 1 => len.div_ceil(passes),
            len => len,
        })
    }

    /// How many tiles add to each result.
    fn shares(&self, split: &[usize]) -> usize {
        split[INNER..FIELD + self.problem.field.len()].iter().product()
    }

    /// The bytes that a tile works in.
    fn bytes(&self, sizes: &Sizes, split: &[usize]) -> u64 {
        let dtype = self.problem.dtype;
        let partials =
            wide_product([sizes.results(), cycles::partial_type(self.target, dtype).tile_bytes()]);
        let operands = wide_product([sizes.left() + sizes.right(), dtype.tile_bytes()]);
        partials + operands.max(if self.shares(split) > 1 { partials } else { 0 })
    }

    /// The excess, as in [`Cost`], and the fewest passes along `serial` that reach it.
    fn passes(&self, split: &[usize], whole: &Sizes, serial: usize) -> (u32, usize) {
        if self.bytes(whole, split) <= self.share {
            return (0, 1);
        }
        let bytes = |passes: usize| self.bytes(&self.sizes(split, serial, passes), split);
        // Each pass has exchange code of its own, so more than these would take more than they save.
        let worthwhile = (self.bytes(whole, split) / PASS_CODE_BYTES).isqrt() as usize;
        let most = MAX_PASSES.min(worthwhile).min(self.units[serial] / split[serial]).max(1);
        // Past the share, the bounds are the same whatever the share, so that lowering it changes no more.
        let least = bytes(most);
        let share = self.share;
        let (excess, bound) = if least <= share {
            (0, share)
        } else {
            (least.next_power_of_two().ilog2(), least.next_power_of_two())
        };
        (excess, (1..most).find(|&passes| bytes(passes) <= bound).unwrap_or(most))
    }

    /// Guesses what a split costs, unless it cannot beat `best`.
    fn guess(&self, split: &[usize], whole: &Sizes, serial: usize, best: Cost) -> Option<Guess> {
        let Self { problem, target, .. } = self;
        let axes = self.problem.field.len();
        let bytes = problem.dtype.tile_bytes();
        let used = split.iter().product::<usize>();
        let shares = self.shares(split);
        let partial_type = cycles::partial_type(target, problem.dtype);
        // Partials that other tiles must sum cannot be finished a part at a time.
        if shares > 1 && serial != INNER {
            return None;
        }
        let (excess, passes) = self.passes(split, whole, serial);
        let sizes = if passes == 1 { *whole } else { self.sizes(split, serial, passes) };
        if excess > best.excess
            || (serial != INNER && passes == 1)
            || (shares > 1 && used.saturating_mul(sizes.results()) > MAX_ELEMENTS)
        {
            return None;
        }
        let priced = |nth: usize, len: usize| {
            wide_product([len, bytes, self.prices[nth]]) / FULL_PRICE as u64
        };
        let left = priced(0, sizes.left());
        let right = priced(1, sizes.right());
        let beats = |cycles: u64| Cost { excess, cycles } < best;

        // Neighbouring tiles that share an operand receive it at double width.
        let saving = |dim: usize, bytes: u64| {
            if split[dim].is_multiple_of(2) && split[dim] > target.double_width_tiles {
                bytes / 2
            } else {
                0
            }
        };
        let sharing_right = [ROW]
            .into_iter()
            .chain(FIELD + axes..FIELD + 2 * axes)
            .map(|dim| (saving(dim, right), dim));
        let (saved, neighbours) =
            sharing_right.chain([(saving(COLUMN, left), COLUMN)]).max().unwrap_or((0, COLUMN));
        let receive =
            |port: u64, sent: u64| guess_cycles(target, port as f64, sent as f64, used) as u64;
        let sharing = split[ROW] * split[FIELD + axes..].iter().product::<usize>();
        let multicast = MULTICAST_LOAD
            * (left * (used / split[COLUMN]) as u64 + right * (used / sharing) as u64);
        // An operand's pieces are no longer than its last axis, and odd f16 lengths end in half a word.
        let unpacking = |size: u64, run: usize| {
            if run % 2 == 1 && run > 1 {
                guess_unpacking(target, size, wide_product([run, bytes]))
            } else {
                0
            }
        };
        let receiving = receive(left + right - saved, multicast)
            + unpacking(left, sizes.inner)
            + unpacking(right, sizes.columns);
        let swapping = self.swapping(split);
        let all_passes = |kernel: u64| passes as u64 * (receiving + kernel) + swapping;
        let least = all_passes(cycles::least(target, problem.dtype, &sizes));
        if !beats(least) {
            return None;
        }
        let summing = if shares == 1 {
            0
        } else {
            sums::guess(target, sizes.results(), shares, used, partial_type)
        };
        if !beats(least + summing) {
            return None;
        }
        let kernel = cycles::estimate::<0>(target, problem.dtype, &sizes, [false; 2]);
        let ends_with_cast =
            partial_type != problem.dtype && problem.dtype.is_half() && shares == 1;
        let cast = if ends_with_cast {
            cycles::with_cast(kernel.clone(), target, &sizes).cycles() - kernel.cycles()
        } else {
            0
        };
        let casts = if serial == INNER { 1 } else { passes as u64 };
        let cycles = all_passes(kernel.cycles()) + summing + casts * cast;
        Some(Guess { cost: Cost { excess, cycles }, passes, neighbours })
    }
}
