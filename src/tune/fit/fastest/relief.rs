//! Making a deployment fit, by the savings of memory that cost least time.

use super::space::{Deployment, Saving, Weights};
use super::trials::{Costed, Outcome, Trials};
use crate::error::Result;

/// Saving memory takes time. So what does not fit is given up if it has under these shares of the best rate,
/// and of the rate of the deployment that it is a change to.
pub(super) const WORTH_FITTING: f64 = 0.8;
const WORTH_FITTING_A_CHANGE: f64 = 0.97;

/// A deployment that fits.
#[derive(Clone)]
pub(super) struct Found {
    pub(super) deployment: Deployment,
    pub(super) costed: Costed,
}

pub(super) fn rate_of(found: Option<&Found>) -> f64 {
    found.map_or(0.0, |found| found.costed.rate)
}

/// A deployment to try, and any saving that must not be used to make it fit.
pub(super) struct Change {
    pub(super) deployment: Deployment,
    pub(super) barred: Option<Saving>,
}

impl Change {
    pub(super) fn to(deployment: Deployment) -> Self {
        Self { deployment, barred: None }
    }
}

/// Adds savings of memory until the deployment fits, unless it is too far behind `from` or the best.
pub(super) fn make_fit(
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
        // A smaller size is faster than streaming the state, if there is such a size.
        if deployment.size > 1 && deployment.arrangement.weights == Weights::AsGiven {
            unused.retain(|&saving| saving != Saving::OffloadState);
        }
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
                let smaller = relieved(&deployment, &costed, lower, &unused);
                if smaller.as_ref().is_some_and(|smaller| smaller.share != deployment.share) {
                    peak_at_a_higher_share = costed.max_tile_bytes;
                }
                smaller
            }
            Outcome::TooLarge => {
                let lasting = unused.into_iter().find(|&saving| saving != Saving::Recompute);
                lasting.map(|saving| deployment.with(saving))
            }
            _ => None,
        };
        let Some(smaller) = smaller else { return Ok(None) };
        deployment = smaller;
    }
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
        };
        ways.push((frees, deployment.with(saving)));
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
