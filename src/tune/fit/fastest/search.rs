//! The order in which deployments are tried. Each arrangement of the IPUs gets a rough search for its size,
//! and the best are then polished one change at a time.

use super::polish::polish;
use super::relief::{Change, Found, WORTH_FITTING, make_fit, rate_of};
use super::space::{Arrangement, Deployment, Saving};
use super::trials::{Outcome, Trials};
use crate::error::Result;

/// An arrangement is given up if it has under this share of the best rate, at the size of the best.
const WORTH_SIZING: f64 = 0.6;
/// The largest size that is tried in search of one that the model takes.
const MAX_FIRST_SIZE: usize = 4096;
/// A size is doubled for as long as that gains this much.
const WORTH_DOUBLING: f64 = 1.01;
/// More stages are tried until so many counts in a row have gained nothing.
const PATIENCE: usize = 2;
/// So many arrangements are polished, if they have this share of the best rate.
const POLISHED: usize = 2;
const WORTH_POLISHING: f64 = 0.9;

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
    let Some(first) = first_to_try(trials, arrangement)? else { return Ok(None) };
    let mut best = make_fit(trials, Change::to(first.clone()), None)?;
    if best.is_some() && trials.outcome(&first)?.is_under(WORTH_SIZING * trials.best_rate()) {
        return Ok(best);
    }
    while let Some(from) = &best
        && let Some(larger) = larger(trials, from)?
    {
        best = Some(larger);
    }
    if best.as_ref().is_some_and(|best| best.deployment.size > first.size) {
        return Ok(best);
    }
    let mut size = first.size;
    while let Some(half) = trials.space.size_up_to(arrangement, size / 2) {
        size = half;
        let plain = trials.space.plain(arrangement, size);
        let smaller = make_fit(trials, Change::to(plain.clone()), best.as_ref())?;
        if rate_of(smaller.as_ref()) > rate_of(best.as_ref()) {
            best = smaller;
        } else if best.is_some()
            || trials.outcome(&plain)?.is_under(WORTH_FITTING * trials.best_rate())
        {
            break;
        }
    }
    Ok(best)
}

/// `None` if the model refuses every size in this arrangement.
fn first_to_try(trials: &mut Trials<'_>, arrangement: Arrangement) -> Result<Option<Deployment>> {
    let space = trials.space;
    let mut first = space.plain(arrangement, 1);
    if let Some(leader) = trials.finalists.first().filter(|leader| leader.profile.memory.fits) {
        first.size = space.size_up_to(arrangement, leader.deployment.size).unwrap_or(1);
        // A size that needs recomputation there needs it here too, and its cuts are poor without.
        if leader.deployment.savings.contains(&Saving::Recompute) {
            first = first.with(Saving::Recompute);
        }
    }
    // A model may refuse small sizes, and a global batch may then need too many micro-batches.
    while matches!(trials.outcome(&first)?, Outcome::Refused) {
        match space.size_from(arrangement, 2 * first.size) {
            Some(size) if size <= MAX_FIRST_SIZE => first.size = size,
            _ => return Ok(None),
        }
    }
    Ok(Some(first))
}

/// At twice the size, if that is faster. Far from the limit of memory, four times the size is tried first.
fn larger(trials: &mut Trials<'_>, from: &Found) -> Result<Option<Found>> {
    let Found { deployment, costed } = from;
    let is_roomy = trials.space.tile_bytes > 2 * costed.max_tile_bytes;
    let factors: &[usize] = if is_roomy { &[4, 2] } else { &[2] };
    for factor in factors {
        if let Some(size) = trials.space.size_from(deployment.arrangement, factor * deployment.size)
            && let resized = Change::to(Deployment { size, ..deployment.clone() })
            && let Some(found) = make_fit(trials, resized, Some(from))?
            && found.costed.rate >= WORTH_DOUBLING * costed.rate
        {
            return Ok(Some(found));
        }
    }
    Ok(None)
}
