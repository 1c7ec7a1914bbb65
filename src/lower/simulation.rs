//! A model with its settings, ready to run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::choices::Choices;
use super::grow::{Lowered, grow};
use super::network::Network;
use crate::engine::{Host, Run};
use crate::error::{Error, Result, ensure};
use crate::model::graph::Graph;
use crate::model::settings::{Given, Settings};
use crate::model::{self, arrays};
use crate::names::keyword;
use crate::profile::detail::Detail;
use crate::profile::{InputProfile, Profile, SettingsSummary};
use crate::program::{Cache, ProgramBuilder};
use crate::tensor::{Array, Layout};
use crate::threads::Threads;
use crate::tiles::Target;

/// An ONNX model or a scenario, with the settings to simulate it under.
///
/// Settings override those in a scenario, and are checked when the simulation runs. Cloning is
/// cheap, and shares the weights.
///
/// ```
/// use ipusim::Simulation;
///
/// let sort = Simulation::load("examples/sort.toml")?;
/// let linear = sort.clone().layout("x", "linear".parse()?).cost()?;
/// let whole_rows = sort.layout("x", "rows:0".parse()?).cost()?;
/// assert!(whole_rows.totals.cycles < linear.totals.cycles);
/// assert_eq!(whole_rows.totals.bytes_received, 0);
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Simulation {
    pub(crate) path: PathBuf,
    pub(crate) graph: Arc<Graph>,
    pub(crate) settings: Settings,
    /// Overrides the settings' choice of target.
    target: Option<Target>,
    pub(crate) host: Host,
}

impl std::fmt::Debug for Simulation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Simulation({})", self.path.display())
    }
}

impl Simulation {
    /// Reads a scenario if the name ends in `.toml`, and otherwise an ONNX model.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (graph, settings) = model::load(path.as_ref())?;
        let path = path.as_ref().to_owned();
        Ok(Self { path, graph: Arc::new(graph), settings, target: None, host: Host::default() })
    }

    /// The machine. A scenario's `tiles` and `ipus` still apply to it.
    pub fn target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    /// Tiles on each IPU.
    pub fn tiles(mut self, tiles: usize) -> Self {
        self.settings.tiles = Some(tiles);
        self
    }

    /// The number of IPUs.
    pub fn ipus(mut self, ipus: usize) -> Self {
        self.settings.ipus = Some(ipus);
        self
    }

    /// The share of a tile's memory, from 0 to 1, within which matmuls, convolutions and lookups plan
    /// their operands and partials. It is 0.6 unless the target says otherwise.
    pub fn memory_share(mut self, share: f64) -> Self {
        self.settings.memory_share = Some(share);
        self
    }

    /// Creates an input or a weight with this layout, or copies an op's output to it.
    pub fn layout(mut self, tensor: &str, layout: Layout) -> Self {
        self.settings.layouts.insert(tensor.to_owned(), layout);
        self
    }

    /// The algorithm of the op with this name, or of all ops of this type.
    pub fn algorithm(mut self, op: &str, algorithm: &str) -> Self {
        // A later choice for a type replaces earlier ones for it, in any spelling, and for its ops.
        let spelling = |name: &str| keyword(name).replace('-', "");
        if self.graph.nodes.iter().all(|node| node.name != op) {
            let type_of = |key: &String| {
                self.graph
                    .nodes
                    .iter()
                    .find(|node| node.name == *key)
                    .map_or(spelling(key), |n| spelling(&n.op_type))
            };
            self.settings.algorithms.retain(|key, _| type_of(key) != spelling(op));
        }
        self.settings.algorithms.insert(op.to_owned(), algorithm.to_owned());
        self
    }

    /// Binds a symbolic dimension.
    pub fn dim(mut self, name: &str, size: usize) -> Self {
        self.settings.dims.insert(name.to_owned(), size);
        self
    }

    /// An input's values. Inputs that have none get generated ones.
    pub fn input(mut self, name: &str, array: Array) -> Self {
        self.settings.values.insert(name.to_owned(), Given { array, file: None });
        self
    }

    /// An input's values from a `.npy` or ONNX `.pb` file.
    pub fn input_file(mut self, name: &str, path: impl AsRef<Path>) -> Result<Self> {
        let given =
            Given { array: arrays::read(path.as_ref())?, file: Some(path.as_ref().to_owned()) };
        self.settings.values.insert(name.to_owned(), given);
        Ok(self)
    }

    /// The seed of generated inputs.
    pub fn seed(mut self, seed: u64) -> Self {
        self.settings.seed = seed;
        self
    }

    /// Adds the backward pass, and the output `grad:NAME`.
    pub fn grad(mut self, name: &str) -> Self {
        if self.settings.grad.iter().all(|known| known != name) {
            self.settings.grad.push(name.to_owned());
        }
        self
    }

    /// Host threads, by default all. They change no result.
    pub fn threads(mut self, threads: usize) -> Self {
        self.host.threads = Threads::new(threads);
        self
    }

    /// Runs every kernel on real values.
    pub fn run(&self) -> Result<Run> {
        let prepared = self.prepare()?;
        prepared.run(&prepared.lower(&prepared.choices, &self.host)?, &self.host)
    }

    /// The profile that [`run`](Self::run) would give, without computing or storing any value. An
    /// algorithm whose steps depend on values refuses it.
    pub fn cost(&self) -> Result<Profile> {
        let prepared = self.prepare()?;
        prepared.cost(&prepared.lower(&prepared.choices, &self.host)?, &self.host)
    }

    /// What each tile did in the run that gave `profile`.
    pub(crate) fn detail(&self, profile: &Profile) -> Result<Detail> {
        let prepared = self.prepare()?;
        prepared.detail(&prepared.lower(&prepared.choices, &self.host)?, profile, &self.host)
    }

    pub(crate) fn prepare(&self) -> Result<Prepared> {
        let settings = &self.settings;
        let mut target = match (&self.target, &settings.target) {
            (Some(target), _) => target.clone(),
            (None, Some(choice)) => choice.load()?,
            (None, None) => Target::default(),
        };
        if let Some(tiles) = settings.tiles {
            target = target.with_tiles(tiles)?;
        }
        if let Some(ipus) = settings.ipus {
            target = target.with_ipus(ipus)?;
        }
        if let Some(share) = settings.memory_share {
            ensure!(
                (0.0..=1.0).contains(&share),
                "the memory share must be from 0 to 1, not {share}"
            );
            target.memory_share = share;
        }
        let in_file = |error: Error| error.about(self.path.display());
        let network = Network::infer(&self.graph, settings).map_err(in_file)?;
        let choices =
            Choices::resolve(&network, &settings.layouts, &settings.algorithms).map_err(in_file)?;
        let settings = SettingsSummary {
            layouts: settings.layouts.clone(),
            algorithms: settings.algorithms.clone(),
            dims: network.dims.clone(),
            seed: settings.seed,
            grad: settings.grad.clone(),
        };
        Ok(Prepared {
            network,
            target,
            choices,
            settings,
            path: self.path.clone(),
            cache: Arc::default(),
        })
    }
}

/// All of a simulation that does not depend on layouts or algorithms, and the user's choice of those.
pub(crate) struct Prepared {
    pub(crate) network: Network,
    pub(crate) target: Target,
    pub(crate) choices: Choices,
    settings: SettingsSummary,
    path: PathBuf,
    cache: Arc<Cache>,
}

impl Prepared {
    pub(crate) fn lower(&self, choices: &Choices, host: &Host) -> Result<Lowered> {
        let builder = ProgramBuilder::with_cache(self.target.clone(), self.cache.clone());
        grow(&self.network, choices, builder, self.settings.seed, host)
            .map_err(|e| e.about(self.path.display()))
    }

    /// The first op whose steps depend on values, and its algorithm.
    pub(crate) fn op_that_needs_values(&self) -> Option<(&str, &str)> {
        let (&node, algorithm) =
            self.choices.algorithms.iter().find(|entry| entry.1.needs_values)?;
        Some((&self.network.nodes[node].name, algorithm.name))
    }

    pub(crate) fn cost(&self, lowered: &Lowered, host: &Host) -> Result<Profile> {
        if let Some((op, algorithm)) = self.op_that_needs_values() {
            return Err(Error::NeedsValues(format!("op `{op}` uses {algorithm}, which")));
        }
        let profile =
            lowered.program.cost_on(host).map_err(|error| error.about(self.path.display()))?;
        Ok(self.complete(profile, lowered))
    }

    pub(crate) fn run(&self, lowered: &Lowered, host: &Host) -> Result<Run> {
        let Run { profile, outputs } =
            lowered.program.run_on(host).map_err(|error| error.about(self.path.display()))?;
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
