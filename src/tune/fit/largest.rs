//! The largest size of a dimension that fits. Memory is roughly linear in a size, so the search
//! follows a line to an edge. Plans change with the size, so it then looks past that edge.

use super::probes::{Axis, Fit, Probe, Probes, Watcher};
use crate::error::{Result, invalid};
use crate::model::graph::Dim;
use crate::model::settings::{Entry, Setting};
use crate::simulation::{Simulation, Values};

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
    values: Values,
    watcher: Watcher<'_>,
) -> Result<Fit> {
    if let Some(input) = inputs_that_fix(simulation, dim).next() {
        let error = invalid!("the values of `{input}` fix the size of `{dim}`; leave them out");
        return Err(error.at(&simulation.path));
    }
    let axis =
        Axis { settings: &|size| vec![simulation.size_setting(dim, size)], more_is_better: true };
    let mut probes = Probes::new(simulation, axis, values, watcher)?;
    let searched = search(&mut probes, simulation.settings().dims.get(dim).copied());
    let mut fit = probes.finish(searched, |errors| errors.into_iter().next())?;
    fit.dim = Some(dim.to_owned());
    Ok(fit)
}

impl Simulation {
    /// What gives `dim` a size. A language model's `context` and `batch` are no dimensions of its file.
    pub(crate) fn size_setting(&self, dim: &str, size: usize) -> Setting {
        let has_context = self.settings().context.is_some();
        match dim {
            "context" if self.dims().iter().all(|&(name, _)| name != dim) => Setting::Context(size),
            "batch" if has_context => Setting::Batch(size),
            _ => Setting::Dim(Entry::new(dim, size)),
        }
    }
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
        .filter(|name| simulation.settings().values.contains_key(*name))
}

/// `own` is the size that a scenario gives.
fn search(probes: &mut Probes<'_>, own: Option<usize>) -> Result<()> {
    let shares = probes.shares.clone();
    for size in (0..=MAX_FIRST_POWER).map(|power| 1 << power).chain(own.filter(|&size| size > 0)) {
        if probes.peak(size, shares[0])?.is_some() {
            return search_from(probes, size, &shares);
        }
    }
    Ok(())
}

/// `first` is a small size that the model takes.
fn search_from(probes: &mut Probes<'_>, first: usize, shares: &[f64]) -> Result<()> {
    // The usual share gets a whole search, so that a free share never does worse than that one.
    climb(probes, shares[0], ROUGHLY)?;
    look_ahead(probes, first, shares[0])?;
    for &share in &shares[1..] {
        // One miss does not rule a share out.
        let miss = edge(probes).unwrap_or(first);
        let farther = sizes_past(miss).skip(LOOK_AHEAD / 2).step_by(2);
        for size in [miss].into_iter().chain(farther).filter(|&size| size <= MAX_SIZE) {
            if probes.fits(size, share)? {
                climb(probes, share, ROUGHLY)?;
                break;
            }
        }
    }
    let Some((_, share)) = probes.best() else { return Ok(()) };
    look_ahead(probes, first, share)?;
    climb(probes, share, EXACTLY)?;
    // A lower share is slower, so the answer gets the highest that it can.
    if let Some((size, _)) = probes.best() {
        probes.fits_at_any_share(size)?;
    }
    Ok(())
}

/// The first size known to miss past the best, at the share of the best.
fn edge(probes: &Probes<'_>) -> Option<usize> {
    let (best, share) = probes.best()?;
    let misses = probes.done.iter().filter(|probe| probe.share == share && probe.value > best);
    Some(misses.map(|probe| probe.value).min().unwrap_or(best + 1))
}

/// Goes on until none of the sizes past the edge fits.
fn look_ahead(probes: &mut Probes<'_>, first: usize, share: f64) -> Result<()> {
    'edges: loop {
        for size in sizes_past(edge(probes).unwrap_or(first)) {
            if probes.fits(size, share)? {
                climb(probes, share, ROUGHLY)?;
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
    (1..=LOOK_AHEAD)
        .rev()
        .map(move |nth| (miss / step + nth) * step)
        .filter(|&size| size <= MAX_SIZE)
}

/// A size, and the bytes on the fullest tile with it.
#[derive(Clone, Copy, Default, PartialEq)]
struct Point {
    size: usize,
    bytes: u64,
}

/// From the largest size that is known to fit at this share, to within one part in `parts` of a miss.
fn climb(probes: &mut Probes<'_>, share: f64, parts: usize) -> Result<()> {
    let room = probes.tile_bytes;
    let point =
        |probe: &Probe| Some(Point { size: probe.value, bytes: *probe.peak.as_ref().ok()? });
    let mut gaps = Vec::new();
    loop {
        let mut known: Vec<_> = probes.done.iter().filter(|probe| probe.share == share).collect();
        known.sort_by_key(|probe| probe.value);
        let fitting: Vec<_> =
            known.iter().copied().filter_map(point).filter(|point| point.bytes <= room).collect();
        let Some(&fit) = fitting.last() else { return Ok(()) };
        let size = match known.iter().find(|probe| probe.value > fit.size) {
            None if fit.size >= MAX_SIZE => return Ok(()),
            None => extrapolated(fitting[0], fit, room),
            Some(miss) => {
                let gap = miss.value - fit.size;
                let precision = (fit.size / parts).max(1);
                if gap <= precision {
                    return Ok(());
                }
                // Memory rises in steps, on which a line only creeps.
                let creeps = gaps.iter().rev().nth(1).is_some_and(|&earlier| 2 * gap > earlier);
                gaps.push(gap);
                let on_the_line = if creeps {
                    None
                } else {
                    point(miss).and_then(|miss| crossing(fit, miss, room))
                };
                let margin = precision.min(gap / 2);
                on_the_line
                    .unwrap_or(fit.size + gap / 2)
                    .clamp(fit.size + margin, miss.value - margin)
            }
        };
        probes.peak(size, share)?;
    }
}

/// The next size to try, from the smallest and the largest that fit, while none is known to miss.
fn extrapolated(smallest: Point, largest: Point, room: u64) -> usize {
    // With one point, the line goes through zero. Sizes that are close give no slope to trust.
    let (from, growth) = if smallest == largest {
        (Point::default(), MAX_GROWTH)
    } else {
        (smallest, (2 * largest.size / smallest.size).min(MAX_GROWTH))
    };
    let least = largest.size + 1 + largest.size / LOOK_AHEAD;
    crossing(from, largest, room)
        .unwrap_or(usize::MAX)
        .clamp(least, largest.size.saturating_mul(growth))
        .min(MAX_SIZE)
}

/// The size at which the line through two points reaches `room`, if it rises.
fn crossing(small: Point, large: Point, room: u64) -> Option<usize> {
    let rise = large.bytes.checked_sub(small.bytes).filter(|&rise| rise > 0)?;
    let run = (large.size - small.size) as u128 * u128::from(room.saturating_sub(small.bytes));
    usize::try_from(small.size as u128 + run / u128::from(rise)).ok()
}
