//! A simulation whose model and settings have been checked, ready to be lowered many times.

use std::path::PathBuf;
use std::sync::Arc;

use super::Simulation;
use super::choices::Choices;
use super::grow::{Lowered, grow};
use super::network::Network;
use crate::engine::{Host, Run};
use crate::error::{Error, Result, ensure};
use crate::model::settings::Setting;
use crate::profile::detail::Detail;
use crate::profile::{InputProfile, Profile, SettingsSummary};
use crate::program::{Cache, ProgramBuilder, needs_values};
use crate::tiles::Target;

/// All of a simulation that does not depend on layouts or algorithms, and the user's choice of those.
pub(crate) struct Prepared {
    pub(crate) network: Network,
    pub(crate) target: Target,
    pub(crate) choices: Choices,
    settings: SettingsSummary,
    path: PathBuf,
    cache: Arc<Cache>,
}

impl Simulation {
    pub(crate) fn prepare(&self) -> Result<Prepared> {
        self.host.threads.check()?;
        let settings = &self.settings;
        let mut target = match (&self.target, &settings.target) {
            (Some(target), _) => target.clone(),
            (None, Some(choice)) => {
                choice.load().map_err(|error| settings.blame(&Setting::Target, error))?
            }
            (None, None) => Target::default(),
        };
        if let Some(tiles) = settings.tiles {
            target =
                target.with_tiles(tiles).map_err(|error| settings.blame(&Setting::Tiles, error))?;
        }
        if let Some(ipus) = settings.ipus {
            target =
                target.with_ipus(ipus).map_err(|error| settings.blame(&Setting::Ipus, error))?;
        }
        if let Some(share) = settings.memory_share {
            ensure!(
                (0.0..=1.0).contains(&share),
                "the memory share must be from 0 to 1, not {share}"
            );
            target.memory_share = share;
        }
        let in_file = |error: Error| error.at(&self.path);
        let network = Network::infer(&self.graph, settings).map_err(in_file)?;
        let cache = self.cache_for(&target);
        let choices = Choices::resolve(&network, settings, &cache).map_err(in_file)?;
        let settings = SettingsSummary {
            layouts: settings.layouts.clone(),
            algorithms: settings.algorithms.clone(),
            dims: network.dims.clone(),
            seed: settings.seed,
            grad: settings.grad.clone(),
        };
        Ok(Prepared { network, target, choices, settings, path: self.path.clone(), cache })
    }

    fn cache_for(&self, target: &Target) -> Arc<Cache> {
        let mut last = self.cache.lock();
        last.take_if(|cache| cache.target != *target);
        last.get_or_insert_with(|| Arc::new(Cache::new(target.clone()))).clone()
    }
}

impl Prepared {
    /// Under the user's own choices.
    pub(crate) fn lower(&self, host: &Host) -> Result<Lowered> {
        self.lower_with(&self.choices, host)
    }

    pub(crate) fn lower_with(&self, choices: &Choices, host: &Host) -> Result<Lowered> {
        let builder = ProgramBuilder::with_cache(self.cache.clone());
        grow(&self.network, choices, builder, self.settings.seed, host)
            .map_err(|e| e.at(&self.path))
    }

    /// The first op whose steps depend on values, and its algorithm.
    pub(crate) fn op_that_needs_values(&self) -> Option<(&str, &str)> {
        let (&node, algorithm) =
            self.choices.algorithms.iter().find(|entry| entry.1.needs_values)?;
        Some((&self.network.node(node).name, algorithm.name))
    }

    pub(crate) fn cost(&self, lowered: &Lowered, host: &Host) -> Result<Profile> {
        if let Some((op, algorithm)) = self.op_that_needs_values() {
            return Err(needs_values(&format!("op `{op}` uses {algorithm}, which")).at(&self.path));
        }
        let profile = lowered.program.cost_on(host).map_err(|error| error.at(&self.path))?;
        Ok(self.complete(profile, lowered))
    }

    pub(crate) fn run(&self, lowered: &Lowered, host: &Host) -> Result<Run> {
        let Run { profile, outputs } =
            lowered.program.run_on(host).map_err(|error| error.at(&self.path))?;
        Ok(Run { profile: self.complete(profile, lowered), outputs })
    }

    /// Cost-only where that is possible, and otherwise with values.
    pub(crate) fn profile(&self, lowered: &Lowered, host: &Host) -> Result<Profile> {
        match self.op_that_needs_values() {
            Some(_) => Ok(self.run(lowered, host)?.profile),
            None => self.cost(lowered, host),
        }
    }

    /// What each tile did in the run that gave `profile`.
    pub(crate) fn detail(
        &self,
        lowered: &Lowered,
        profile: &Profile,
        host: &Host,
    ) -> Result<Detail> {
        let view = |input: &InputProfile| Ok(lowered.view(self.network.find(&input.name)?).clone());
        let inputs = profile.inputs.iter().map(view).collect::<Result<_>>()?;
        Ok(Detail { inputs, ..lowered.program.detail(profile, host)? })
    }

    fn complete(&self, mut profile: Profile, lowered: &Lowered) -> Profile {
        profile.settings = self.settings.clone();
        profile.inputs = lowered.inputs.clone();
        profile.notes.extend(self.network.notes.iter().cloned());
        profile
    }
}
