//! The largest size of a dimension that fits. Memory is roughly linear in a size, so the search
//! follows a line to an edge. Plans change with the size, so it then looks past that edge.

use super::trials::{Axis, Fit, Trials, Watcher};
use crate::error::{Result, invalid};
use crate::model::graph::Dim;
use crate::simulation::front::Simulation;

/// No tensor has more elements.
const MAX_SIZE: usize = 1 << 30;
/// A line through small sizes says little about large ones, which are slow to cost.
const MAX_GROWTH: usize = 16;
/// A model may refuse small sizes, as a TopK does. Powers of two up to this one are tried.
const MAX_FIRST_POWER: u32 = 12;
/// How many sizes are tried past an edge.
const LOOK_AHEAD: usize = 8;
/// An edge is found to one part in so many. Most are passed later, and only the last need be exact.
const ROUGHLY: usize = 16;
const EXACTLY: usize = usize::MAX;

pub(crate) fn largest(
    simulation: &Simulation,
    dim: &str,
    is_cost_only: bool,
    watcher: Watcher<'_>,
) -> Result<Fit> {
    if let Some(input) = inputs_that_fix(simulation, dim).next() {
        let error = invalid!("the values of `{input}` fix the size of `{dim}`; leave them out");
        return Err(error.at(&simulation.path));
    }
    let axis = Axis { set: &|simulation, size| simulation.dim(dim, size), more_is_better: true };
    let mut trials = Trials::new(simulation, axis, is_cost_only, watcher)?;
    let shares = trials.shares.clone();
    let own = simulation.settings.dims.get(dim).copied();
    for size in (0..=MAX_FIRST_POWER).map(|power| 1 << power).chain(own.filter(|&size| size > 0)) {
        if trials.peak(size, shares[0])?.is_some() {
            search(&mut trials, size, &shares)?;
            break;
        }
    }
    let mut fit = trials.finish(|errors| errors.into_iter().next())?;
    fit.dim = Some(dim.to_owned());
    Ok(fit)
}

/// The inputs whose given values decide the size of `dim`.
pub(crate) fn inputs_that_fix<'a>(
    simulation: &'a Simulation,
    dim: &str,
) -> impl Iterator<Item = &'a str> + use<'a> {
    let dim = Dim::Named(dim.to_owned());
    let sized = simulation.graph.inputs.iter();
    sized
        .filter(move |input| input.shape.iter().flatten().any(|own| *own == dim))
        .map(|input| &*input.name)
        .filter(|name| simulation.settings.values.contains_key(*name))
}

/// `first` is a small size that the model takes.
fn search(trials: &mut Trials<'_>, first: usize, shares: &[f64]) -> Result<()> {
    // The usual share gets a whole search, so that a free share never does worse than that one.
    climb(trials, shares[0], ROUGHLY)?;
    look_ahead(trials, first, shares[0])?;
    for &share in &shares[1..] {
        // One miss does not rule a share out.
        let miss = edge(trials).unwrap_or(first);
        let farther = sizes_past(miss).skip(LOOK_AHEAD / 2).step_by(2);
        for size in [miss].into_iter().chain(farther).filter(|&size| size <= MAX_SIZE) {
            if trials.fits(size, share)? {
                climb(trials, share, ROUGHLY)?;
                break;
            }
        }
    }
    let Some((_, share)) = trials.best() else { return Ok(()) };
    look_ahead(trials, first, share)?;
    climb(trials, share, EXACTLY)?;
    // A lower share is slower, so the answer gets the highest that it can.
    trials.best().map_or(Ok(()), |(size, _)| trials.fits_at_any_share(size).map(drop))
}

/// The first size known to miss past the best, at the share of the best.
fn edge(trials: &Trials<'_>) -> Option<usize> {
    let (best, share) = trials.best()?;
    let misses = trials.done.iter().filter(|trial| trial.share == share && trial.value > best);
    Some(misses.map(|trial| trial.value).min().unwrap_or(best + 1))
}

/// Goes on until none of the sizes past the edge fits.
fn look_ahead(trials: &mut Trials<'_>, first: usize, share: f64) -> Result<()> {
    'edges: loop {
        for size in sizes_past(edge(trials).unwrap_or(first)) {
            if trials.fits(size, share)? {
                climb(trials, share, ROUGHLY)?;
                continue 'edges;
            }
        }
        return Ok(());
    }
}

/// Evenly spaced round sizes, which split best, up to between a quarter and a half beyond a miss;
/// or the very next ones, if it is small. The farthest is first, since a fit there settles the rest.
fn sizes_past(miss: usize) -> impl Iterator<Item = usize> {
    let step = 1 << (miss / (2 * LOOK_AHEAD)).max(1).ilog2();
    (1..=LOOK_AHEAD).rev().map(move |nth| (miss / step + nth) * step).filter(|&it| it <= MAX_SIZE)
}

/// From the largest size that is known to fit at this share, to within one part in `parts` of a miss.
fn climb(trials: &mut Trials<'_>, share: f64, parts: usize) -> Result<()> {
    let mut gaps = Vec::new();
    loop {
        let at_share = trials.done.iter().filter(|trial| trial.share == share);
        let mut known: Vec<_> = at_share.map(|it| (it.value, it.peak.clone().ok())).collect();
        known.sort_unstable();
        let room = trials.tile_bytes;
        let fitting = |&(size, peak): &(usize, Option<u64>)| {
            peak.filter(|&bytes| bytes <= room).map(|bytes| (size, bytes))
        };
        let Some(fit) = known.iter().rev().find_map(fitting) else { return Ok(()) };
        let size = match known.iter().find(|it| it.0 > fit.0) {
            None if fit.0 >= MAX_SIZE => return Ok(()),
            None => {
                // With one point, the line goes through zero.
                let from = known.iter().find_map(fitting).filter(|it| *it != fit);
                let guess = crossing(from.unwrap_or((0, 0)), fit, room).unwrap_or(usize::MAX);
                let least = fit.0 + 1 + fit.0 / LOOK_AHEAD;
                // Sizes that are close give no slope to trust.
                let growth = from.map_or(MAX_GROWTH, |it| (2 * fit.0 / it.0).min(MAX_GROWTH));
                guess.clamp(least, fit.0.saturating_mul(growth)).min(MAX_SIZE)
            }
            Some(&(miss, _)) if miss - fit.0 <= (fit.0 / parts).max(1) => return Ok(()),
            Some(&(miss, peak)) => {
                let gap = miss - fit.0;
                // Memory rises in steps, on which a line only creeps.
                let creeps = gaps.iter().rev().nth(1).is_some_and(|&earlier| 2 * gap > earlier);
                gaps.push(gap);
                let guess = peak.filter(|_| !creeps).and_then(|it| crossing(fit, (miss, it), room));
                let margin = (fit.0 / parts).clamp(1, gap / 2);
                guess.unwrap_or(fit.0 + gap / 2).clamp(fit.0 + margin, miss - margin)
            }
        };
        trials.peak(size, share)?;
    }
}

/// The size at which the line through two sizes and their bytes reaches `room`, if it rises.
fn crossing(small: (usize, u64), large: (usize, u64), room: u64) -> Option<usize> {
    let rise = large.1.checked_sub(small.1).filter(|&rise| rise > 0)?;
    let run = (large.0 - small.0) as u128 * u128::from(room.saturating_sub(small.1));
    usize::try_from(small.0 as u128 + run / u128::from(rise)).ok()
}
