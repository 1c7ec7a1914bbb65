//! What a run cost, and its JSON. [`Profile`] holds the rest, and has an example.

mod advice;
mod counts;
pub(crate) mod detail;
mod groups;
mod inputs;
mod memory;
mod note;
mod schedule;
mod settings;
mod step;
pub(crate) mod timeline;
mod weights;

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

pub use advice::Advice;
pub use counts::Counts;
pub(crate) use groups::share_of_peak;
pub use groups::{By, Group};
pub use inputs::{Chooser, InputProfile};
pub(crate) use memory::ResidentKind;
pub use memory::{Memory, MemoryByKind, Peak, Resident};
pub(crate) use note::Note;
pub use schedule::{Schedule, Stage};
pub use settings::SettingsSummary;
pub(crate) use step::{Phases, StepProfile};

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
