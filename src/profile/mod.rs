//! What a run cost, and its JSON. [`Profile`] holds the rest, and has an example.

mod advice;
mod counts;
pub(crate) mod detail;
mod groups;
mod note;
mod schedule;
mod step;
pub(crate) mod timeline;
mod weights;

use std::collections::BTreeMap;

pub use advice::Advice;
pub use counts::Counts;
pub(crate) use groups::share_of_peak;
pub use groups::{By, Group};
pub(crate) use note::Note;

pub use schedule::{Schedule, Stage};
use serde::Serialize;
pub(crate) use step::{Phases, StepProfile};

use std::ops::Range;
use std::sync::Arc;

use crate::tensor::{DType, Layout, TileId};
pub use crate::tiles::Phase;
use crate::tiles::{Decision, IpuSet, Row, RowId, Target};

/// The version of the profile's JSON.
pub(crate) const FORMAT: u32 = 1;

/// This rises whenever a release changes any figure of an unchanged input.
pub(crate) const COST_MODEL: u32 = 3;

/// What a run cost. Cycles are estimates; bytes are exact. It holds no host timing.
///
/// It serialises to the JSON that `ipusim run --json` prints.
///
/// ```
/// let profile = ipusim::Simulation::load("examples/top_k.toml")?.seed(7).cost()?;
/// assert_eq!((&*profile.target.name, profile.settings.seed), ("mk2", 7));
/// assert_eq!(profile.op("best").map(|op| op.counts), Some(profile.totals));
/// assert_eq!(profile.inputs[0].chosen_by, "best");
/// assert_eq!(profile.host.bytes_in, 16 * 8192 * 4);
///
/// let (memory, peak) = (&profile.memory, &profile.memory.peak);
/// assert_eq!(profile.tiles.peak_bytes[peak.tile.index()], memory.max_tile_bytes);
/// assert!(memory.fits && peak.largest.iter().any(|resident| resident.name == "scores"));
///
/// assert_eq!(serde_json::to_value(&profile)?["ops"][0]["type"], "TopK");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Profile {
    /// The version of this format.
    pub format: u32,
    /// A number that rises whenever a release changes any figure of an unchanged input.
    pub cost_model: u32,
    /// The machine.
    pub target: TargetSummary,
    /// What was asked for.
    pub settings: SettingsSummary,
    /// The whole run.
    pub totals: Counts,
    /// The time on the clock, and the stages.
    pub schedule: Schedule,
    /// The ops in order, which add up to the totals.
    pub ops: Vec<OpProfile>,
    /// With `--by`, this holds what [`Self::grouped`] gives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups: Option<Vec<Group>>,
    /// With `--advise`, this holds what [`Simulation::advise`](crate::Simulation::advise) gives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<Vec<Advice>>,
    /// The inputs and weights, and who chose their layouts.
    pub inputs: Vec<InputProfile>,
    /// Tile memory.
    pub memory: Memory,
    /// Transfers to and from the host. They are in the schedule's wall cycles, and not in the totals.
    pub host: HostTransfers,
    /// Figures for each tile.
    pub tiles: TileFigures,
    /// Remarks on how the input was read or costed.
    pub notes: Vec<String>,
    #[serde(skip)]
    pub(crate) steps: Vec<StepProfile>,
}

/// The machine that a profile is for.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TargetSummary {
    /// `mk1`, `mk2`, `bow`, `c600`, or a target file's name.
    pub name: String,
    /// The number of IPUs.
    pub ipus: usize,
    /// Tiles over all IPUs.
    pub total_tiles: usize,
    /// Memory on a tile.
    pub tile_bytes: u64,
    /// The tile clock.
    pub clock_hz: u64,
    #[serde(skip)]
    pub(crate) full: Target,
}

impl TargetSummary {
    pub(crate) fn of(target: &Target) -> Self {
        Self {
            name: target.name.clone(),
            ipus: target.ipus,
            total_tiles: target.total_tiles(),
            tile_bytes: target.tile_bytes,
            clock_hz: target.clock_hz,
            full: target.clone(),
        }
    }
}

/// The settings of a run, as they were given.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct SettingsSummary {
    /// The layouts, by tensor name or glob.
    pub layouts: BTreeMap<String, Layout>,
    /// The algorithms, by op name, op type or glob.
    pub algorithms: BTreeMap<String, String>,
    /// The plans, by op name, op type or glob.
    pub plans: BTreeMap<String, String>,
    /// Symbolic dimensions, whether set or bound by an input's values.
    pub dims: BTreeMap<String, usize>,
    /// The seed of generated inputs.
    pub seed: u64,
    /// The tensors whose gradients were wanted.
    pub grad: Vec<String>,
    /// The tensors that the graph was cut at, if it was.
    pub outputs: Vec<String>,
    /// The memory share that was used.
    pub memory_share: f64,
    /// The rules that place ops, in order, each as `PATTERN=PLACE`.
    pub place: Vec<String>,
    /// Whether the ops were to be cut into one stage an IPU.
    pub shard: bool,
    /// The micro-batches of a pipeline.
    pub pipeline: Option<usize>,
    /// The number of copies of the model.
    pub replicas: Option<usize>,
    /// The number of times that the program runs.
    pub iterations: Option<usize>,
    /// The IPUs that each stage spans.
    pub tensor_parallel: Option<usize>,
    /// For each input that is state, or pattern of those, the output that is its next value.
    pub state: BTreeMap<String, String>,
    /// The tokens that a language model's cache holds.
    pub context: Option<usize>,
    /// Its sequences in one micro-batch.
    pub batch: Option<usize>,
    /// The tiles of each IPU that only stream.
    pub io_tiles: Option<usize>,
    /// What lies in streaming memory.
    pub offload: Vec<String>,
    /// The samples in one micro-batch, if they were given.
    pub samples: Option<u64>,
    /// The optimiser of a training step, such as `sgd`.
    pub train: Option<String>,
    /// That optimiser's learning rate.
    pub learning_rate: Option<f64>,
    /// Its weight decay, if that is not 0.
    pub weight_decay: Option<f64>,
    /// The type in which the gradients of f16 weights are averaged, if one was asked for.
    pub accumulate: Option<String>,
    /// Whether each replica keeps only its part of the optimiser's state.
    pub shard_optimizer: bool,
    /// The loss, if one was asked for: `sum`, `cross-entropy` or `mse`.
    pub loss: Option<String>,
    /// Patterns for more tensors to train.
    pub trainable: Vec<String>,
    /// Patterns for the weights that are not trained.
    pub freeze: Vec<String>,
    /// Whether activations are computed again for the backward pass.
    pub recompute: bool,
    /// Patterns for the ops whose outputs are kept all the same.
    pub checkpoint: Vec<String>,
    /// What the model's f32 tensors became: `f32` or `f16`.
    pub precision: String,
    /// What f16 products accumulated in: `f32` or `f16`.
    pub partials: String,
    /// Whether ops were fused.
    pub fuse: bool,
    /// Whether searches kept to what Graphcore's stack can run.
    pub vendor: bool,
}

impl SettingsSummary {
    pub(crate) fn has_backward_pass(&self) -> bool {
        self.train.is_some() || !self.grad.is_empty()
    }

    /// Whether inputs and outputs have an axis of micro-batches, replicas and iterations.
    pub(crate) fn is_batched(&self) -> bool {
        self.pipeline.or(self.replicas).or(self.iterations).is_some()
    }

    /// Lists the settings of deployment and precision that were made, each by its option's name.
    pub(crate) fn options(&self) -> BTreeMap<String, String> {
        let list = |all: &[String]| (!all.is_empty()).then(|| all.join(" "));
        let flag = |is_on: bool| is_on.then(|| "on".to_owned());
        let all = [
            ("place", list(&self.place)),
            ("shard", flag(self.shard)),
            ("pipeline", self.pipeline.map(|count| count.to_string())),
            ("replicas", self.replicas.map(|count| count.to_string())),
            ("iterations", self.iterations.map(|count| count.to_string())),
            ("tensor-parallel", self.tensor_parallel.map(|count| count.to_string())),
            ("context", self.context.map(|count| count.to_string())),
            ("batch", self.batch.map(|count| count.to_string())),
            ("io-tiles", self.io_tiles.map(|count| count.to_string())),
            ("offload", list(&self.offload)),
            ("samples", self.samples.map(|count| count.to_string())),
            ("train", self.train.clone()),
            ("learning-rate", self.learning_rate.map(|rate| rate.to_string())),
            ("weight-decay", self.weight_decay.map(|decay| decay.to_string())),
            ("accumulate", self.accumulate.clone()),
            ("shard-optimizer", flag(self.shard_optimizer)),
            ("loss", self.loss.clone()),
            ("trainable", list(&self.trainable)),
            ("freeze", list(&self.freeze)),
            ("recompute", flag(self.recompute)),
            ("checkpoint", list(&self.checkpoint)),
            ("precision", Some(self.precision.clone()).filter(|dtype| dtype == "f16")),
            ("partials", Some(self.partials.clone()).filter(|dtype| dtype == "f16")),
            ("fuse", flag(self.fuse)),
            ("vendor", flag(self.vendor)),
        ];
        let plans = self.plans.iter().map(|(ops, plan)| (format!("plan {ops}"), plan.clone()));
        all.into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value?)))
            .chain(plans)
            .chain(self.state.iter().map(|(input, next)| (format!("state {input}"), next.clone())))
            .collect()
    }
}

/// What one op cost.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct OpProfile {
    /// Its name, which is unique in the profile.
    pub name: String,
    /// Its type, such as `Sort`.
    #[serde(rename = "type")]
    pub op_type: String,
    /// The part of the run that it belongs to.
    pub phase: Phase,
    /// The algorithm that it ran, if its type has several.
    pub algorithm: Option<String>,
    /// The names of the file's nodes that it stands for, if `--fuse` made it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fused: Vec<String>,
    /// Its scope: the first tile, and the one after the last.
    pub tiles: [usize; 2],
    /// Its share of the totals.
    #[serde(flatten)]
    pub counts: Counts,
    /// Its multiply-adds, over what the matrix units of the IPUs that it runs on could do in its cycles.
    pub share_of_peak: f64,
    #[serde(skip)]
    pub(crate) row: Arc<Row>,
    #[serde(skip)]
    pub(crate) plan: Vec<Decision>,
    /// What one tile would take for one replica's multiply-adds, at the matrix unit's peak.
    #[serde(skip)]
    pub(crate) peak_tile_cycles: u64,
    /// The IPUs of a replica that run its kernels or, if it has none, that take part in its copies.
    #[serde(skip)]
    pub(crate) ipus: IpuSet,
    /// Its cycles, times the tiles of those IPUs.
    #[serde(skip)]
    pub(crate) tile_cycles: u128,
}

/// An input or a weight.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct InputProfile {
    /// The tensor's name.
    pub name: String,
    /// Its element type.
    pub dtype: DType,
    /// Its shape.
    pub shape: Vec<usize>,
    /// Its layout's name, or a description where an op made one that has none.
    pub layout: String,
    /// How many tiles hold any of it.
    pub tiles_used: usize,
    /// The name of the op that created it, `user` or `default`.
    pub chosen_by: String,
    /// Which of those it is, since an op too may be called `user` or `default`.
    pub chooser: Chooser,
    /// Whether it stays between runs, so that the host does not stream it.
    pub is_weight: bool,
    /// Whether it lies in streaming memory, and has its layout only while it is in use.
    pub is_offloaded: bool,
}

/// What chose an input's layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Chooser {
    /// The op that [`InputProfile::chosen_by`] names.
    Op,
    /// A layout that was given.
    User,
    /// Nothing chose a layout, so it is `linear`.
    Default,
}

impl Chooser {
    /// Gives what `chosen_by` holds, unless that is an op's name.
    pub(crate) fn word(self) -> &'static str {
        match self {
            Self::Op => "op",
            Self::User => "user",
            Self::Default => "default",
        }
    }
}

impl InputProfile {
    /// Gives `chosen_by`, with `op` before a name that could be taken for something else.
    pub(crate) fn chooser_label(&self) -> String {
        let words = [Chooser::User, Chooser::Default].map(Chooser::word);
        match self.chooser {
            Chooser::Op if words.contains(&&*self.chosen_by) => format!("op `{}`", self.chosen_by),
            _ => self.chosen_by.clone(),
        }
    }
}

/// Tile memory over the run.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Memory {
    /// The highest peak of any tile.
    pub max_tile_bytes: u64,
    /// The sum of the tiles' peaks.
    pub total_bytes: u64,
    /// The most that any IPU keeps in streaming memory.
    pub remote_bytes: u64,
    /// Whether every tile's peak is within its memory.
    pub fits: bool,
    /// Where and when the highest peak is.
    pub peak: Peak,
    /// What that tile then holds.
    pub by_kind: MemoryByKind,
}

/// Bytes on the fullest tile at its peak. They add up to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct MemoryByKind {
    /// Weights and constants, and resident copies of them.
    pub weights: u64,
    /// An optimiser's state.
    pub optimizer: u64,
    /// Caches, and other state that one iteration leaves for the next.
    pub state: u64,
    /// Inputs, results and gradients, and what is kept of those for later.
    pub activations: u64,
    /// The operands, buffers and temporaries of the op that is running.
    pub scratch: u64,
    /// The code of all exchanges.
    pub exchange_code: u64,
    /// Vertex code, vertex state and control code.
    pub code: u64,
    /// The memory that is set aside for stacks and the runtime.
    pub reserve: u64,
}

impl MemoryByKind {
    /// Lists each kind in words, with its bytes.
    pub(crate) fn named(&self) -> [(&'static str, u64); 8] {
        [
            ("weights", self.weights),
            ("optimiser", self.optimizer),
            ("state", self.state),
            ("activations", self.activations),
            ("scratch", self.scratch),
            ("exchange code", self.exchange_code),
            ("code", self.code),
            ("reserve", self.reserve),
        ]
    }
}

/// The fullest tile at its fullest.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Peak {
    /// The tile.
    pub tile: TileId,
    /// The op that was running, unless the host was streaming.
    pub op: Option<String>,
    #[serde(skip)]
    pub(crate) row: Option<RowId>,
    /// That op's step.
    pub step: Option<String>,
    /// The largest things on the tile, largest first, and then the rest as one. They add up to its peak.
    pub largest: Vec<Resident>,
}

/// Something that takes up memory on a tile.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Resident {
    /// A tensor's name, or a description.
    pub name: String,
    /// Its bytes on this tile.
    pub bytes: u64,
    /// Whether it holds copies of a broadcast tensor.
    pub replicated: bool,
    #[serde(skip)]
    pub(crate) kind: ResidentKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ResidentKind {
    Variable,
    /// Anything that is no one variable, and so has no layout.
    Other,
}

/// Transfers between the host and the tiles in one run. Weights stay on the tiles, and are not counted.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct HostTransfers {
    /// The bytes of the inputs.
    pub bytes_in: u64,
    /// The bytes of the outputs.
    pub bytes_out: u64,
    /// The estimated cycles of one replica's transfers in turn, while the other replicas make theirs.
    pub cycles: u64,
    /// The tensors that are streamed. Their bytes add up to those in and out.
    pub tensors: Vec<HostTensor>,
}

/// An input that comes from the host, or an output that goes to it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct HostTensor {
    /// The tensor's name.
    pub name: String,
    /// Its bytes, over all micro-batches and replicas.
    pub bytes: u64,
    /// Whether it goes to the tiles.
    pub is_input: bool,
}

/// Figures for each tile. Every list has one entry a tile.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct TileFigures {
    /// Payload that left it.
    pub bytes_sent: Vec<u64>,
    /// Payload that reached it.
    pub bytes_received: Vec<u64>,
    /// Cycles that it spent computing and copying, without waiting.
    pub compute_cycles: Vec<u64>,
    /// Its memory at its fullest.
    pub peak_bytes: Vec<u64>,
    /// For the tiles of one replica, the part of that which is this program's own code.
    #[serde(skip)]
    pub(crate) own_code_bytes: Vec<u64>,
}

impl Profile {
    /// Puts the ops in groups, the costliest first. They add up to the totals.
    ///
    /// ```
    /// let profile = ipusim::Simulation::load("examples/layers.toml")?.tiles(64).cost()?;
    /// let types = profile.grouped("type".parse()?);
    /// assert_eq!((&*types[0].name, types[0].counts.macs), ("MatMul", profile.totals.macs));
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn grouped(&self, by: By) -> Vec<Group> {
        let alone =
            |op: &OpProfile| Group::of_one(by.group(&op.name, &op.op_type, &op.row.module), op);
        Group::joined(self.ops.iter().map(alone))
    }

    /// The steps, their detail and every place are those of one replica.
    pub(crate) fn tiles_of_a_replica(&self) -> usize {
        self.target.total_tiles / self.schedule.replicas
    }

    /// The IPUs, within a replica, that an op's scope touches.
    pub(crate) fn ipus_of(&self, op: &OpProfile) -> Range<usize> {
        let chip = self.target.full.tiles;
        let [start, end] = op.tiles;
        start / chip..end.div_ceil(chip)
    }

    pub(crate) fn of_row(&self, row: RowId) -> Option<&OpProfile> {
        self.ops.iter().find(|op| op.row.id == row)
    }

    /// Whether an op has steps that are not counted, since its side of a branch is not the dearer.
    pub(crate) fn is_on_a_cheaper_side(&self, row: RowId) -> bool {
        let mut steps = self.steps.iter().filter(|step| self.ops[step.op].row.id == row).peekable();
        steps.peek().is_some() && steps.all(|step| step.runs == 0)
    }

    /// Finds the op with this name.
    pub fn op(&self, name: &str) -> Option<&OpProfile> {
        self.ops.iter().find(|op| op.name == name)
    }
}
