//! The time for which the IPUs of a run's stages are idle, and why.

use crate::profile::timeline::{Pipeline, Timeline};
use crate::profile::{Profile, Schedule};
use crate::report::format::percent;
use crate::tiles::IpuSet;

/// A bubble is counted in cycles of the mean IPU, so that each figure is a part of the time on the
/// chips.
pub(crate) struct Bubble {
    pub(crate) idle: u64,
    /// The causes add up to `idle`. Without a pipeline, IPUs are idle because they take turns.
    pub(crate) causes: Option<Causes>,
}

pub(crate) struct Causes {
    /// What the rounds take beyond the slowest IPU's own work, without the copies.
    pub(crate) ramps: u64,
    /// What the slowest IPU's work takes beyond the mean IPU's.
    pub(crate) imbalance: u64,
    pub(crate) copies: u64,
}

impl Bubble {
    /// A run with a single stage has no bubble.
    pub(crate) fn of(profile: &Profile) -> Option<Self> {
        let schedule = &profile.schedule;
        if schedule.stages.len() < 2 {
            return None;
        }
        Some(match &schedule.timeline.pipeline {
            Some(pipeline) => Self::of_pipeline(schedule, pipeline),
            None => Self::of_turns(schedule, &schedule.timeline),
        })
    }

    fn of_pipeline(schedule: &Schedule, pipeline: &Pipeline) -> Self {
        let mut working = 0u64;
        let mut copies = 0u64;
        for rounds in &pipeline.rounds {
            let count = rounds.count * schedule.iterations;
            working = working.saturating_add(rounds.work_cycles.saturating_mul(count));
            copies = copies.saturating_add(rounds.copy_cycles.saturating_mul(count));
        }
        let busy = schedule
            .stages
            .iter()
            .map(|stage| stage.cycles.saturating_mul(schedule.runs_of_a_stage()));
        let slowest = busy.clone().max().unwrap_or(0);
        let mean = (busy.map(u128::from).sum::<u128>() / schedule.stages.len() as u128) as u64;
        let ramps = working.saturating_sub(slowest);
        let imbalance = slowest - mean;
        let idle = ramps.saturating_add(imbalance).saturating_add(copies);
        Self { idle, causes: Some(Causes { ramps, imbalance, copies }) }
    }

    fn of_turns(schedule: &Schedule, timeline: &Timeline) -> Self {
        let mut ipus: IpuSet = schedule.stages.iter().map(|stage| stage.ipu).collect();
        let mut busy = 0;
        for span in &timeline.spans {
            ipus = ipus | span.ipus;
            busy += span.ipus.len() as u128 * u128::from(span.cycles);
        }
        let mean = (busy * u128::from(schedule.iterations) / ipus.len() as u128) as u64;
        Self { idle: schedule.elapsed_cycles.saturating_sub(mean), causes: None }
    }

    pub(crate) fn share(&self, profile: &Profile) -> String {
        percent(self.idle, profile.schedule.elapsed_cycles)
    }
}
