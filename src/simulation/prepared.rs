//! A simulation whose model and settings have been checked, ready to be lowered many times.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::placing;
use crate::engine::{Host, Run};
use crate::error::{Error, Result};
use crate::graph::{Network, Training};
use crate::lower::{Choices, Lowered, Sites, grow};
use crate::model::graph::Graph;
use crate::model::settings::Settings;
use crate::names::keyword;
use crate::profile::detail::Detail;
use crate::profile::{InputProfile, Note, Profile, SettingsSummary};
use crate::program::{Cache, KernelKind, Step, needs_values};

use crate::tiles::Target;

/// When a run computes values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Values {
    Never,
    /// Only if an algorithm's steps depend on them.
    IfNeeded,
    #[cfg_attr(not(feature = "cli"), allow(dead_code, reason = "the library has `run` for this"))]
    Always,
}

/// All of a simulation that does not depend on layouts or algorithms, and the user's choice of those.
pub(crate) struct Prepared {
    pub(crate) network: Network,
    /// One replica's part of the machine.
    pub(crate) target: Target,
    pub(crate) choices: Choices,

    settings: SettingsSummary,
    path: PathBuf,
    cache: Arc<Cache>,
}

impl Prepared {
    pub(super) fn new(
        path: &Path,
        graph: &Graph,
        settings: &Settings,
        cache: Arc<Cache>,
        host: &Host,
    ) -> Result<Self> {
        let target = cache.target.clone();
        let in_file = |error: Error| error.at(path);
        let network = placing::network(graph, settings, &cache, host).map_err(in_file)?;
        let (asked, training) = (&settings.deployment, Training::asked(settings)?);
        let choices = Choices::resolve(&Sites::new(&network, &cache), settings).map_err(in_file)?;
        let settings = SettingsSummary {
            layouts: settings.layouts.clone(),
            algorithms: settings.algorithms.clone(),
            plans: settings.plans.clone(),
            dims: network.dims.clone(),
            seed: settings.seed,
            grad: settings.grad.clone(),
            outputs: settings.outputs.clone().unwrap_or_default(),
            memory_share: target.memory_share,
            place: settings.placements.iter().map(ToString::to_string).collect(),
            shard: asked.shard,
            pipeline: asked.pipeline,
            replicas: asked.replicas,
            train: training.map(|it| keyword(it.0.op_type())),
            learning_rate: training.map(|it| it.1),
            freeze: asked.freeze.clone(),
            recompute: asked.recompute,
            precision: settings.precision()?.to_string(),
            partials: settings.partials()?.to_string(),
            fuse: settings.numerics.fuse,
            vendor: settings.numerics.vendor,
        };
        Ok(Self { network, target, choices, settings, path: path.to_owned(), cache })
    }

    pub(crate) fn sites(&self) -> Sites<'_> {
        Sites::new(&self.network, &self.cache)
    }

    /// Under the user's own choices.
    pub(crate) fn lower(&self, host: &Host) -> Result<Lowered> {
        self.lower_with(&self.choices, host)
    }

    pub(crate) fn lower_with(&self, choices: &Choices, host: &Host) -> Result<Lowered> {
        grow(&self.network, choices, &self.cache, self.settings.seed, host)
            .map_err(|e| e.at(&self.path))
    }

    /// The first op whose steps depend on values, and its algorithm.
    pub(crate) fn op_that_needs_values(&self) -> Option<(&str, &str)> {
        let (&node, algorithm) =
            self.choices.algorithms.iter().find(|(_, algorithm)| algorithm.needs_values())?;
        Some((&self.network.node(node).row.name, algorithm.name()))
    }

    pub(crate) fn cost(&self, lowered: &Lowered, host: &Host) -> Result<Profile> {
        if let Some((op, algorithm)) = self.op_that_needs_values() {
            return Err(needs_values(&format!("op `{op}` uses {algorithm}, which")).at(&self.path));
        }
        let profile = lowered.program.cost_on(host).map_err(|error| error.at(&self.path))?;
        Ok(self.complete(profile, lowered))
    }

    pub(crate) fn run(&self, lowered: &Lowered, host: &Host) -> Result<Run> {
        self.network.read_weights().map_err(|error| error.at(&self.path))?;
        let Run { profile, mut outputs } =
            lowered.program.run_on(host).map_err(|error| error.at(&self.path))?;
        for ((_, values), output) in outputs.iter_mut().zip(&self.network.outputs) {
            if values.dtype() != output.dtype {
                *values = values.cast(output.dtype);
            }
        }
        let mut profile = self.complete(profile, lowered);
        profile.notes.extend(self.network.narrowing_notes_after_run().map(|note| note.to_string()));
        Ok(Run { profile, outputs })
    }

    /// Cost-only where that is possible, and otherwise with values.
    pub(crate) fn profile(&self, lowered: &Lowered, host: &Host) -> Result<Profile> {
        match self.op_that_needs_values() {
            Some(_) => Ok(self.run(lowered, host)?.profile),
            None => self.cost(lowered, host),
        }
    }

    /// As [`Simulation::observed`](super::Simulation::observed).
    pub(crate) fn observed(
        &self,
        lowered: &Lowered,
        values: Values,
        in_detail: bool,
        host: &Host,
    ) -> Result<(Run, Option<Detail>)> {
        let without_outputs = |profile| Run { profile, outputs: Vec::new() };
        let run = match values {
            Values::Never => without_outputs(self.cost(lowered, host)?),
            Values::IfNeeded => without_outputs(self.profile(lowered, host)?),
            Values::Always => self.run(lowered, host)?,
        };
        let detail = in_detail.then(|| {
            let view = |it: &InputProfile| Ok(lowered.view(self.network.find(&it.name)?).clone());
            let inputs = run.profile.inputs.iter().map(view).collect::<Result<_>>()?;
            Ok(Detail { inputs, ..lowered.program.detail(&run.profile, host)? })
        });
        let detail = detail.transpose()?;
        Ok((run, detail))
    }

    fn complete(&self, mut profile: Profile, lowered: &Lowered) -> Profile {
        profile.settings = self.settings.clone();
        profile.inputs = lowered.inputs.clone();
        let mut has_flushed = false;
        for note in self.network.all_notes() {
            // The first of those on flushed constants speaks for all.
            let is_flushed = matches!(note, Note::Flushed(_));
            let text = note.to_string();
            if !(is_flushed && has_flushed) && !profile.notes.contains(&text) {
                profile.notes.push(text);
            }
            has_flushed |= is_flushed;
        }
        let is_half_product = |step: &Step| {
            let kind = step.as_compute().map(|compute| &compute.kind);
            matches!(kind, Some(KernelKind::Product { dtype, .. }) if dtype.is_half())
        };
        if self.target.has_half_partials && !lowered.program.steps.iter().any(is_half_product) {
            profile.notes.push(Note::UnusedPartials.to_string());
        }
        profile
    }
}
