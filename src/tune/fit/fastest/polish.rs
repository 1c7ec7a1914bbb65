//! Improving a deployment one change at a time.

use super::relief::{Change, Found, make_fit};
use super::space::Deployment;
use super::trials::Trials;
use crate::error::Result;

/// A change is kept if it gains this much.
const WORTH_CHANGING: f64 = 1.001;
/// The most costings for one deployment.
const POLISHING_COSTINGS: usize = 14;
/// I/O tiles are tried if this share of the time goes to waiting for transfers.
const WORTH_OVERLAPPING: f64 = 0.02;

pub(super) fn polish(trials: &mut Trials<'_>, mut best: Found) -> Result<()> {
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
