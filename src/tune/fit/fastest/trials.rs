//! Costing each deployment once, unless a bound rules it out, and keeping the best few.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::space::{Deployment, Saving, Space};
use crate::error::{Error, Result, ensure};
use crate::model::settings::Setting;
use crate::profile::{MemoryByKind, Profile};
use crate::simulation::{Evaluator, Forward, Simulation, Trial};

/// So many of the best are kept whole, and so many of those may have the leader's arrangement. Any other has one.
const FINALISTS: usize = 5;
const FINALISTS_ALIKE: usize = 3;
/// Of deployments whose rates are within this factor, the one that needs least memory leads.
const AS_FAST: f64 = 1.001;

/// What the search needs to know of a costing.
#[derive(Clone, Copy)]
pub(super) struct Costed {
    pub(super) rate: f64,
    pub(super) max_tile_bytes: u64,
    pub(super) excess_bytes: u64,
    /// What the fullest tile holds.
    pub(super) held: MemoryByKind,
    /// The share of the time that goes to waiting for the host or for streaming memory.
    pub(super) waiting: f64,
}

#[derive(Clone, Copy)]
pub(super) enum Outcome {
    Costed(Costed),
    /// What it keeps on the tiles is more than they hold.
    TooLarge,
    /// It could not beat the best, even with every matrix unit at its peak.
    TooSlow,
    /// It does not suit the model.
    Refused,
}

impl Outcome {
    pub(super) fn is_under(self, rate: f64) -> bool {
        matches!(self, Self::Costed(costed) if costed.rate < rate)
    }
}

pub(super) struct Finalist {
    pub(super) deployment: Deployment,
    pub(super) simulation: Simulation,
    pub(super) profile: Profile,
}

/// Is told the settings that are about to be costed, and how many costings came before.
pub(crate) type Watcher<'a> = &'a dyn Fn(&[Setting], usize);

pub(super) struct Trials<'a> {
    pub(super) space: &'a Space<'a>,
    pub(super) evaluator: Evaluator,
    watcher: Watcher<'a>,
    known: BTreeMap<Deployment, Outcome>,
    /// In the order in which they were costed.
    pub(super) costed: Vec<(Deployment, Costed)>,
    /// The best is first. Any that fits is ahead of those that do not.
    pub(super) finalists: Vec<Finalist>,
    pub(super) first_refusal: Option<Error>,
    /// The fewest cycles of one tile that a sample's products have needed at the matrix unit's peak.
    least_work: f64,
    /// The bytes that a micro-batch takes to and from the host, over its size.
    host_bytes: f64,
}

impl<'a> Trials<'a> {
    pub(super) fn new(space: &'a Space<'a>, evaluator: Evaluator, watcher: Watcher<'a>) -> Self {
        Self {
            space,
            evaluator,
            watcher,
            known: BTreeMap::new(),
            costed: Vec::new(),
            finalists: Vec::new(),
            first_refusal: None,
            least_work: f64::INFINITY,
            host_bytes: 0.0,
        }
    }

    fn best(&self) -> Option<&Finalist> {
        self.finalists.first().filter(|best| best.profile.memory.fits)
    }

    /// The fastest that fits so far.
    pub(super) fn leader(&self) -> Option<&Deployment> {
        self.best().map(|best| &best.deployment)
    }

    /// It is 0 until something fits.
    pub(super) fn best_rate(&self) -> f64 {
        self.best().map_or(0.0, |best| best.profile.schedule.samples_per_second)
    }

    pub(super) fn ruled_out(&self) -> usize {
        let by_a_bound =
            |outcome: &&Outcome| matches!(outcome, Outcome::TooLarge | Outcome::TooSlow);
        self.known.values().filter(by_a_bound).count()
    }

    /// Any I/O tiles must hold the transfers of two micro-batches: one that they take, and one that they hand on.
    pub(super) fn with_enough_io_tiles(&self, deployment: Deployment) -> Option<Deployment> {
        if deployment.io_tiles == 0 {
            return Some(deployment);
        }
        let needed = 2.0 * self.host_bytes * deployment.size as f64 / self.space.tile_bytes as f64;
        let is_enough = |&&tiles: &&usize| tiles >= deployment.io_tiles && tiles as f64 > needed;
        let &io_tiles = self.space.io_tiles(deployment.arrangement).iter().find(is_enough)?;
        Some(Deployment { io_tiles, ..deployment })
    }

    /// Whether the same deployment has failed to fit at a smaller size.
    pub(super) fn is_past_a_miss(&self, deployment: &Deployment) -> bool {
        self.costed.iter().any(|(other, costed)| {
            let is_smaller = other.size < deployment.size;
            is_smaller
                && costed.excess_bytes > 0
                && Deployment { size: deployment.size, ..other.clone() } == *deployment
        })
    }

    pub(super) fn outcome(&mut self, deployment: &Deployment) -> Result<Outcome> {
        if let Some(&known) = self.known.get(deployment) {
            return Ok(known);
        }
        let outcome = if self.is_too_slow(deployment) {
            Outcome::TooSlow
        } else {
            match self.evaluator.forward(&self.simulation(deployment)) {
                Ok(forward) if forward.cannot_fit() => Outcome::TooLarge,
                forward => self.cost(deployment, forward)?,
            }
        };
        self.known.insert(deployment.clone(), outcome);
        Ok(outcome)
    }

    fn simulation(&self, deployment: &Deployment) -> Simulation {
        self.space.base.clone().with_all(self.space.settings(deployment))
    }

    /// S stages take M + S - 1 rounds over M micro-batches, and each works in only M of them.
    fn is_too_slow(&self, deployment: &Deployment) -> bool {
        let Some(Finalist { profile: best, .. }) = self.best().filter(|_| self.least_work > 0.0)
        else {
            return false;
        };
        let micro_batches = self.space.micro_batches(deployment) as f64;
        let busy = micro_batches / (micro_batches + deployment.arrangement.stages as f64 - 1.0);
        let tile_cycles = best.target.total_tiles as f64 * best.target.clock_hz as f64;
        busy * tile_cycles / self.least_work < best.schedule.samples_per_second
    }

    pub(super) fn cost_despite_bounds(&mut self, deployment: &Deployment) -> Result<Outcome> {
        self.cost(deployment, self.evaluator.forward(&self.simulation(deployment)))
    }

    fn cost(&mut self, deployment: &Deployment, forward: Result<Arc<Forward>>) -> Result<Outcome> {
        (self.watcher)(&self.space.settings(deployment), self.costed.len());
        self.evaluator.report("costing", "", 0, 1);
        let Trial { candidate, profile, .. } =
            match self.evaluator.attempt(forward.and_then(|forward| forward.placed()))? {
                Ok(trial) => trial,
                Err(refusal) => {
                    self.first_refusal.get_or_insert(refusal);
                    return Ok(Outcome::Refused);
                }
            };
        self.check_samples(deployment, &profile)?;
        let Profile { schedule, memory, totals, target, .. } = &profile;
        let work: u64 = profile.ops.iter().map(|op| op.peak_tile_cycles).sum();
        let samples = (schedule.samples / schedule.replicas as u64).max(1);
        self.least_work = self.least_work.min(work as f64 / samples as f64);
        let sizes =
            schedule.runs_of_a_stage() as f64 * (schedule.replicas * deployment.size) as f64;
        self.host_bytes = (profile.host.bytes_in + profile.host.bytes_out) as f64 / sizes;
        let waiting = schedule.wall_cycles - schedule.elapsed_cycles + totals.stream_cycles;
        let costed = Costed {
            rate: schedule.samples_per_second,
            max_tile_bytes: memory.max_tile_bytes,
            excess_bytes: memory.max_tile_bytes.saturating_sub(target.tile_bytes),
            held: memory.by_kind,
            waiting: waiting as f64 / schedule.wall_cycles.max(1) as f64,
        };
        self.costed.push((deployment.clone(), costed));
        let simulation = candidate.simulation().clone().on_host(self.space.base.host.clone());
        self.rank(Finalist { deployment: deployment.clone(), simulation, profile });
        Ok(Outcome::Costed(costed))
    }

    /// If the samples did not follow the size, the fastest would only be the one that does least.
    fn check_samples(&self, deployment: &Deployment, profile: &Profile) -> Result<()> {
        let Some(other) = self.finalists.first() else { return Ok(()) };
        let samples = |profile: &Profile| profile.schedule.samples_in_a_batch.count();
        ensure!(
            other.deployment.size == deployment.size || samples(&other.profile) != samples(profile),
            "`{}` does not change the number of samples; give it a size, and name the batch dimension",
            self.space.dim
        );
        Ok(())
    }

    /// Of deployments that differ only in details, the best stands for all.
    fn rank(&mut self, new: Finalist) {
        let merit = |Finalist { profile, .. }: &Finalist| {
            let excess = profile.memory.max_tile_bytes.saturating_sub(profile.target.tile_bytes);
            (excess, u64::MAX - profile.schedule.samples_per_second.to_bits())
        };
        let outline = |Finalist { deployment, .. }: &Finalist| {
            (deployment.size, deployment.savings.contains(&Saving::Recompute))
        };
        let mut all = std::mem::take(&mut self.finalists);
        all.push(new);
        all.sort_by_key(merit);
        let rate = |finalist: &Finalist| finalist.profile.schedule.samples_per_second;
        let is_as_fast =
            |other: &&Finalist| other.profile.memory.fits && rate(other) * AS_FAST >= rate(&all[0]);
        let peaks = all
            .iter()
            .take_while(is_as_fast)
            .map(|finalist| finalist.profile.memory.max_tile_bytes);
        if let Some((leanest, _)) = peaks.enumerate().min_by_key(|&(_, peak)| peak) {
            all[..=leanest].rotate_right(1);
        }
        for finalist in all {
            let arrangement = finalist.deployment.arrangement;
            let alike = self.finalists.iter();
            let alike: Vec<_> =
                alike.filter(|kept| kept.deployment.arrangement == arrangement).collect();
            let is_new = alike.iter().all(|kept| outline(kept) != outline(&finalist));
            let leads = self
                .finalists
                .first()
                .is_some_and(|first| first.deployment.arrangement == arrangement);
            let room = if leads { FINALISTS_ALIKE } else { 1 };
            if is_new && alike.len() < room && self.finalists.len() < FINALISTS {
                self.finalists.push(finalist);
            }
        }
    }
}
