//! The order in which deployments are tried. Each arrangement of the IPUs gets a rough search for its size,
//! and the best are then polished one change at a time.

use super::space::{Arrangement, Deployment, Saving};
use super::trials::{Costed, Outcome, Trials};
use crate::error::Result;

/// Saving memory takes time. So what does not fit is given up if it has under this share of the best rate.
const WORTH_FITTING: f64 = 0.8;
/// A size is doubled for as long as that gains this much.
const WORTH_DOUBLING: f64 = 1.01;
/// A change is kept if it gains this much.
const WORTH_CHANGING: f64 = 1.001;
/// More stages are tried until so many counts in a row have gained nothing.
const PATIENCE: usize = 2;
/// So many arrangements are polished, if they have this share of the best rate, each for so many costings.
const POLISHED: usize = 2;
const WORTH_POLISHING: f64 = 0.9;
const POLISHING_COSTINGS: usize = 24;
/// I/O tiles are tried if this share of the time goes to waiting for transfers.
const WORTH_OVERLAPPING: f64 = 0.02;
/// Places among the shares that make a halving.
const HALVING: isize = 2;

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
    let start = at_most(leader.map_or(1, |leader| leader.deployment.size)).unwrap_or(1);

    let mut best = make_fit(trials, trials.space.plain(arrangement, start), None)?;
    while let Some(from) = &best {
        // Far from the limit of memory, a larger stride is safe.
        let is_roomy =
            trials.finalists[0].profile.target.tile_bytes > 3 * from.costed.max_tile_bytes;
        let factor = if is_roomy { 4 } else { 2 };
        let Some(size) = at_least(factor * from.deployment.size) else { break };
        let larger = make_fit(trials, Deployment { size, ..from.deployment.clone() }, None)?;
        if rate_of(larger.as_ref()) < WORTH_DOUBLING * from.costed.rate {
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
        let smaller = make_fit(trials, plain.clone(), None)?;
        if rate_of(smaller.as_ref()) > rate_of(best.as_ref()) {
            best = smaller;
        } else if best.is_some() || is_hopeless(trials.outcome(&plain)?, trials.best_rate()) {
            break;
        }
    }
    Ok(best)
}

fn is_hopeless(outcome: Outcome, best_rate: f64) -> bool {
    matches!(outcome, Outcome::Costed(costed) if costed.rate < WORTH_FITTING * best_rate)
}

/// Adds savings of memory, other than `barred`, until the deployment fits.
fn make_fit(
    trials: &mut Trials<'_>,
    mut deployment: Deployment,
    barred: Option<Saving>,
) -> Result<Option<Found>> {
    loop {
        let unused = trials.space.savings(deployment.arrangement);
        let mut unused = unused
            .filter(|&saving| Some(saving) != barred && !deployment.savings.contains(&saving))
            .collect::<Vec<_>>();
        let outcome = trials.outcome(&deployment)?;
        let smaller = match outcome {
            Outcome::Costed(costed) if costed.excess_bytes == 0 => {
                return Ok(Some(Found { deployment, costed }));
            }
            _ if is_hopeless(outcome, trials.best_rate()) => None,
            Outcome::Costed(costed) => relieved(trials, &deployment, &costed, &unused),
            Outcome::TooLarge => {
                unused.retain(|&saving| saving != Saving::Recompute);
                unused.first().map(|&saving| with_saving(&deployment, saving))
            }
            Outcome::TooSlow | Outcome::Refused => None,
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
    trials: &Trials<'_>,
    deployment: &Deployment,
    costed: &Costed,
    unused: &[Saving],
) -> Option<Deployment> {
    let held = costed.held;
    let mut ways = Vec::new();
    if let Some(lower) = trials.space.lower_share(deployment, HALVING) {
        ways.push((held.scratch, lower));
    }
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

/// A single change, and the saving that it takes away.
struct Neighbour {
    deployment: Deployment,
    barred: Option<Saving>,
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
        let Neighbour { deployment, barred } = neighbours.swap_remove(next);
        next += 1;
        failures += 1;
        if let Some(found) = make_fit(trials, deployment, barred)?
            && found.costed.rate > WORTH_CHANGING * best.costed.rate
        {
            best = found;
            failures = 0;
        }
    }
    Ok(())
}

/// The likeliest to gain come first.
fn neighbours(trials: &Trials<'_>, Found { deployment, costed }: &Found) -> Vec<Neighbour> {
    let space = trials.space;
    let sizes = space.sizes(deployment.arrangement);
    let resized = |places: isize| {
        let place = sizes.binary_search(&deployment.size).ok()?.checked_add_signed(places)?;
        Some(Deployment { size: *sizes.get(place)?, ..deployment.clone() })
    };
    let plain = |deployment| Neighbour { deployment, barred: None };

    let mut neighbours = Vec::new();
    let counts = space.io_tiles(deployment.arrangement);
    let more = counts.iter().find(|&&tiles| tiles > deployment.io_tiles);
    if let Some(&io_tiles) = more.filter(|_| costed.waiting >= WORTH_OVERLAPPING) {
        neighbours.push(plain(Deployment { io_tiles, ..deployment.clone() }));
    }
    for &saving in deployment.savings.iter().rev() {
        let mut without = deployment.clone();
        without.savings.remove(&saving);
        neighbours.push(Neighbour { deployment: without, barred: Some(saving) });
    }
    neighbours.extend([2, -2].into_iter().filter_map(resized).map(plain));
    let reshared = |places| space.lower_share(deployment, places);
    neighbours.extend([-1, 1].into_iter().filter_map(reshared).map(plain));
    neighbours.extend([1, -1, 4, -4].into_iter().filter_map(resized).map(plain));
    neighbours.extend([-2, 2, 3].into_iter().filter_map(reshared).map(plain));
    neighbours
}
