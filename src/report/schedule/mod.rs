//! What the reports say of a run's time. All of it is read from the engine's timeline.

pub(crate) mod bubble;
pub(crate) mod lanes;
pub(crate) mod samples;
pub(crate) mod stages;
pub(crate) mod text;

use crate::profile::Profile;

/// Whether there is more to say of a run's time than that its ops follow each other.
pub(crate) fn has_schedule(Profile { schedule, settings, totals, .. }: &Profile) -> bool {
    settings.is_batched()
        || settings.shard
        || settings.train.is_some()
        || schedule.stages.len() > 1
        || schedule.elapsed_cycles < totals.cycles
}
