//! The options that the simulating commands share.

use std::path::{Path, PathBuf};

use clap::Args;

use super::progress::ProgressLine;
use crate::error::{Result, ensure, invalid};
use crate::model::placement::Placement;
use crate::model::settings::Setting;
use crate::simulation::Factor;
use crate::simulation::Simulation;
use crate::threads::MAX_THREADS;

#[derive(Args)]
pub(super) struct Options {
    /// An ONNX model, or a scenario (.toml)
    pub(super) file: PathBuf,

    /// mk1, mk2, bow, or a target file (.toml) [default: mk2]
    #[arg(long, help_heading = "Machine")]
    pub(super) target: Vec<String>,
    /// Tiles on each IPU
    #[arg(long, value_name = "N", help_heading = "Machine")]
    tiles: Vec<usize>,
    /// The number of IPUs
    #[arg(long, value_name = "N", help_heading = "Machine")]
    ipus: Vec<usize>,

    /// Create an input or weight so, or copy an op's output so: auto, linear, order:2,0,1,
    /// axis-last:K, rows:K, grid:4x8, tile:N, like:TENSOR or file:PATH; add @N to start at tile N.
    /// TENSOR may be a glob
    #[arg(long, value_name = "TENSOR=LAYOUT", value_parser = assignment, help_heading = "Choices")]
    pub(super) layout: Vec<(String, String)>,
    /// The algorithm of an op, of all ops of a type, or of those that a glob matches; `ipusim ops`
    /// lists them
    #[arg(long, value_name = "OP=ALGORITHM", value_parser = assignment, help_heading = "Choices")]
    algo: Vec<(String, String)>,
    /// How ops run, as in rows:8,columns:4,resident or share:0.3; `ipusim explain FILE OP` lists plans
    #[arg(long, value_name = "OP=PLAN", value_parser = assignment, help_heading = "Choices")]
    plan: Vec<(String, String)>,
    /// The share of a tile's memory that a matmul, convolution or lookup plans within [default: 0.6]
    #[arg(long, value_name = "FRACTION", help_heading = "Choices")]
    memory_share: Vec<f64>,
    /// Bind a symbolic dimension
    #[arg(long, value_name = "NAME=N", value_parser = assignment, help_heading = "Choices")]
    dim: Vec<(String, String)>,
    /// Add the backward pass and the output grad:NAME
    #[arg(long, value_name = "NAME", help_heading = "Choices")]
    grad: Vec<String>,

    /// Cut the graph: make this an output, and drop the ops that no such output needs
    #[arg(long, value_name = "TENSOR", help_heading = "Choices")]
    output: Vec<String>,

    /// Plan and run ops on ipu:N or on tiles:A..B. PATTERN is an op's name, an op type or a glob over
    /// names, and a later rule wins
    #[arg(long, value_name = "PATTERN=PLACE", help_heading = "Places and schedules")]
    place: Vec<Placement>,
    /// Cut the ops, in order, into one stage an IPU, so that all fit and the slowest is fastest
    #[arg(long, help_heading = "Places and schedules")]
    shard: bool,
    /// Stream M micro-batches through the stages; implies --shard unless ops have places
    #[arg(long, value_name = "M", help_heading = "Places and schedules")]
    pipeline: Vec<usize>,
    /// Run R copies of the model, each on an equal part of --ipus, which defaults to R
    #[arg(long, value_name = "R", help_heading = "Places and schedules")]
    replicas: Vec<usize>,

    /// Take one training step, whose loss is the sum of the floating-point outputs
    #[arg(long, value_name = "sgd|adam", help_heading = "Training")]
    train: Vec<String>,
    /// The step's learning rate [default: 0.01]
    #[arg(long, value_name = "X", allow_negative_numbers = true, help_heading = "Training")]
    learning_rate: Option<f64>,
    /// Leave the weights with these names as they are
    #[arg(long, value_name = "GLOB", help_heading = "Training")]
    freeze: Vec<String>,
    /// Keep few activations for the backward pass, and compute the others again
    #[arg(long, help_heading = "Training")]
    recompute: bool,

    /// With f16, store and compute every f32 tensor as f16 [default: f32]
    #[arg(long, value_name = "f32|f16", help_heading = "Precision and rewrites")]
    precision: Vec<String>,
    /// The type in which f16 products accumulate [default: f32]
    #[arg(long, value_name = "f32|f16", help_heading = "Precision and rewrites")]
    partials: Vec<String>,
    /// Join decomposed norms and activations, fold BatchNormalization, and merge element-wise chains
    #[arg(long, help_heading = "Precision and rewrites")]
    fuse: bool,
    /// Run the algorithms of Graphcore's current release, unless --algo names others
    #[arg(long, help_heading = "Precision and rewrites")]
    vendor: bool,

    /// An input's values, from a .npy or ONNX .pb file
    #[arg(long, value_name = "NAME=FILE", value_parser = assignment, help_heading = "Values")]
    pub(super) input: Vec<(String, String)>,
    /// Inputs' values, from an .npz file, a folder of NAME.npy, or one of ONNX's test_data_set_N folders
    #[arg(long, value_name = "DIR|FILE.npz", help_heading = "Values")]
    pub(super) inputs: Option<PathBuf>,
    /// The seed of the inputs that are not given [default: 0]
    #[arg(long, value_name = "N", help_heading = "Values")]
    seed: Option<u64>,
    /// Work out the same costs without any values
    #[arg(long, conflicts_with_all = ["save", "expect"], help_heading = "Values")]
    pub(super) cost_only: bool,
    /// Write the outputs
    #[arg(long, value_name = "FILE.npz", help_heading = "Values")]
    pub(super) save: Option<PathBuf>,
    /// Compare the outputs with these, and exit with 1 if any differs
    #[arg(long, value_name = "DIR|FILE.npz", help_heading = "Values")]
    pub(super) expect: Option<PathBuf>,
    /// The relative tolerance of --expect
    #[arg(long, default_value_t = 1e-4, requires = "expect", value_parser = tolerance, help_heading = "Values")]
    pub(super) rtol: f64,
    /// The absolute tolerance of --expect
    #[arg(long, default_value_t = 1e-5, requires = "expect", value_parser = tolerance, help_heading = "Values")]
    pub(super) atol: f64,

    /// Print one JSON document and nothing else
    #[arg(long, help_heading = "Output")]
    pub(super) json: bool,
    /// Write a report: one page that needs no network
    #[arg(long, value_name = "FILE.html", help_heading = "Output")]
    pub(super) html: Option<PathBuf>,
    /// Write a Chrome trace, to open in Perfetto
    #[arg(long, value_name = "FILE.json", help_heading = "Output")]
    pub(super) trace: Option<PathBuf>,
    /// Host threads [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_THREADS as i64), help_heading = "Output")]
    threads: Option<u16>,
}

fn assignment(typed: &str) -> Result<(String, String)> {
    let (name, value) = typed.rsplit_once('=').ok_or_else(|| invalid!("expected NAME=VALUE"))?;
    Ok((name.trim().to_owned(), value.trim().to_owned()))
}

fn tolerance(typed: &str) -> Result<f64> {
    typed
        .parse()
        .ok()
        .filter(|&value| value >= 0.0)
        .ok_or_else(|| invalid!("expected a number from 0 up"))
}

impl Options {
    /// Every setting given, in the order of the options' declaration and then of their use.
    pub(super) fn settings(&self) -> Vec<(Setting, String)> {
        let numbers = |setting: Setting, values: &[usize]| {
            values.iter().map(|n| (setting.clone(), n.to_string())).collect()
        };
        let words = |setting: Setting, values: &[String]| {
            values.iter().map(|word| (setting.clone(), word.clone())).collect()
        };
        let keyed = |setting: fn(String) -> Setting, pairs: &[(String, String)]| {
            pairs.iter().map(|(key, value)| (setting(key.clone()), value.clone())).collect()
        };
        let groups: [Vec<_>; 15] = [
            words(Setting::Target, &self.target),
            numbers(Setting::Tiles, &self.tiles),
            numbers(Setting::Ipus, &self.ipus),
            self.memory_share
                .iter()
                .map(|share| (Setting::MemoryShare, share.to_string()))
                .collect(),
            numbers(Setting::Pipeline, &self.pipeline),
            numbers(Setting::Replicas, &self.replicas),
            words(Setting::Train, &self.train),
            words(Setting::Precision, &self.precision),
            words(Setting::Partials, &self.partials),
            self.learning_rate
                .iter()
                .map(|rate| (Setting::LearningRate, rate.to_string()))
                .collect(),
            self.recompute.then(|| (Setting::Recompute, "on".to_owned())).into_iter().collect(),
            keyed(Setting::Layout, &self.layout),
            keyed(Setting::Algorithm, &self.algo),
            keyed(Setting::Plan, &self.plan),
            keyed(Setting::Dim, &self.dim),
        ];
        groups.concat()
    }

    /// The file with its inputs, and with every setting that was given just once.
    pub(super) fn load_common(
        &self,
        file: &Path,
        progress: &ProgressLine,
    ) -> Result<(Simulation, Vec<Factor>)> {
        let mut simulation = Simulation::open(file)?;
        self.check_destinations(&simulation, None)?;
        simulation.host.progress = progress.reporter();
        simulation = self.inputs.iter().try_fold(simulation, Simulation::input_files)?;
        for (index, (name, file)) in self.input.iter().enumerate() {
            ensure!(
                self.input[..index].iter().all(|other| other.0 != *name),
                "--input is given twice for `{name}`"
            );
            simulation = simulation.input_file(name, file)?;
        }
        simulation = self.grad.iter().fold(simulation, |simulation, name| simulation.grad(name));
        simulation.settings.placements.extend(self.place.iter().cloned());
        simulation.settings.deployment.shard |= self.shard;
        simulation.settings.numerics.fuse |= self.fuse;
        simulation.settings.numerics.vendor |= self.vendor;
        simulation =
            self.freeze.iter().fold(simulation, |simulation, glob| simulation.freeze(glob));
        simulation =
            self.output.iter().fold(simulation, |simulation, name| simulation.output(name));
        simulation = self.seed.into_iter().fold(simulation, Simulation::seed);
        simulation =
            self.threads.map(usize::from).into_iter().fold(simulation, Simulation::threads);

        let mut factors: Vec<Factor> = Vec::new();
        for (setting, value) in self.settings() {
            match factors.iter_mut().find(|factor| factor.0.is_same_as(&setting, &simulation)) {
                Some(factor) => factor.1.push(value),
                None => factors.push((setting, vec![value])),
            }
        }
        let (mut single, repeated): (Vec<_>, Vec<_>) =
            factors.into_iter().partition(|factor| factor.1.len() == 1);
        // An op's own algorithm goes after its type's, which it overrides.
        single.sort_by_key(|factor| factor.0.is_for_one_op(&simulation));
        let simulation = single.iter().try_fold(simulation, |simulation, (setting, values)| {
            setting.apply(simulation, &values[0])
        })?;
        Ok((simulation, repeated))
    }

    /// For the commands that take one value for each setting.
    pub(super) fn load(&self, progress: &ProgressLine) -> Result<Simulation> {
        let (simulation, repeated) = self.load_common(&self.file, progress)?;
        match repeated.first() {
            None => Ok(simulation),
            Some((setting, values)) => Err(invalid!(
                "--{} gives `{}` several values ({}); `ipusim compare` runs alternatives",
                setting.option(),
                setting.name(),
                values.join(", ")
            )),
        }
    }

    pub(super) fn title(&self) -> String {
        self.file.display().to_string()
    }
}
