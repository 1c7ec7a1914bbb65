//! A model with its settings, ready to run.

use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use super::machine::{machine, replica_of};
use super::placing::Placing;
use super::prepared::{Forward, Prepared, Values};
use crate::engine::{Host, Run};
use crate::error::{Error, Result, invalid};
use crate::graph::{Dims, dims_of_context};
use crate::model::graph::Graph;
use crate::model::settings::{Arity, Entry, Given, Key, Setting, Settings, TargetChoice};
use crate::model::{self, arrays};
use crate::names::keyword;
use crate::ops::CustomOp;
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
    settings: Settings,
    /// What was wrong with the text that a method was given, which is reported when the simulation runs.
    mistakes: Vec<(Key, Error)>,
    /// Whether the settings' outputs have replaced a scenario's.
    has_own_outputs: bool,
    pub(crate) host: Host,
    /// The plans for the target that it or a clone last ran on.
    cache: Arc<Mutex<Option<Arc<Cache>>>>,
    /// Where the ops run that have no places, once costings have decided that for these settings.
    pub(super) placing: Arc<OnceLock<Placing>>,
}

impl std::fmt::Debug for Simulation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Simulation({})", self.path.display())
    }
}

impl Simulation {
    /// Reads a scenario if the name ends in `.toml`, and otherwise an ONNX model. Large weights stay
    /// in their files until a run needs them, and it is an error if such a file has changed by then.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (graph, settings) = model::load(path.as_ref())?;
        Ok(Self::of(path.as_ref(), graph, settings))
    }

    /// Reads a scenario from its text. Messages call it `name`, and the files that it names lie beside that.
    ///
    /// ```
    /// let text = "inputs.x = { dtype = 'f32', shape = [8] }\n[[ops]]\ntype = 'Neg'\ninputs = ['x']\noutputs = ['y']";
    /// assert_eq!(ipusim::Simulation::from_scenario("mine", text)?.run()?.output("y")?.shape(), [8]);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn from_scenario(name: &str, text: &str) -> Result<Self> {
        let (graph, settings) = model::load_scenario(name.as_ref(), text)?;
        Ok(Self::of(name.as_ref(), graph, settings))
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
            mistakes: Vec::new(),

            has_own_outputs: false,
            host: Host::default(),
            cache: Arc::default(),
            placing: Arc::default(),
        }
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.settings
    }

    pub(crate) fn settings_mut(&mut self) -> &mut Settings {
        self.placing = Arc::default();
        &mut self.settings
    }

    /// The first output that is named replaces a scenario's.
    pub(crate) fn with(mut self, setting: Setting) -> Self {
        let key = setting.key();
        if key == Key::Output && !self.has_own_outputs {
            self.has_own_outputs = true;
            self.settings.clear(key);
        }
        if key.arity() == Arity::Single {
            self.mistakes.retain(|&(mistaken, _)| mistaken != key);
        }
        let graph = self.graph.clone();
        self.settings_mut().set(setting, &graph);
        self
    }

    /// In no order: an op's own algorithm wins over its type's.
    pub(crate) fn with_all(self, settings: impl IntoIterator<Item = Setting>) -> Self {
        let mut settings: Vec<_> = settings.into_iter().collect();
        settings.sort_by_cached_key(|setting| setting.is_for_one_op(&self.graph));
        settings.into_iter().fold(self, Self::with)
    }

    pub(super) fn with_text(mut self, key: Key, text: &str) -> Self {
        match key.parse(text) {
            Ok(setting) => return self.with(setting),
            Err(mistake) => self.mistakes.push((key, mistake)),
        }
        self
    }

    /// A setting, as the command's option of that name takes it. A flag takes `on` or `off`. Inputs'
    /// values have methods of their own.
    ///
    /// ```
    /// let sort = ipusim::Simulation::load("examples/sort.toml")?;
    /// let typed = sort.clone().set("tiles", "64")?.set("layout", "x=rows:0")?.set("vendor", "on")?;
    /// assert_eq!(typed.cost()?, sort.tiles(64).layout("x", "rows:0".parse()?).vendor(true).cost()?);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn set(self, option: &str, value: &str) -> Result<Self> {
        if keyword(option) == "threads" {
            let threads = value
                .parse()
                .map_err(|_| invalid!("--threads `{value}`: expected a whole number from 1"))?;
            return Ok(self.threads(threads));
        }
        if keyword(option) == keyword("time-limit") {
            let limit = seconds(value)
                .map_err(|error| error.about(format_args!("--time-limit `{value}`")))?;
            return Ok(self.time_limit(limit));
        }
        Ok(self.with(Key::named(option)?.parse(value)?))
    }

    /// Whether the values of an option add up, as those of `place` do. [`Sweep`](crate::Sweep) can vary
    /// any other.
    pub fn adds_up(option: &str) -> bool {
        Key::named(option).is_ok_and(|key| key.arity() == Arity::List)
    }

    /// The machine. A scenario's `tiles` and `ipus` still apply to it.
    pub fn target(self, target: Target) -> Self {
        self.with(Setting::Target(TargetChoice::Given(Box::new(target))))
    }

    /// Tiles on each IPU.
    pub fn tiles(self, tiles: usize) -> Self {
        self.with(Setting::Tiles(tiles))
    }

    /// The number of IPUs. With no places or [`shard`](Self::shard), ops stay on the first, unless
    /// spreading each over all is faster, is the only way to fit, or is what a layout needs.
    ///
    /// ```
    /// let mean = ipusim::Simulation::load("examples/mean.toml")?.tiles(64).ipus(2).place("*", "tiles:0..128");
    /// assert!(mean.cost()?.totals.bytes_between_ipus > 0);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn ipus(self, ipus: usize) -> Self {
        self.with(Setting::Ipus(ipus))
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
    pub fn memory_share(self, share: f64) -> Self {
        self.with(Setting::MemoryShare(share))
    }

    /// Creates an input or a weight with this layout, or copies an op's output to it. `tensor` may be a glob.
    pub fn layout(self, tensor: &str, layout: Layout) -> Self {
        self.with(Setting::Layout(Entry::new(tensor, layout)))
    }

    /// The algorithm of the op with this name, of all ops of this type, or of those that a glob matches.
    pub fn algorithm(self, op: &str, algorithm: &str) -> Self {
        self.algorithms([(op, algorithm)])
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
        self.with_all(
            choices
                .into_iter()
                .map(|(op, algorithm)| Setting::Algorithm(Entry::new(op, algorithm.to_owned()))),
        )
    }

    /// Fixes the plan of the ops that `pattern` matches, in the spelling that `explain` lists.
    ///
    /// ```
    /// let product = ipusim::Simulation::load("examples/matmul_top_k.toml")?.tiles(64);
    /// let by_rows = product.clone().plan("MatMul", "rows:2").cost()?;
    /// assert!(by_rows.totals.cycles > product.cost()?.totals.cycles);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn plan(self, pattern: &str, plan: &str) -> Self {
        self.with_text(Key::Plan, &format!("{pattern}={plan}"))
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
    pub fn place(self, pattern: &str, place: &str) -> Self {
        self.with_text(Key::Place, &format!("{pattern}={place}"))
    }

    /// Lowers the nodes of a type with an op of your own, in place of any that the library has. `name`
    /// is the type, with its domain before it if it has one, as in `lab.Triple`. See [`CustomOp`].
    pub fn op(mut self, name: &str, op: impl CustomOp) -> Self {
        self.settings_mut().ops.add(name, op);
        self
    }

    /// Binds a symbolic dimension.
    pub fn dim(self, name: &str, size: usize) -> Self {
        self.with(Setting::Dim(Entry::new(name, size)))
    }

    /// Each symbolic dimension that [`dim`](Self::dim) can bind, with its size if it has been given one.
    /// Those that a [`context`](Self::context) decides are left out.
    ///
    /// ```
    /// let sort = ipusim::Simulation::load("examples/sort.toml")?.dim("rows", 4);
    /// assert_eq!(sort.dims(), [("columns", Some(8192)), ("rows", Some(4))]);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn dims(&self) -> Vec<(&str, Option<usize>)> {
        let dims = Dims::of(&self.graph, &self.settings);
        let sized = dims_of_context(&self.graph, &self.settings);
        let open = dims.free().filter(|name| !sized.contains(name));
        open.map(|name| (name, self.settings.dims.get(name).copied())).collect()
    }

    /// An input's values. Inputs that have none get generated ones.
    pub fn input(mut self, name: &str, array: Array) -> Self {
        self.settings_mut().values.insert(name.to_owned(), Given { array, file: None });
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
        self.settings_mut().values.insert(name.to_owned(), given);
        Ok(self)
    }

    /// The seed of generated inputs.
    pub fn seed(self, seed: u64) -> Self {
        self.with(Setting::Seed(seed))
    }

    /// Adds the backward pass, and the output `grad:NAME`.
    ///
    /// ```
    /// let sort = ipusim::Simulation::load("examples/sort.toml")?.dim("rows", 3).dim("columns", 1);
    /// assert_eq!(sort.grad("x").run()?.output("grad:x")?.to_vec::<f32>()?, [1.0; 3]);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn grad(self, name: &str) -> Self {
        self.with(Setting::Grad(name.to_owned()))
    }

    /// Cuts the graph. The tensors that are named so are its outputs, in place of the file's, and ops
    /// that they do not need are dropped unread.
    ///
    /// ```
    /// let whole = ipusim::Simulation::load("examples/matmul_top_k.toml")?;
    /// assert_eq!(whole.output("scores").cost()?.ops.len(), 1);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn output(self, tensor: &str) -> Self {
        self.with(Setting::Output(tensor.to_owned()))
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

    /// Has each search end after this long, with the best that it has found. Its first costing always
    /// finishes, and its result says if it was cut short.
    ///
    /// ```
    /// let hurried = ipusim::Simulation::load("examples/top_k.toml")?.time_limit(std::time::Duration::ZERO);
    /// assert_eq!(hurried.largest("batch")?.cut_short, Some(ipusim::CutShort::TimeLimit));
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.host.time_limit = Some(limit);
        self
    }

    pub(crate) fn on_host(self, host: Host) -> Self {
        Self { host, ..self }
    }

    /// The values of inputs, from an `.npz` file, a folder of arrays or one of ONNX's test folders.
    pub fn input_files(mut self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let names: Vec<_> = self.graph.inputs.iter().map(|input| &*input.name).collect();
        let given = arrays::named_as(arrays::read_all(path)?, path, "input", &names)?;
        if given.is_empty() {
            return Err(Error::malformed(path, "it holds no arrays"));
        }
        self.settings_mut().values.extend(given);
        Ok(self)
    }

    /// The files that it reads, or that a scenario of its own names: those not to write results over.
    pub fn files(&self) -> Vec<&Path> {
        self.graph.files.iter().map(PathBuf::as_path).chain(self.settings.files()).collect()
    }

    /// Runs every kernel on real values.
    pub fn run(&self) -> Result<Run> {
        let prepared = self.prepare()?;
        prepared.run(&prepared.lower(&self.host)?, Values::Always, &self.host)
    }

    /// The profile that [`run`](Self::run) would give, without computing or storing any value. An
    /// algorithm whose steps depend on values refuses it.
    pub fn cost(&self) -> Result<Profile> {
        self.prepare()?.profile(Values::Never, &self.host)
    }

    /// Cost-only where that is possible, and otherwise with values.
    pub(crate) fn profile(&self) -> Result<Profile> {
        self.prepare()?.profile(Values::IfNeeded, &self.host)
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

    pub(crate) fn prepare(&self) -> Result<Prepared> {
        self.forward()?.placed()
    }

    pub(crate) fn forward(&self) -> Result<Arc<Forward>> {
        self.host.threads.check()?;
        let cache = self.cache_for(self.replica()?);
        Forward::new(self, cache).map_err(|error| error.at(&self.path))
    }

    /// One replica's part of the machine.
    pub(crate) fn replica(&self) -> Result<Target> {
        if let Some((_, mistake)) = self.mistakes.first() {
            return Err(mistake.clone());
        }
        replica_of(self.machine()?, &self.settings)
    }

    pub(crate) fn machine(&self) -> Result<Target> {
        machine(&self.settings)
    }

    fn cache_for(&self, target: Target) -> Arc<Cache> {
        let mut last = self.cache.lock();
        let cache = match &*last {
            Some(cache) if cache.target == target => cache.clone(),
            Some(cache) => Arc::new(cache.for_another(target)),
            None => Arc::new(Cache::new(target)),
        };
        last.insert(cache).clone()
    }
}

/// Reads a time limit.
pub(crate) fn seconds(typed: &str) -> Result<Duration> {
    let seconds =
        typed.trim().parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or_else(|| invalid!("expected a number of seconds, from 0 up"))
}
