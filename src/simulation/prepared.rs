//! A simulation whose model and settings have been checked, ready to be lowered many times.

use std::sync::Arc;

use super::front::Simulation;

use super::summary::summary;
use crate::engine::{Host, Run};
use crate::error::Result;
use crate::graph::{self, Network};
use crate::lower::{Choices, Extent, Lowered, Places, Repertoire, Sites, grow};
use crate::profile::detail::{Detail, InputPlace};
use crate::profile::{Note, Profile};
use crate::program::{Cache, KernelKind, Step, needs_values};
use crate::tiles::Target;

/// When a run computes values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Values {
    /// An algorithm whose steps depend on them is refused.
    Never,
    /// Such an algorithm is taken to need one round, which is enough to choose places by.
    Guessed,
    /// Only if an algorithm's steps depend on them.
    IfNeeded,
    Always,
}

/// A model's forward pass, before any op has a place that the user did not give it.
pub(crate) struct Forward {
    pub(crate) simulation: Simulation,
    pub(crate) network: Network,
    cache: Arc<Cache>,
}

/// One way to run a model. Clones share all but the choices.
#[derive(Clone)]
pub(crate) struct Prepared {
    pub(crate) forward: Arc<Forward>,
    /// The forward pass at its places, with all that training and a schedule add.
    pub(crate) network: Arc<Network>,
    pub(crate) choices: Choices,
}

impl Forward {
    pub(super) fn new(simulation: &Simulation, cache: Arc<Cache>) -> Result<Arc<Self>> {
        let network = graph::forward(&simulation.graph, simulation.settings(), &cache.target)?;
        Ok(Arc::new(Self { simulation: simulation.clone(), network, cache }))
    }

    /// One replica's part of the machine.
    pub(super) fn target(&self) -> &Target {
        &self.cache.target
    }

    /// With these places, and the user's other choices.
    pub(super) fn deployed(
        self: &Arc<Self>,
        places: Option<Places>,
        note: Option<Note>,
    ) -> Result<Prepared> {
        let Self { simulation, network, cache } = &**self;
        let settings = simulation.settings();
        let mut network = match &places {
            Some(places) => places.applied_to(network, self.target()),
            None => network.clone(),
        };
        if let Some(note) = note {
            network = network.with_note(note);
        }
        let network = graph::deploy(network, &simulation.graph, settings, self.target())?;
        let choices =
            Choices { places, ..Choices::resolve(&Sites::new(&network, cache), settings)? };
        Ok(Prepared { forward: self.clone(), network: Arc::new(network), choices })
    }
}

impl Prepared {
    pub(crate) fn simulation(&self) -> &Simulation {
        &self.forward.simulation
    }

    /// One replica's part of the machine.
    pub(crate) fn target(&self) -> &Target {
        self.forward.target()
    }

    pub(crate) fn repertoire(&self) -> Repertoire {
        Repertoire::of(self.simulation().settings())
    }

    pub(crate) fn sites(&self) -> Sites<'_> {
        Sites::new(&self.network, &self.forward.cache)
    }

    pub(crate) fn lower(&self, host: &Host) -> Result<Lowered> {
        self.lower_part(Extent::Whole, host)
    }

    pub(super) fn lower_part(&self, extent: Extent, host: &Host) -> Result<Lowered> {
        let seed = self.simulation().settings().seed();
        self.in_file(grow(&self.network, &self.choices, extent, &self.forward.cache, seed, host))
    }

    fn in_file<T>(&self, result: Result<T>) -> Result<T> {
        result.map_err(|error| error.at(&self.simulation().path))
    }

    /// The first op whose steps depend on values, and its algorithm.
    pub(crate) fn op_that_needs_values(&self) -> Option<(&str, &str)> {
        let (&node, algorithm) =
            self.choices.algorithms.iter().find(|(_, algorithm)| algorithm.needs_values())?;
        Some((&self.network.node(node).row.name, algorithm.name()))
    }

    pub(crate) fn profile(&self, values: Values, host: &Host) -> Result<Profile> {
        Ok(self.run(&self.lower(host)?, values, host)?.profile)
    }

    /// It has outputs only if it computes values.
    pub(crate) fn run(&self, lowered: &Lowered, values: Values, host: &Host) -> Result<Run> {
        let program = &lowered.program;
        let profile = match (values, self.op_that_needs_values()) {
            (Values::Always, _) => return self.in_file(self.run_on_values(lowered, host)),
            (Values::IfNeeded, _) if program.needs_values() => {
                return self.in_file(self.run_on_values(lowered, host));
            }
            (Values::Never, Some((op, algorithm))) => {
                Err(needs_values(&format!("op `{op}` uses {algorithm}, which")))
            }
            (Values::Never | Values::IfNeeded, _) => program.cost_on(host),
            (Values::Guessed, _) => program.guess_on(host),
        };
        Ok(Run { profile: self.complete(self.in_file(profile)?, lowered), outputs: Vec::new() })
    }

    fn run_on_values(&self, lowered: &Lowered, host: &Host) -> Result<Run> {
        self.network.read_weights()?;
        let Run { profile, mut outputs } = lowered.program.run_on(host)?;
        for ((_, values), output) in outputs.iter_mut().zip(&self.network.outputs) {
            if values.dtype() != output.dtype {
                *values = values.cast(output.dtype);
            }
        }
        let mut profile = self.complete(profile, lowered);
        profile.notes.extend(self.network.narrowing_notes_after_run().map(|note| note.to_string()));
        Ok(Run { profile, outputs })
    }

    /// As [`Simulation::observed`].
    pub(crate) fn observed(
        &self,
        lowered: &Lowered,
        values: Values,
        in_detail: bool,
        host: &Host,
    ) -> Result<(Run, Option<Detail>)> {
        let run = self.run(lowered, values, host)?;
        if !in_detail {
            return Ok((run, None));
        }
        let mut detail = lowered.program.detail(&run.profile, host)?;
        detail.inputs.clear();
        let replaced = lowered.program.replaced_constants();
        for input in &run.profile.inputs {
            let view = lowered.view(self.network.find(&input.name)?);
            detail.inputs.push(match view.vars().iter().find_map(|var| replaced.get(var)) {
                Some(holders) => InputPlace::Resident { tiles: holders.len() },
                None => InputPlace::Mapped(view.clone()),
            });
        }
        Ok((run, Some(detail)))
    }

    /// Adds what only the model and its settings can say.
    fn complete(&self, mut profile: Profile, lowered: &Lowered) -> Profile {
        profile.settings = summary(self.simulation().settings(), &self.network.dims, self.target());
        profile.inputs = lowered.inputs.clone();
        for note in self.network.all_notes().chain(thin_margin(&profile)) {
            let text = note.to_string();
            if !profile.notes.contains(&text) {
                profile.notes.push(text);
            }
        }
        if self.target().has_half_partials && !lowered.program.steps.iter().any(is_half_product) {
            profile.notes.push(Note::UnusedPartials.to_string());
        }
        profile
    }
}

/// A real program takes a little more memory than is counted.
fn thin_margin(profile: &Profile) -> Option<Note> {
    let memory = &profile.memory;
    (memory.fits && memory.max_tile_bytes > profile.safe_tile_bytes()).then_some(Note::ThinMargin)
}

fn is_half_product(step: &Step) -> bool {
    let kind = step.as_compute().map(|compute| &compute.kind);
    matches!(kind, Some(KernelKind::Product { dtype, .. }) if dtype.is_half())
}
