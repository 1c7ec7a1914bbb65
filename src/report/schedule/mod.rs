//! What the reports say of a run that is sharded, pipelined, replicated or trained.

pub(crate) mod bubble;
pub(crate) mod lanes;
pub(crate) mod roles;
pub(crate) mod samples;
pub(crate) mod text;

use crate::profile::Profile;

/// Whether there is more to say of a run's time than that its ops follow each other.
pub(crate) fn has_schedule(Profile { schedule, settings, .. }: &Profile) -> bool {
    settings.is_batched() || schedule.stages.len() > 1 || settings.shard || settings.train.is_some()
}
