//! The fewest IPUs on which a sharded model fits.

use super::trials::{Axis, Fit, Trials, Watcher};
use crate::error::Result;
use crate::simulation::front::Simulation;

/// How many counts are tried beside one that misses. More stages can need more memory, since each
/// lengthens the stashes of those before it.
const LOOK_AROUND: usize = 2;

/// The value counts the IPUs of all replicas. The search goes by those of one.
pub(crate) fn fewest_ipus(
    simulation: &Simulation,
    is_cost_only: bool,
    watcher: Watcher<'_>,
) -> Result<Fit> {
    let replicas = simulation.settings.deployment.replicas.unwrap_or(1).max(1);
    let one = simulation.clone().ipus(1).machine()?;
    let exists = |count: &usize| one.clone().with_ipus(count.saturating_mul(replicas)).is_ok();
    let most = (2..).take_while(exists).last().unwrap_or(1);
    let set = |simulation: Simulation, ipus| simulation.ipus(ipus).shard(true);
    let axis = Axis { set: &set, more_is_better: false };
    let mut trials = Trials::new(simulation, axis, is_cost_only, watcher)?;

    let mut miss = 0;
    let mut count = 1;
    let mut least = 1;
    loop {
        let peak = trials.peak(count * replicas, trials.shares[0])?;
        least = trials.best_profile().map_or(least, |it| it.ipus_for_weights()).clamp(1, most);
        if count >= least && trials.fits_at_any_share(count * replicas)? {
            break;
        }
        // No model has more stages than ops.
        let ops = trials.best_profile().map_or(most, |profile| profile.ops.len());
        if count >= most || count >= ops {
            // The strides may have passed over a count that fits.
            let nearest = trials.best_profile().map_or(0, |it| it.target.ipus / replicas);
            let around = nearest.saturating_sub(LOOK_AROUND)..=nearest + LOOK_AROUND;
            for skipped in around.filter(|it| (least..count).contains(it)) {
                if trials.fits_at_any_share(skipped * replicas)? {
                    break;
                }
            }
            return finish(trials);
        }
        let by_bytes = peak.map_or(2 * count as u64, |bytes| {
            (count as u64).saturating_mul(bytes).div_ceil(trials.tile_bytes.max(1))
        });
        miss = count;
        count = (by_bytes.min(most as u64) as usize).max(count + count.div_ceil(2)).max(least);
        count = count.min(most).min(ops);
    }
    miss = miss.max(least - 1);
    while count > miss + 1 {
        let middle = miss.midpoint(count);
        *if trials.fits_at_any_share(middle * replicas)? { &mut count } else { &mut miss } = middle;
    }
    for fewer in (least..count).rev() {
        if fewer + 1 + LOOK_AROUND >= count && trials.fits_at_any_share(fewer * replicas)? {
            count = fewer;
        }
    }
    finish(trials)
}

/// On few IPUs, a place that is beyond them hides any other mistake.
fn finish(trials: Trials<'_>) -> Result<Fit> {
    trials.finish(|mut errors| errors.pop())
}
