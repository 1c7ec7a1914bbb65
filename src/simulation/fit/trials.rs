//! Costing a model at each value and memory share that a search asks for, once.

use serde::Serialize;

use crate::error::{Error, ErrorKind, Result, invalid};
use crate::profile::{FORMAT, Profile};
use crate::simulation::front::Simulation;

/// How many shares are tried, each half of the one before, unless the user has set one.
const SHARES: i32 = 4;

/// Is told the value and the share that are about to be costed, and how many costings came before.
pub(crate) type Watcher<'a> = &'a dyn Fn(usize, f64, usize);

/// One costing.
#[derive(Clone, Debug)]
pub(crate) struct Trial {
    pub(crate) value: usize,
    pub(crate) share: f64,
    /// The bytes on the fullest tile, or why the model cannot have this value.
    pub(crate) peak: Result<u64>,
}

/// The largest size or the fewest IPUs with which a model fits. It displays as the text of `ipusim fit`,
/// and serialises to that command's JSON. See [`Simulation::largest`] for an example.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Fit {
    format: u32,
    /// `None` if nothing fits.
    pub value: Option<usize>,
    /// With the value that was found, or else with that of the nearest miss.
    pub profile: Profile,
    /// The one that gives that profile.
    #[serde(skip)]
    pub simulation: Simulation,
    /// The dimension that was varied, unless the IPUs were.
    #[serde(skip)]
    pub(crate) dim: Option<String>,
    /// Those that the search was free to use, highest first.
    #[serde(skip)]
    pub(crate) shares: Vec<f64>,
    #[serde(skip)]
    pub(crate) trials: Vec<Trial>,
}

/// What a search varies.
pub(super) struct Axis<'a> {
    pub(super) set: &'a dyn Fn(Simulation, usize) -> Simulation,
    pub(super) more_is_better: bool,
}

/// The best trial so far.
struct Leader {
    /// The bytes by which it is over, how poor its value is, and how often its share was halved.
    rank: (u64, usize, usize),
    value: usize,
    simulation: Simulation,
    profile: Profile,
}

pub(super) struct Trials<'a> {
    base: &'a Simulation,
    axis: Axis<'a>,
    is_cost_only: bool,
    watcher: Watcher<'a>,
    pub(super) shares: Vec<f64>,
    pub(super) tile_bytes: u64,
    pub(super) done: Vec<Trial>,
    leader: Option<Leader>,
}

impl<'a> Trials<'a> {
    /// Unless `is_cost_only`, an algorithm whose steps depend on values is run with them.
    pub(super) fn new(
        base: &'a Simulation,
        axis: Axis<'a>,
        is_cost_only: bool,
        watcher: Watcher<'a>,
    ) -> Result<Self> {
        let target = (axis.set)(base.clone(), 1).machine()?;
        let count = if base.settings.memory_share.is_some() { 1 } else { SHARES };
        let mut shares: Vec<_> =
            (0..count).map(|n| target.memory_share / f64::from(1 << n)).collect();
        shares.dedup();
        let tile_bytes = target.tile_bytes;
        let done = Vec::new();
        Ok(Self { base, axis, is_cost_only, watcher, shares, tile_bytes, done, leader: None })
    }

    /// The bytes on the fullest tile, unless this value passes a limit or does not suit the model.
    pub(super) fn peak(&mut self, value: usize, share: f64) -> Result<Option<u64>> {
        if let Some(known) = self.done.iter().find(|it| (it.value, it.share) == (value, share)) {
            return Ok(known.peak.clone().ok());
        }
        (self.watcher)(value, share, self.done.len());
        let simulation = (self.axis.set)(self.base.clone(), value).memory_share(share);
        let peak = match self.profile(&simulation) {
            Ok(profile) => {
                let bytes = profile.memory.max_tile_bytes;
                // Of values that miss by as much, the smallest is the nearest.
                let wants_more = self.axis.more_is_better && profile.memory.fits;
                let rank = (
                    bytes.saturating_sub(self.tile_bytes),
                    if wants_more { usize::MAX - value } else { value },
                    self.shares.partition_point(|&higher| higher > share),
                );
                if self.leader.as_ref().is_none_or(|leader| rank < leader.rank) {
                    self.leader = Some(Leader { rank, value, simulation, profile });
                }
                Ok(bytes)
            }
            Err(error) if matches!(error.kind(), ErrorKind::Limit | ErrorKind::Invalid) => {
                Err(error)
            }
            Err(error) => return Err(error),
        };
        self.done.push(Trial { value, share, peak: peak.clone() });
        Ok(peak.ok())
    }

    pub(super) fn fits(&mut self, value: usize, share: f64) -> Result<bool> {
        Ok(self.peak(value, share)?.is_some_and(|bytes| bytes <= self.tile_bytes))
    }

    /// Tries the shares from the highest down.
    pub(super) fn fits_at_any_share(&mut self, value: usize) -> Result<bool> {
        for share in self.shares.clone() {
            match self.peak(value, share)? {
                Some(bytes) if bytes > self.tile_bytes => {}
                peak => return Ok(peak.is_some()),
            }
        }
        Ok(false)
    }

    fn profile(&self, simulation: &Simulation) -> Result<Profile> {
        if self.is_cost_only { simulation.cost() } else { simulation.profile() }
    }

    /// The best value that fits, and its share.
    pub(super) fn best(&self) -> Option<(usize, f64)> {
        let leader = self.leader.as_ref().filter(|leader| leader.profile.memory.fits)?;
        Some((leader.value, leader.profile.settings.memory_share))
    }

    /// Of the best value that fits, or else of the nearest miss.
    pub(super) fn best_profile(&self) -> Option<&Profile> {
        self.leader.as_ref().map(|leader| &leader.profile)
    }

    /// If no value could be costed, the fault is not the value's, and `blame` picks the error to show.
    pub(super) fn finish(self, blame: impl FnOnce(Vec<Error>) -> Option<Error>) -> Result<Fit> {
        let value = self.best().map(|best| best.0);
        let Some(Leader { simulation, profile, .. }) = self.leader else {
            let errors = self.done.into_iter().filter_map(|trial| trial.peak.err()).collect();
            return Err(blame(errors).unwrap_or_else(|| invalid!("there is nothing to try")));
        };
        Ok(Fit {
            format: FORMAT,
            dim: None,
            value,
            simulation,
            profile,
            shares: self.shares,
            trials: self.done,
        })
    }
}
