//! The order in which deployments are tried. Each arrangement of the IPUs gets a rough search for its size,
//! and the best are then polished one change at a time.

use super::polish::polish;
use super::relief::{Change, Found, WORTH_FITTING, make_fit, rate_of};
use super::space::{Arrangement, Deployment, Saving, Weights};
use super::trials::{Outcome, Trials};
use crate::error::Result;

/// An arrangement is given up if it has under this share of the best rate, at the size of the best.
const WORTH_SIZING: f64 = 0.6;
/// Stages that stream their weights are not widened if they have under this share of the best rate.
const WORTH_WIDENING: f64 = 0.25;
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
    let mut leaders = try_spans(trials, Weights::AsGiven, 0)?;
    if trials.space.may_offload {
        let replicas = replicas_without_streaming(&leaders, trials.space.tile_bytes);
        leaders.extend(try_spans(trials, Weights::Offloaded, replicas)?);
    }
    leaders.sort_by(|a, b| b.costed.rate.total_cmp(&a.costed.rate));
    let best = fastest_rate(&leaders);
    for leader in leaders.into_iter().take(POLISHED) {
        if leader.costed.rate >= WORTH_POLISHING * best {
            polish(trials, leader)?;
        }
    }
    Ok(())
}

/// The most replicas that have no need to stream their weights, as those leave room for a good size.
fn replicas_without_streaming(leaders: &[Found], tile_bytes: u64) -> usize {
    let roomy = leaders.iter().filter(|found| 2 * found.costed.held.weights < tile_bytes);
    roomy.map(|found| found.deployment.arrangement.replicas).max().unwrap_or(0)
}

/// The best of each arrangement that has more than so many replicas.
fn try_spans(trials: &mut Trials<'_>, weights: Weights, replicas: usize) -> Result<Vec<Found>> {
    let mut leaders = Vec::new();
    for span in trials.space.spans() {
        let mut arrangements = trials.space.arrangements(span, weights);
        arrangements.retain(|arrangement| arrangement.replicas > replicas);
        let before = fastest_rate(&leaders);
        leaders.extend(try_stages(trials, &arrangements)?);
        let after = fastest_rate(&leaders);
        // Wider stages only send more over the links.
        if after > 0.0 && (after <= before || after < WORTH_WIDENING * trials.best_rate()) {
            break;
        }
    }
    Ok(leaders)
}

fn fastest_rate(found: &[Found]) -> f64 {
    found.iter().map(|found| found.costed.rate).fold(0.0, f64::max)
}

/// The best of each of some arrangements with one span.
fn try_stages(trials: &mut Trials<'_>, arrangements: &[Arrangement]) -> Result<Vec<Found>> {
    let mut leaders = Vec::new();
    let mut misses = 0;
    for &arrangement in arrangements {
        let before = trials.best_rate();
        leaders.extend(find_size(trials, arrangement)?);
        let Some(leader) = trials.leader() else { continue };
        // It has fewer IPUs to a replica than the leader, so it may only have lacked memory.
        let is_cramped = leader.arrangement.weights == arrangement.weights
            && leader.arrangement.replicas < arrangement.replicas;
        if trials.best_rate() > before {
            misses = 0;
        } else if !is_cramped {
            misses += 1;
        }
        if misses == if arrangement.span == 1 { PATIENCE } else { 1 } {
            break;
        }
    }
    Ok(leaders)
}

/// Starts at the size of the best so far, and goes up by doublings, or else down.
fn find_size(trials: &mut Trials<'_>, arrangement: Arrangement) -> Result<Option<Found>> {
    let Some(first) = first_to_try(trials, arrangement)? else { return Ok(None) };
    let mut best = make_fit(trials, Change::to(first.clone()), None)?;
    // Streamed weights leave room for a larger size, and need it, so a leader that holds them is no guide.
    let is_like_leader =
        trials.leader().is_some_and(|leader| leader.arrangement.weights == arrangement.weights);
    let least_rate = WORTH_SIZING * trials.best_rate();
    if best.is_some() && is_like_leader && trials.outcome(&first)?.is_under(least_rate) {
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
    if let Some(leader) = trials.leader() {
        first.size = space.size_up_to(arrangement, leader.size).unwrap_or(1);
        // A size that needs recomputation there needs it here too, and its cuts are poor without.
        if leader.savings.contains(&Saving::Recompute) {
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

/// At twice or four times the size, if that is faster. Far from the limit of memory, the larger is tried first.
fn larger(trials: &mut Trials<'_>, from: &Found) -> Result<Option<Found>> {
    let gains = |found: &Found| found.costed.rate >= WORTH_DOUBLING * from.costed.rate;
    let is_roomy = trials.space.tile_bytes > 2 * from.costed.max_tile_bytes;
    if is_roomy && let Some(found) = scaled(trials, from, 4)?.filter(gains) {
        return Ok(Some(found));
    }
    match scaled(trials, from, 2)? {
        // Plans change with the size, so the rate may dip and then rise again.
        Some(twice)
            if !gains(&twice) && twice.costed.rate >= WORTH_POLISHING * trials.best_rate() =>
        {
            Ok(scaled(trials, &twice, 2)?.filter(gains))
        }
        twice => Ok(twice.filter(gains)),
    }
}

fn scaled(trials: &mut Trials<'_>, from: &Found, factor: usize) -> Result<Option<Found>> {
    let deployment = from.deployment.clone();
    let Some(size) = trials.space.size_from(deployment.arrangement, factor * deployment.size)
    else {
        return Ok(None);
    };
    make_fit(trials, Change::to(Deployment { size, ..deployment }), Some(from))
}
