//! What a user asks for besides the graph.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::deployment::Deployment;
pub(crate) use super::given::Given;
use super::graph::Graph;
use super::numerics::{Numerics, float_type};
use super::placement::Placement;
use crate::error::{Error, Place, Result};
use crate::files::has_extension;
use crate::names::op_keyword;
use crate::tensor::DType;
use crate::tensor::Layout;
use crate::tiles::Target;

/// The choices that a scenario makes and that options override.
#[derive(Clone, Debug, Default)]
pub(crate) struct Settings {
    /// `None` is `mk2`.
    pub(crate) target: Option<TargetChoice>,
    pub(crate) tiles: Option<usize>,
    pub(crate) ipus: Option<usize>,
    pub(crate) memory_share: Option<f64>,
    pub(crate) seed: u64,
    /// The tensors whose gradients are wanted.
    pub(crate) grad: Vec<String>,
    /// Replaces the graph's outputs.
    pub(crate) outputs: Option<Vec<String>>,
    pub(crate) dims: BTreeMap<String, usize>,
    pub(crate) layouts: BTreeMap<String, Layout>,
    /// From an op's name or type to an algorithm, both as written.
    pub(crate) algorithms: BTreeMap<String, String>,
    /// From a pattern over ops to a plan, both as written.
    pub(crate) plans: BTreeMap<String, String>,
    /// A later rule wins.
    pub(crate) placements: Vec<Placement>,
    pub(crate) deployment: Deployment,
    pub(crate) numerics: Numerics,
    /// Values for inputs, in whatever type and shape they came.
    pub(crate) values: BTreeMap<String, Given>,
    pub(crate) budget: Budget,
    /// For the settings that a scenario made and nothing has overridden.
    pub(crate) written_at: HashMap<Setting, Place>,
}

/// One of the settings, without its value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Setting {
    Target,
    Tiles,
    Ipus,
    MemoryShare,
    Pipeline,
    Replicas,
    Train,
    LearningRate,
    Freeze,
    Recompute,
    Precision,
    Partials,
    Shard,
    Fuse,
    Vendor,
    Layout(String),
    Algorithm(String),
    Plan(String),
    Dim(String),
}

impl Settings {
    /// Gives an error about a setting the place where that was written, if a file holds it.
    pub(crate) fn blame(&self, setting: &Setting, error: Error) -> Error {
        self.written_at.get(setting).cloned().into_iter().fold(error, Error::at)
    }

    pub(crate) fn precision(&self) -> Result<DType> {
        float_type("precision", self.numerics.precision.as_deref())
            .map_err(|error| self.blame(&Setting::Precision, error))
    }

    pub(crate) fn partials(&self) -> Result<DType> {
        float_type("partials", self.numerics.partials.as_deref())
            .map_err(|error| self.blame(&Setting::Partials, error))
    }

    /// A choice for a type replaces earlier ones for it, in any spelling, and for its ops.
    pub(crate) fn set_algorithm(&mut self, graph: &Graph, op: &str, algorithm: &str) {
        if graph.node(op).is_none() {
            let type_of = |key: &str| op_keyword(graph.node(key).map_or(key, |node| &node.op_type));
            self.algorithms.retain(|key, _| type_of(key) != op_keyword(op));
        }
        self.algorithms.insert(op.to_owned(), algorithm.to_owned());
    }

    /// The files of the target, of layouts and of the inputs' values.
    pub(crate) fn files(&self) -> impl Iterator<Item = &Path> {
        let target = self.target.iter().filter_map(TargetChoice::file);
        let layouts = self.layouts.values().filter_map(Layout::file);
        self.values.values().filter_map(|given| given.file.as_deref()).chain(target).chain(layouts)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum TargetChoice {
    Named(String),
    File(PathBuf),
}

impl TargetChoice {
    /// Reads what follows `--target` or `target =`; a file is relative to `folder`.
    pub(crate) fn parse(typed: &str, folder: &Path) -> Self {
        if has_extension(typed.as_ref(), "toml") {
            Self::File(folder.join(typed))
        } else {
            Self::Named(typed.to_owned())
        }
    }

    pub(crate) fn file(&self) -> Option<&Path> {
        match self {
            Self::Named(_) => None,
            Self::File(path) => Some(path),
        }
    }

    pub(crate) fn load(&self) -> Result<Target> {
        match self {
            Self::Named(name) => Target::named(name),
            Self::File(path) => Target::load(path),
        }
    }
}

/// Ceilings for `check`, by the figure's name in a profile.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Budget {
    /// On fields of `totals` and `memory`.
    pub(crate) totals: BTreeMap<String, u64>,
    /// On the counts of one op, by its name.
    pub(crate) ops: BTreeMap<String, BTreeMap<String, u64>>,
}

/// The counts that a profile has in total and for each op, which a budget may name.
pub(crate) const COUNT_NAMES: [&str; 11] = [
    "cycles",
    "compute_cycles",
    "copy_cycles",
    "exchange_cycles",
    "exchange_bound_cycles",
    "sync_cycles",
    "bytes_sent",
    "bytes_received",
    "bytes_between_ipus",
    "messages",
    "supersteps",
];

/// The memory figures that a budget may name, in total only.
pub(crate) const MEMORY_NAMES: [&str; 2] = ["max_tile_bytes", "total_bytes"];
