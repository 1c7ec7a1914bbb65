//! A model with its settings, ready to run.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use parking_lot::Mutex;

use super::machine::{machine, name_in, replica_of};
use super::prepared::{Prepared, Values};
use crate::engine::{Host, Run};
use crate::error::{Error, Result};
use crate::model::graph::Graph;
use crate::model::placement::Placement;
use crate::model::settings::{Given, Setting, Settings};
use crate::model::{self, arrays};
use crate::profile::Profile;
use crate::profile::detail::Detail;
use crate::program::Cache;
use crate::tensor::{Array, Layout};
use crate::threads::Threads;
use crate::tiles::Target;

/// An ONNX model or a scenario, with the settings to simulate it under.
///
/// Settings override those in a scenario, and are checked when the simulation runs. Cloning is
/// cheap. Clones share the weights, and also their plans and schedules, so that a search which varies
/// one simulation works out only what differs.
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
    pub(super) target: Option<Target>,
    /// Whether the settings' outputs have replaced a scenario's.
    has_own_outputs: bool,
    pub(crate) host: Host,
    /// The plans for the target that it or a clone last ran on.
    cache: Arc<Mutex<Option<Arc<Cache>>>>,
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
        Ok(Self::of(path.as_ref(), graph, settings))
    }

    /// As [`model::open`].
    #[cfg(feature = "cli")]
    pub(crate) fn open(path: &Path) -> Result<Self> {
        model::open(path).map(|(graph, settings)| Self::of(path, graph, settings))
    }

    /// Reads an ONNX model from memory. Messages call it `name`, and any external weights lie beside that.
    ///
    /// ```
    /// let model = ipusim::Simulation::from_onnx("mine", std::fs::read("tests/formats/model.onnx")?)?;
    /// assert!(model.dim("batch", 2).cost()?.memory.fits);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn from_onnx(name: &str, model: Vec<u8>) -> Result<Self> {
        Ok(Self::of(
            name.as_ref(),
            model::decode(name.as_ref(), model.into())?,
            Settings::default(),
        ))
    }

    fn of(path: &Path, graph: Graph, settings: Settings) -> Self {
        Self {
            path: path.to_owned(),
            graph: Arc::new(graph),
            settings,
            target: None,
            has_own_outputs: false,
            host: Host::default(),
            cache: Arc::default(),
        }
    }

    /// The machine. A scenario's `tiles` and `ipus` still apply to it.
    pub fn target(self, target: Target) -> Self {
        Self { target: Some(target), ..self }
    }

    /// Tiles on each IPU.
    pub fn tiles(mut self, tiles: usize) -> Self {
        self.settings.tiles = Some(tiles);
        self.overriding(Setting::Tiles)
    }

    /// The number of IPUs. With no places, layouts or [`shard`](Self::shard), ops stay on the first
    /// unless it is faster to spread each over all.
    ///
    /// ```
    /// let mean = ipusim::Simulation::load("examples/mean.toml")?.tiles(64).ipus(2).place("*", "tiles:0..128");
    /// assert!(mean.cost()?.totals.bytes_between_ipus > 0);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn ipus(mut self, ipus: usize) -> Self {
        self.settings.ipus = Some(ipus);
        self.overriding(Setting::Ipus)
    }

    /// The share of a tile's memory, from 0 to 1, within which matmuls, convolutions and lookups plan
    /// their operands and partials. It is 0.6 unless the target says otherwise.
    ///
    /// ```
    /// let product = ipusim::Simulation::load("examples/matmul_top_k.toml")?.tiles(64);
    /// let (roomy, tight) = (product.cost()?, product.memory_share(0.02).cost()?);
    /// assert!(tight.memory.max_tile_bytes < roomy.memory.max_tile_bytes);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn memory_share(mut self, share: f64) -> Self {
        self.settings.memory_share = Some(share);
        self
    }

    /// Creates an input or a weight with this layout, or copies an op's output to it. `tensor` may be a glob.
    pub fn layout(mut self, tensor: &str, layout: Layout) -> Self {
        self.settings.layouts.insert(tensor.to_owned(), layout);
        self.overriding(Setting::Layout(tensor.to_owned()))
    }

    /// The algorithm of the op with this name, of all ops of this type, or of those that a glob matches.
    pub fn algorithm(mut self, op: &str, algorithm: &str) -> Self {
        self.settings.set_algorithm(&self.graph, op, algorithm);
        self.overriding(Setting::Algorithm(op.to_owned()))
    }

    /// Several algorithms, in no order: an op's own wins over its type's.
    ///
    /// ```
    /// let sort = ipusim::Simulation::load("examples/sort.toml")?;
    /// let profile = sort.algorithms([("sort", "bitonic"), ("Sort", "merge")]).cost()?;
    /// assert_eq!(profile.ops[0].algorithm.as_deref(), Some("bitonic"));
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn algorithms<'a>(self, choices: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut choices: Vec<_> = choices.into_iter().collect();
        choices.sort_by_cached_key(|(op, _)| self.graph.node(op).is_some());
        choices.into_iter().fold(self, |it, (op, algorithm)| it.algorithm(op, algorithm))
    }

    /// Fixes the plan of the ops that `pattern` matches, in the spelling that `explain` lists.
    ///
    /// ```
    /// let product = ipusim::Simulation::load("examples/matmul_top_k.toml")?.tiles(64);
    /// let by_rows = product.clone().plan("MatMul", "rows:2").cost()?;
    /// assert!(by_rows.totals.cycles > product.cost()?.totals.cycles);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn plan(mut self, pattern: &str, plan: &str) -> Self {
        self.settings.plans.insert(pattern.to_owned(), plan.to_owned());
        self.overriding(Setting::Plan(pattern.to_owned()))
    }

    /// Has the ops that `pattern` matches plan and run at a place: `ipu:N`, or `tiles:A..B` less tile B.
    /// A pattern is an op's name, an op type or a glob over names. A later rule wins.
    ///
    /// ```
    /// let model = ipusim::Simulation::load("examples/matmul_top_k.toml")?.tiles(64).ipus(2);
    /// let profile = model.place("*", "ipu:0").place("TopK", "ipu:1").cost()?;
    /// assert_eq!((profile.ops[1].tiles, profile.schedule.stages.len()), ([64, 128], 2));
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn place(mut self, pattern: &str, place: &str) -> Self {
        self.settings.placements.push(Placement::new(pattern, place));
        self
    }

    /// Binds a symbolic dimension.
    pub fn dim(mut self, name: &str, size: usize) -> Self {
        self.settings.dims.insert(name.to_owned(), size);
        self.overriding(Setting::Dim(name.to_owned()))
    }

    /// An input's values. Inputs that have none get generated ones.
    pub fn input(mut self, name: &str, array: Array) -> Self {
        self.settings.values.insert(name.to_owned(), Given { array, file: None });
        self
    }

    /// An input's values from a `.npy` or ONNX `.pb` file.
    ///
    /// ```
    /// let model = ipusim::Simulation::load("tests/formats/model.onnx")?;
    /// let profile = model.input_file("x", "tests/formats/x.npy")?.cost()?;
    /// assert_eq!(profile.settings.dims["batch"], profile.inputs[0].shape[0]);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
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
    ///
    /// ```
    /// let sort = ipusim::Simulation::load("examples/sort.toml")?.dim("rows", 3).dim("columns", 1);
    /// assert_eq!(sort.grad("x").run()?.output("grad:x")?.to_vec::<f32>()?, [1.0; 3]);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn grad(mut self, name: &str) -> Self {
        if self.settings.grad.iter().all(|known| known != name) {
            self.settings.grad.push(name.to_owned());
        }
        self
    }

    /// Cuts the graph. The tensors that are named so are its outputs, in place of the file's, and ops
    /// that they do not need are dropped unread.
    ///
    /// ```
    /// let whole = ipusim::Simulation::load("examples/matmul_top_k.toml")?;
    /// assert_eq!(whole.output("scores").cost()?.ops.len(), 1);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn output(mut self, tensor: &str) -> Self {
        if !std::mem::replace(&mut self.has_own_outputs, true) {
            self.settings.outputs = None;
        }
        self.settings.outputs.get_or_insert_default().push(tensor.to_owned());
        self
    }

    /// Host threads, from 1 to 1,024 and by default all. They change no result.
    ///
    /// ```
    /// let mean = ipusim::Simulation::load("examples/mean.toml")?;
    /// assert_eq!(mean.clone().threads(1).cost()?, mean.threads(4).cost()?);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn threads(mut self, threads: usize) -> Self {
        self.host.threads = Threads::new(threads);
        self
    }

    /// Has any run, costing or search fail with [`ErrorKind::Stopped`](crate::ErrorKind::Stopped) soon after
    /// another thread sets `flag`.
    ///
    /// ```
    /// let flag = std::sync::Arc::new(true.into());
    /// let stopped = ipusim::Simulation::load("examples/mean.toml")?.stop_when(flag).cost();
    /// assert_eq!(stopped.unwrap_err().kind(), ipusim::ErrorKind::Stopped);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn stop_when(mut self, flag: Arc<AtomicBool>) -> Self {
        self.host.stop = Some(flag);
        self
    }

    /// The values of inputs, from an `.npz` file, a folder of arrays or one of ONNX's test folders.
    pub fn input_files(mut self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let names: Vec<_> = self.graph.inputs.iter().map(|it| &*it.name).collect();
        let given = arrays::named_as(arrays::read_all(path)?, path, "input", &names)?;
        if given.is_empty() {
            return Err(Error::malformed(path, "it holds no arrays"));
        }
        self.settings.values.extend(given);
        Ok(self)
    }

    /// The files that it reads, or that a scenario of its own names: those not to write results over.
    pub fn files(&self) -> Vec<&Path> {
        self.graph.files.iter().map(PathBuf::as_path).chain(self.settings.files()).collect()
    }

    /// Runs every kernel on real values.
    pub fn run(&self) -> Result<Run> {
        let prepared = self.prepare()?;
        prepared.run(&prepared.lower(&self.host)?, &self.host)
    }

    /// The profile that [`run`](Self::run) would give, without computing or storing any value. An
    /// algorithm whose steps depend on values refuses it.
    pub fn cost(&self) -> Result<Profile> {
        let prepared = self.prepare()?;
        prepared.cost(&prepared.lower(&self.host)?, &self.host)
    }

    /// Cost-only where that is possible, and otherwise with values.
    pub(crate) fn profile(&self) -> Result<Profile> {
        Ok(self.observed(Values::IfNeeded, false)?.0.profile)
    }

    pub(crate) fn prepare(&self) -> Result<Prepared> {
        self.host.threads.check()?;
        let cache = self.cache_for(&replica_of(self.machine()?, &self.settings)?);
        Prepared::new(&self.path, &self.graph, &self.settings, cache, &self.host)
    }

    pub(super) fn machine(&self) -> Result<Target> {
        machine(self.target.as_ref(), &self.settings)
    }

    /// All that a scenario must hold to run as this does.
    pub(crate) fn into_settings(mut self) -> Result<Settings> {
        self.target.iter().try_for_each(|target| name_in(&mut self.settings, target))?;
        Ok(self.settings)
    }

    fn cache_for(&self, target: &Target) -> Arc<Cache> {
        let mut last = self.cache.lock();
        last.take_if(|cache| cache.target != *target);
        last.get_or_insert_with(|| Arc::new(Cache::new(target.clone()))).clone()
    }

    /// A mistake in this setting is no longer the scenario's.
    pub(crate) fn overriding(mut self, setting: Setting) -> Self {
        self.settings.written_at.remove(&setting);
        self
    }

    /// A run, with no outputs unless it has `values`, and what each tile did in it if that is wanted.
    pub(crate) fn observed(
        &self,
        values: Values,
        in_detail: bool,
    ) -> Result<(Run, Option<Detail>)> {
        let prepared = self.prepare()?;
        prepared.observed(&prepared.lower(&self.host)?, values, in_detail, &self.host)
    }
}
