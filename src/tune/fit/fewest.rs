//! The fewest IPUs on which a sharded model fits.

use std::ops::RangeInclusive;

use super::probes::{Axis, Fit, Probes, Watcher};
use crate::error::Result;
use crate::model::settings::Setting;
use crate::simulation::{Floor, Simulation, Values};

/// How many counts are tried beside one that misses. More stages can need more memory, since each
/// lengthens the stashes of those before it.
const LOOK_AROUND: usize = 2;

/// The value counts the IPUs of all replicas. The search goes by the stages of one.
pub(crate) fn fewest_ipus(
    simulation: &Simulation,
    values: Values,
    watcher: Watcher<'_>,
) -> Result<Fit> {
    let settings = simulation.settings();
    let span = settings.tensor_parallel.unwrap_or(1).max(1);
    // Each further stage takes so many IPUs.
    let each = settings.replicas.unwrap_or(1).max(1).saturating_mul(span);
    let one = simulation.clone().ipus(1).machine()?;
    let exists = |count: &usize| one.clone().with_ipus(count.saturating_mul(each)).is_ok();
    let most = (2..).take_while(exists).last().unwrap_or(1);
    let on_ipus = |ipus| vec![Setting::Ipus(ipus), Setting::Shard(true)];
    let axis = Axis { settings: &on_ipus, more_is_better: false };
    let mut probes = Probes::new(simulation, axis, values, watcher)?;

    // Places that are beyond one stage leave no floor to go by.
    let forward = simulation.clone().with_all(on_ipus(each)).forward();
    let floor = forward.and_then(|forward| forward.floor()).ok();
    let least = floor.map_or(1, |floor| floor.ipus.div_ceil(span).max(1));
    let searched = if least > most {
        // Nothing can fit, and the quickest costing shows what fills the tiles.
        probes.peak(each, probes.shares[0]).map(drop)
    } else {
        search(&mut probes, each, least..=most)
    };
    // On few IPUs, a place that is beyond them hides any other mistake.
    let mut fit = probes.finish(searched, |mut errors| errors.pop())?;
    fit.reserved_ipus = fit.value.map(usize::next_power_of_two);
    fit.floor = floor.map(|floor| Floor { ipus: least.saturating_mul(each), ..floor });
    Ok(fit)
}

/// Over these counts of stages, each of which takes so many IPUs.
fn search(probes: &mut Probes<'_>, each: usize, counts: RangeInclusive<usize>) -> Result<()> {
    let (least, most) = counts.into_inner();
    let mut miss = least - 1;
    let mut count = least;
    while !probes.fits_at_any_share(count * each)? {
        // No model has more stages than ops.
        let ops = probes.best_profile().map_or(most, |profile| profile.ops.len());
        if count >= most || count >= ops {
            // The strides may have passed over a count that fits.
            let nearest = probes.best_profile().map_or(0, |profile| profile.target.ipus / each);
            let around = nearest.saturating_sub(LOOK_AROUND)..=nearest + LOOK_AROUND;
            for skipped in around.filter(|near| (least..count).contains(near)) {
                if probes.fits_at_any_share(skipped * each)? {
                    break;
                }
            }
            return Ok(());
        }
        let peak = probes.peak(count * each, probes.shares[0])?;
        let by_bytes = peak.map_or(2 * count as u64, |bytes| {
            (count as u64).saturating_mul(bytes).div_ceil(probes.tile_bytes.max(1))
        });
        miss = count;
        // The stride grows with the distance from the floor, near which the answer usually lies.
        let stride = 1 + count - least;
        count = (by_bytes.min(most as u64) as usize).max(count + stride).min(most).min(ops);
    }
    while count > miss + 1 {
        let middle = miss.midpoint(count);
        if probes.fits_at_any_share(middle * each)? {
            count = middle;
        } else {
            miss = middle;
        }
    }
    for fewer in (least..count).rev() {
        if fewer + 1 + LOOK_AROUND >= count && probes.fits_at_any_share(fewer * each)? {
            count = fewer;
        }
    }
    Ok(())
}
