//! The planner: the splits over the tiles with the fewest estimated cycles within the memory share.
//! As in PopLibs, it does not look at the layouts that the operands already have.

use super::cycles::{self, PARTIAL_BYTES};
use super::problem::{CHANNEL_GRAIN, COLUMN, Contraction, FIELD, INNER, ROW};
use crate::ops::mechanisms::partition::{Shortlist, Split, for_each_split};
use crate::ops::mechanisms::reduce::combine_estimate;
use crate::program::{Site, guess_cycles};
use crate::tensor::DType;
use crate::tensor::shape::MAX_ELEMENTS;
use crate::tiles::Target;

/// A multicast crosses a link once however many want it, but goes along both rails to both ends, which
/// is this many times the load that a single transfer puts on the middle links (assumed).
const MULTICAST_LOAD: usize = 4;
const MAX_PASSES: usize = 64;
/// A lean product works in this many times a tile's part of its largest tensor, or in the least below,
/// which is as much as the reserve for code (both chosen).
const LEAN_FACTOR: usize = 2;
const LEAST_LEAN_BYTES: usize = 8192;

pub(super) fn best(problem: &Contraction, site: Site<'_>, most: usize) -> Vec<Split> {
    let (lens, grains) = problem.lens_and_grains();
    let units: Vec<usize> =
        lens.iter().zip(&grains).map(|(len, &grain)| len.div_ceil(grain)).collect();
    let search =
        Search { problem, target: site.target(), share: share(problem, site), lens, grains };
    let mut best = Shortlist::new(most);
    for_each_split(&units, site.tiles().len(), &mut |parts| {
        let bar = best.bar().unwrap_or((usize::MAX, u64::MAX));
        if let Some((cost, passes, neighbours)) = search.guess(parts, bar) {
            best.offer(cost, || Split {
                parts: parts.to_vec(),
                passes,
                innermost: Some(neighbours),
            });
        }
    });
    best.into_vec()
}

/// The bytes of a tile that a plan may work in.
fn share(problem: &Contraction, site: Site<'_>) -> usize {
    let Contraction { groups, rows, inner, columns, .. } = *problem;
    let largest = groups * (rows * columns).max(rows * inner).max(inner * columns);
    let lean = (LEAN_FACTOR * PARTIAL_BYTES * largest / site.tiles().len()).max(LEAST_LEAN_BYTES);
    site.scope.planning_bytes.min(if problem.is_lean { lean } else { usize::MAX })
}

/// A split's bytes over the memory share, and its cycles.
type Cost = (usize, u64);

struct Search<'a> {
    problem: &'a Contraction,
    target: &'a Target,
    /// The memory share, in bytes.
    share: usize,
    lens: Vec<usize>,
    grains: Vec<usize>,
}

impl Search<'_> {
    /// The largest block's length along a dimension.
    fn size(&self, split: &[usize], dim: usize) -> usize {
        (self.lens[dim].div_ceil(self.grains[dim] * split[dim]) * self.grains[dim])
            .min(self.lens[dim])
    }

    /// The cost, the passes, and the dimension whose tiles should be neighbours. `None` if the split
    /// cannot beat `best`.
    fn guess(&self, split: &[usize], best: Cost) -> Option<(Cost, usize, usize)> {
        let (Self { problem, target, .. }, axes) = (self, self.problem.field.len());
        let mut sizes = problem.sizes(|dim| self.size(split, dim));
        let beats = |cycles: u64| best.0 > 0 || cycles < best.1;
        if !beats(cycles::least(target, problem.dtype, &sizes)) {
            return None;
        }
        let (bytes, used) = (problem.dtype.tile_bytes(), split.iter().product::<usize>());
        let shares: usize = split[INNER..FIELD + axes].iter().product();
        let (left, right, partials) =
            (sizes.left() * bytes, sizes.right() * bytes, sizes.results() * PARTIAL_BYTES);
        if shares > 1 && used * sizes.results() > MAX_ELEMENTS {
            return None;
        }
        let share = self.share;
        let most_passes =
            MAX_PASSES.min(self.lens[INNER].div_ceil(self.grains[INNER]) / split[INNER]);
        let passes =
            (left + right).div_ceil(share.saturating_sub(partials).max(1)).clamp(1, most_passes);
        let excess = (partials
            + ((left + right) / passes).max(if shares > 1 { partials } else { 0 }))
        .saturating_sub(share);
        sizes.inner = sizes.inner.div_ceil(passes);

        // Neighbouring tiles that share an operand receive it at double width.
        let saving = |dim: usize, bytes: usize| {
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
            |port: usize, sent: usize| guess_cycles(target, port as f64, sent as f64, used) as u64;
        let sharing = split[ROW] * split[FIELD + axes..].iter().product::<usize>();
        let multicast = MULTICAST_LOAD * (left * (used / split[COLUMN]) + right * (used / sharing));
        let receiving = receive((left + right - saved) / passes, multicast / passes);
        let all_passes = |kernel: u64| passes as u64 * (receiving + kernel);
        let least = all_passes(cycles::least(target, problem.dtype, &sizes));
        if excess > best.0 || !beats(least) {
            return None;
        }
        let summed = sizes.results().div_ceil(shares).max(CHANNEL_GRAIN.min(sizes.results()));
        let summing = match shares {
            1 => 0,
            _ => {
                receive(summed * shares * PARTIAL_BYTES, partials * used)
                    + combine_estimate(target, summed, shares, DType::F32).cycles()
            }
        };
        if !beats(least + summing) {
            return None;
        }
        let kernel = cycles::estimate(target, problem.dtype, &sizes, [false; 2]);
        let casts = problem.dtype.is_half() && shares == 1;
        let cast = if casts {
            cycles::with_cast(kernel.clone(), target, &sizes).cycles() - kernel.cycles()
        } else {
            0
        };
        Some(((excess, all_passes(kernel.cycles()) + summing + cast), passes, neighbours))
    }
}
