//! The time for which the IPUs of a run's stages are idle, and why.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::roles::ipus_of;
use crate::profile::{Pipeline, Profile};
use crate::report::format::percent;

/// In cycles of the mean IPU, so that each is a part of the time on the clock.
pub(crate) struct Bubble {
    pub(crate) idle: u64,
    /// They add up to `idle`. Without a pipeline, IPUs are idle because they take turns.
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
    /// None for a single stage.
    pub(crate) fn of(profile: &Profile) -> Option<Self> {
        let schedule = Some(&profile.schedule).filter(|it| it.stages.len() > 1)?;
        let Some(pipeline) = &schedule.pipeline else { return Some(Self::of_turns(profile)) };
        let mut working = 0u64;
        let mut copies = 0u64;
        for rounds in &pipeline.rounds {
            let longest = slowest_ipu(pipeline, rounds.active.clone());
            working = working.saturating_add(longest.saturating_mul(rounds.count));
            copies = copies.saturating_add(rounds.copy_cycles.saturating_mul(rounds.count));
        }
        let own = schedule.stages.iter().map(|it| it.cycles.saturating_mul(schedule.micro_batches));
        let slowest = own.clone().max().unwrap_or(0);
        let mean = (own.map(u128::from).sum::<u128>() / schedule.stages.len() as u128) as u64;
        let ramps = working.saturating_sub(slowest);
        let imbalance = slowest - mean;
        let idle = ramps.saturating_add(imbalance).saturating_add(copies);
        Some(Self { idle, causes: Some(Causes { ramps, imbalance, copies }) })
    }

    fn of_turns(profile: &Profile) -> Self {
        let spans = profile.ops.iter().map(|op| (ipus_of(op, profile), op.counts.cycles));
        let ipus: BTreeSet<usize> = spans.clone().flat_map(|span| span.0).collect();
        let busy: u128 = spans.map(|(ipus, cycles)| ipus.len() as u128 * u128::from(cycles)).sum();
        let mean = (busy / ipus.len().max(1) as u128) as u64;
        Self { idle: profile.schedule.elapsed_cycles.saturating_sub(mean), causes: None }
    }

    pub(crate) fn share(&self, profile: &Profile) -> String {
        percent(self.idle, profile.schedule.elapsed_cycles)
    }
}

/// How long a round with these stages lasts before its copies.
pub(super) fn slowest_ipu(pipeline: &Pipeline, active: Range<usize>) -> u64 {
    let mut on_ipu = BTreeMap::<usize, u64>::new();
    for stage in &pipeline.stages[active] {
        let sum = on_ipu.entry(stage.ipu).or_default();
        *sum = sum.saturating_add(stage.cycles);
    }
    on_ipu.into_values().max().unwrap_or(0)
}
