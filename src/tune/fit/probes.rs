//! Costing a model at each value and memory share that a search asks for, once.

use serde::Serialize;

use crate::engine::CutShort;
use crate::error::{Error, Result, invalid};
use crate::model::settings::Setting;
use crate::profile::{FORMAT, Profile};
use crate::simulation::{Evaluator, Floor, Simulation, Trial, Values};
use crate::tune::ideas::LOWER_SHARES;

/// Is told the value and the share that are about to be costed, and how many costings came before.
pub(crate) type Watcher<'a> = &'a dyn Fn(usize, f64, usize);

/// One costing.
#[derive(Clone, Debug)]
pub(crate) struct Probe {
    pub(crate) value: usize,
    pub(crate) share: f64,
    /// The bytes on the fullest tile, or why the model cannot have this value.
    pub(crate) peak: Result<u64>,
    /// Whether what stays on that tile all through the run is too much already, so that no share could help.
    is_beyond_any_share: bool,
}

/// The largest size or the fewest IPUs with which a model fits. It displays as the text of `ipusim fit`,
/// and serialises to that command's JSON. See [`Simulation::largest`] for an example.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Fit {
    format: u32,
    /// `None` if nothing fits.
    pub value: Option<usize>,
    /// The IPUs that must be taken to get the fewest that fit, since machines are lent in powers of two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserved_ipus: Option<usize>,
    /// With the value that was found, or else with that of the nearest miss.
    pub profile: Profile,
    /// Why the search ended early, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cut_short: Option<CutShort>,
    /// What ruled fewer IPUs out, over all replicas.
    #[serde(skip)]
    pub(crate) floor: Option<Floor>,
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
    pub(crate) probes: Vec<Probe>,
}

/// What a search varies.
pub(super) struct Axis<'a> {
    /// It gives the settings for a value.
    pub(super) settings: &'a dyn Fn(usize) -> Vec<Setting>,
    pub(super) more_is_better: bool,
}

/// Less is better, field by field.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    excess_bytes: u64,
    /// How far its value is from the best that there could be.
    shortfall: usize,
    halvings_of_share: usize,
}

/// The best probe so far.
struct Leader {
    rank: Rank,
    value: usize,
    trial: Trial,
}

pub(super) struct Probes<'a> {
    base: &'a Simulation,
    axis: Axis<'a>,
    evaluator: Evaluator,
    watcher: Watcher<'a>,
    /// The highest is first. There is just one if the user has set it.
    pub(super) shares: Vec<f64>,
    pub(super) tile_bytes: u64,
    pub(super) done: Vec<Probe>,
    leader: Option<Leader>,
}

impl<'a> Probes<'a> {
    pub(super) fn new(
        base: &'a Simulation,
        axis: Axis<'a>,
        values: Values,
        watcher: Watcher<'a>,
    ) -> Result<Self> {
        let target = base.clone().with_all((axis.settings)(1)).machine()?;
        let mut shares = vec![target.memory_share];
        if base.settings().memory_share.is_none() {
            shares.extend(target.lower_memory_shares().take(LOWER_SHARES));
            shares.dedup();
        }
        let evaluator = Evaluator::for_search(&base.host, values);
        Ok(Self {
            base,
            axis,
            evaluator,
            watcher,
            shares,
            tile_bytes: target.tile_bytes,
            done: Vec::new(),
            leader: None,
        })
    }

    /// The bytes on the fullest tile, unless this value passes a limit or does not suit the model.
    pub(super) fn peak(&mut self, value: usize, share: f64) -> Result<Option<u64>> {
        if let Some(known) =
            self.done.iter().find(|probe| probe.value == value && probe.share == share)
        {
            return Ok(known.peak.clone().ok());
        }
        (self.watcher)(value, share, self.done.len());
        self.evaluator.report("costing", "", 0, 1);
        let simulation =
            self.base.clone().with_all((self.axis.settings)(value)).memory_share(share);
        let candidate = self.evaluator.forward(&simulation).and_then(|forward| forward.placed());
        let mut is_beyond_any_share = false;
        let peak = self.evaluator.attempt(candidate)?.map(|trial| {
            let held = trial.profile.memory.by_kind;
            is_beyond_any_share =
                held.weights + held.optimizer + held.state + held.reserve > self.tile_bytes;
            let bytes = trial.figures.max_tile_bytes;
            self.consider(value, share, trial);
            bytes
        });
        self.done.push(Probe { value, share, peak: peak.clone(), is_beyond_any_share });
        Ok(peak.ok())
    }

    fn consider(&mut self, value: usize, share: f64, trial: Trial) {
        // Of values that miss by as much, the smallest is the nearest.
        let wants_more = self.axis.more_is_better && trial.profile.memory.fits;
        let rank = Rank {
            excess_bytes: trial.figures.excess_bytes,
            shortfall: if wants_more { usize::MAX - value } else { value },
            halvings_of_share: self.shares.partition_point(|&higher| higher > share),
        };
        if self.leader.as_ref().is_none_or(|leader| rank < leader.rank) {
            self.leader = Some(Leader { rank, value, trial });
        }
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
            if self.done.iter().any(|probe| probe.value == value && probe.is_beyond_any_share) {
                break;
            }
        }
        Ok(false)
    }

    /// The best value that fits, and its share.
    pub(super) fn best(&self) -> Option<(usize, f64)> {
        let Leader { value, trial, .. } = self.leader.as_ref()?;
        trial.profile.memory.fits.then_some((*value, trial.profile.settings.memory_share))
    }

    /// That of the best value that fits, or else of the nearest miss.
    pub(super) fn best_profile(&self) -> Option<&Profile> {
        self.leader.as_ref().map(|leader| &leader.trial.profile)
    }

    /// If no value could be costed, the fault is not the value's, and `blame` picks the error to show.
    pub(super) fn finish(
        self,
        searched: Result<()>,
        blame: impl FnOnce(Vec<Error>) -> Option<Error>,
    ) -> Result<Fit> {
        self.evaluator.unless_cut_short(searched)?;
        let value = self.best().map(|(value, _)| value);
        let Some(Leader { trial, .. }) = self.leader else {
            let errors = self.done.into_iter().filter_map(|probe| probe.peak.err()).collect();
            return Err(blame(errors).unwrap_or_else(|| invalid!("there is nothing to try")));
        };
        Ok(Fit {
            format: FORMAT,
            dim: None,
            reserved_ipus: None,
            value,
            cut_short: self.evaluator.cut_short(),
            floor: None,
            simulation: trial.candidate.simulation().clone().on_host(self.base.host.clone()),
            profile: trial.profile,
            shares: self.shares,
            probes: self.done,
        })
    }
}
