//! The order in which deployments are tried. Each arrangement of the IPUs gets a rough search for its size,
//! and the best are then polished one change at a time.

use super::space::{Arrangement, Deployment, Saving};
use super::trials::{Costed, Outcome, Trials};
use crate::error::Result;

/// Saving memory takes time. So what does not fit is given up if it has under these shares of the best rate,
/// and of the rate of the deployment that it is a change to.
const WORTH_FITTING: f64 = 0.8;
const WORTH_FITTING_A_CHANGE: f64 = 0.97;
/// An arrangement is given up if it has under this share of the best rate, at the size of the best.
const WORTH_SIZING: f64 = 0.6;
/// The largest size that is tried in search of one that the model takes.
const MAX_FIRST_SIZE: usize = 4096;
/// A size is doubled for as long as that gains this much.
const WORTH_DOUBLING: f64 = 1.01;
/// A change is kept if it gains this much.
const WORTH_CHANGING: f64 = 1.001;
/// More stages are tried until so many counts in a row have gained nothing.
const PATIENCE: usize = 2;
/// So many arrangements are polished, if they have this share of the best rate, each for so many costings.
const POLISHED: usize = 2;
const WORTH_POLISHING: f64 = 0.9;
const POLISHING_COSTINGS: usize = 14;
/// I/O tiles are tried if this share of the time goes to waiting for transfers.
const WORTH_OVERLAPPING: f64 = 0.02;

/// A deployment that fits.
#[derive(Clone)]
struct Found {
    deployment: Deployment,
    costed: Costed,
}

fn rate_of(found: Option<&Found>) -> f64 {
    found.map_or(0.0, |found| found.costed.rate)
}

pub(super) fn search(trials: &mut Trials<'_>) -> Result<()> {
    let mut leaders: Vec<Found> = Vec::new();
    for span in trials.space.spans() {
        let before = trials.best_rate();
        leaders.extend(try_stages(trials, span)?);
        // Wider stages only send more over the links.
        if before > 0.0 && trials.best_rate() <= before {
            break;
        }
    }
    leaders.sort_by(|a, b| b.costed.rate.total_cmp(&a.costed.rate));
    let best = rate_of(leaders.first());
    for leader in leaders.into_iter().take(POLISHED) {
        if leader.costed.rate >= WORTH_POLISHING * best {
            polish(trials, leader)?;
        }
    }
    Ok(())
}

/// The best of each arrangement with this span.
fn try_stages(trials: &mut Trials<'_>, span: usize) -> Result<Vec<Found>> {
    let mut leaders = Vec::new();
    let mut misses = 0;
    for arrangement in trials.space.arrangements(span) {
        let before = trials.best_rate();
        leaders.extend(find_size(trials, arrangement)?);
        misses = if before > 0.0 && trials.best_rate() <= before { misses + 1 } else { 0 };
        if misses == if span == 1 { PATIENCE } else { 1 } {
            break;
        }
    }
    Ok(leaders)
}

/// Starts at the size of the best so far, and goes up by doublings, or else down.
fn find_size(trials: &mut Trials<'_>, arrangement: Arrangement) -> Result<Option<Found>> {
    let sizes = trials.space.sizes(arrangement);
    let at_most = |most: usize| sizes.iter().copied().rfind(|&size| size <= most);
    let at_least = |least: usize| sizes.iter().copied().find(|&size| size >= least);
    let leader = trials.finalists.first().filter(|leader| leader.profile.memory.fits);
    let mut start = at_most(leader.map_or(1, |leader| leader.deployment.size)).unwrap_or(1);
    // A size that needs recomputation there needs it here too, and its cuts are poor without.
    let recomputes =
        leader.is_some_and(|leader| leader.deployment.savings.contains(&Saving::Recompute));
    let space = trials.space;
    let at_first = |size| {
        let plain = space.plain(arrangement, size);
        if recomputes { with_saving(&plain, Saving::Recompute) } else { plain }
    };
    // A model may refuse small sizes, and a global batch may then need too many micro-batches.
    while matches!(trials.outcome(&at_first(start))?, Outcome::Refused) {
        let Some(size) = at_least(2 * start).filter(|&size| size <= MAX_FIRST_SIZE) else {
            return Ok(None);
        };
        start = size;
    }
    let first = at_first(start);
    let mut best = make_fit(trials, Change::to(first.clone()), None)?;
    if best.is_some() && is_under(trials.outcome(&first)?, WORTH_SIZING * trials.best_rate()) {
        return Ok(best);
    }
    while let Some(from) = &best {
        // Far from the limit of memory, a longer stride is tried first.
        let is_roomy = trials.space.tile_bytes > 2 * from.costed.max_tile_bytes;
        let mut larger = None;
        for factor in if is_roomy { &[4, 2][..] } else { &[2] } {
            let Some(size) = at_least(factor * from.deployment.size) else { continue };
            larger = make_fit(
                trials,
                Change::to(Deployment { size, ..from.deployment.clone() }),
                Some(from),
            )?;
            larger = larger.filter(|found| found.costed.rate >= WORTH_DOUBLING * from.costed.rate);
            if larger.is_some() {
                break;
            }
        }
        if larger.is_none() {
            break;
        }
        best = larger;
    }
    if best.as_ref().is_some_and(|best| best.deployment.size > start) {
        return Ok(best);
    }
    let mut size = start;
    while let Some(half) = at_most(size / 2) {
        size = half;
        let plain = trials.space.plain(arrangement, size);
        let smaller = make_fit(trials, Change::to(plain.clone()), best.as_ref())?;
        if rate_of(smaller.as_ref()) > rate_of(best.as_ref()) {
            best = smaller;
        } else if best.is_some()
            || is_under(trials.outcome(&plain)?, WORTH_FITTING * trials.best_rate())
        {
            break;
        }
    }
    Ok(best)
}

fn is_under(outcome: Outcome, rate: f64) -> bool {
    matches!(outcome, Outcome::Costed(costed) if costed.rate < rate)
}

/// A deployment to try, and any saving that must not be used to make it fit.
struct Change {
    deployment: Deployment,
    barred: Option<Saving>,
}

impl Change {
    fn to(deployment: Deployment) -> Self {
        Self { deployment, barred: None }
    }
}

/// Adds savings of memory until the deployment fits, unless it is too far behind `from` or the best.
fn make_fit(
    trials: &mut Trials<'_>,
    change: Change,
    from: Option<&Found>,
) -> Result<Option<Found>> {
    let Some(mut deployment) = trials.with_enough_io_tiles(change.deployment) else {
        return Ok(None);
    };
    let least_rate =
        (WORTH_FITTING * trials.best_rate()).max(WORTH_FITTING_A_CHANGE * rate_of(from));
    // A lower share is tried again only while each has lowered the peak.
    let mut peak_at_a_higher_share = u64::MAX;
    loop {
        let is_unused = |saving: &Saving| {
            Some(*saving) != change.barred && !deployment.savings.contains(saving)
        };
        let mut unused: Vec<_> =
            trials.space.savings(deployment.arrangement).filter(is_unused).collect();
        let smaller = match trials.outcome(&deployment)? {
            Outcome::Costed(costed) if costed.excess_bytes == 0 => {
                return Ok(Some(Found { deployment, costed }));
            }
            Outcome::Costed(costed) if costed.rate >= least_rate => {
                let wanted = costed.held.scratch.saturating_sub(costed.excess_bytes);
                let mut lower = None;
                if costed.max_tile_bytes < peak_at_a_higher_share {
                    lower = trials.space.share_within(&deployment, wanted);
                }
                // A smaller size is faster than streaming weights or state, if there is such a size.
                if deployment.size > 1 && !deployment.savings.contains(&Saving::OffloadWeights) {
                    unused.retain(|&saving| saving < Saving::OffloadState);
                }
                let smaller = relieved(&deployment, &costed, lower, &unused);
                if smaller.as_ref().is_some_and(|smaller| smaller.share != deployment.share) {
                    peak_at_a_higher_share = costed.max_tile_bytes;
                }
                smaller
            }
            Outcome::TooLarge => {
                let lasting = unused.into_iter().find(|&saving| saving != Saving::Recompute);
                lasting.map(|saving| with_saving(&deployment, saving))
            }
            _ => None,
        };
        let Some(smaller) = smaller else { return Ok(None) };
        deployment = smaller;
    }
}

fn with_saving(deployment: &Deployment, saving: Saving) -> Deployment {
    let mut changed = deployment.clone();
    changed.savings.insert(saving);
    changed
}

/// One more way to save memory, by what the fullest tile holds. It takes the first that would do, along with
/// those before it, and so passes over the slowest unless they are needed.
fn relieved(
    deployment: &Deployment,
    costed: &Costed,
    at_a_lower_share: Option<Deployment>,
    unused: &[Saving],
) -> Option<Deployment> {
    let held = costed.held;
    let mut ways = Vec::new();
    ways.extend(at_a_lower_share.map(|lower| (held.scratch, lower)));
    for &saving in unused {
        let frees = match saving {
            Saving::ShardOptimizer | Saving::OffloadOptimizer => held.optimizer,
            Saving::Recompute => held.activations,
            Saving::OffloadState => held.state,
            Saving::OffloadWeights => held.weights,
        };
        ways.push((frees, with_saving(deployment, saving)));
    }
    // None frees all that it could, so there is a margin.
    let wanted = costed.excess_bytes.saturating_add(costed.excess_bytes / 2);
    let mut freed = 0;
    let enough = ways.iter().position(|(frees, _)| {
        freed += frees;
        freed >= wanted
    });
    if freed < costed.excess_bytes {
        return None;
    }
    ways.truncate(enough.map_or(ways.len(), |last| last + 1));
    ways.into_iter().max_by_key(|&(frees, _)| frees).map(|(_, changed)| changed)
}

fn polish(trials: &mut Trials<'_>, mut best: Found) -> Result<()> {
    let most = trials.costed.len() + POLISHING_COSTINGS;
    let mut next = 0;
    let mut failures = 0;
    // It goes round the kinds of change, so that each gets a turn before any gets a second.
    while trials.costed.len() < most {
        let mut neighbours = neighbours(trials, &best);
        if failures >= neighbours.len() {
            break;
        }
        next %= neighbours.len();
        let change = neighbours.swap_remove(next);
        next += 1;
        failures += 1;
        if let Some(found) = make_fit(trials, change, Some(&best))?
            && found.costed.rate > WORTH_CHANGING * best.costed.rate
        {
            best = found;
            failures = 0;
        }
    }
    Ok(())
}

/// The likeliest to gain come first.
fn neighbours(trials: &Trials<'_>, Found { deployment, costed }: &Found) -> Vec<Change> {
    let space = trials.space;
    let sizes = space.sizes(deployment.arrangement);
    let resized = |places: isize| {
        let place = sizes.binary_search(&deployment.size).ok()?.checked_add_signed(places)?;
        let resized = Deployment { size: *sizes.get(place)?, ..deployment.clone() };
        (!trials.is_past_a_miss(&resized)).then_some(resized)
    };
    let reshared = |places| space.lower_share(deployment, places);

    let mut neighbours = Vec::new();
    let counts = space.io_tiles(deployment.arrangement);
    let more = counts.iter().find(|&&tiles| tiles > deployment.io_tiles);
    if let Some(&io_tiles) = more.filter(|_| costed.waiting >= WORTH_OVERLAPPING) {
        // The I/O tiles may have room only for smaller micro-batches.
        let sizes = sizes.iter().rev().filter(|&&size| size <= deployment.size);
        let mut overlapped = sizes.map(|&size| Deployment { size, io_tiles, ..deployment.clone() });
        neighbours.extend(
            overlapped.find_map(|tried| trials.with_enough_io_tiles(tried)).map(Change::to),
        );
    }
    for &saving in deployment.savings.iter().rev() {
        let mut without = deployment.clone();
        without.savings.remove(&saving);
        neighbours.push(Change { deployment: without, barred: Some(saving) });
    }
    let others =
        [resized(2), resized(-2), reshared(1), resized(1), resized(-1), reshared(-1), reshared(3)];
    neighbours.extend(others.into_iter().flatten().map(Change::to));
    neighbours
}
