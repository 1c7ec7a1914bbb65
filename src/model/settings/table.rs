//! Every setting, declared once. Its line gives the command's option, the scenario's key, the keyword of
//! [`Simulation::set`](crate::Simulation::set) and of Python, and how two values of it merge.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::num::NonZero;

use super::field::{Arity, Field, One};
use super::placement::Placement;
use super::value::{FloatType, Loss, Offload, TargetChoice, Turn};
use super::{Budget, Given, Slot};
use crate::error::{Place, Result};
use crate::ops::deployment::Optimizer;
use crate::ops::{Registry, Spelling};
use crate::tensor::Layout;
use crate::toml_file::Item;

/// Whether a setting can change the values of a run's outputs by more than the order of a sum does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Results {
    Same,
    Differ,
}

/// What the fronts need to know of a setting.
pub(crate) struct Declaration {
    /// The command's option, less its dashes.
    pub(crate) option: &'static str,
    pub(crate) scenario_key: &'static str,
    /// What stands for its value in the command's help.
    pub(crate) value_name: &'static str,
    pub(crate) heading: &'static str,
    pub(crate) help: &'static str,
    pub(crate) arity: Arity,
    pub(crate) results: Results,
}

macro_rules! settings {
    ($($heading:literal {$(
        $(#[doc = $help:literal])+
        $variant:ident, $field:ident: $type:ty, $option:literal $value_name:literal, $results:ident;
    )+})+) => {
        /// The choices that a scenario makes and that options override.
        #[derive(Clone, Debug, Default)]
        pub(crate) struct Settings {
            $($(pub(crate) $field: $type,)+)+
            /// Values for inputs, in whatever type and shape they came.
            pub(crate) values: BTreeMap<String, Given>,
            pub(crate) turn: Turn,
            pub(crate) budget: Budget,
            pub(crate) ops: Registry,
            /// The flags that the user has set, whether on or off.
pub(crate) set_flags: BTreeSet<Key>,
            /// Where a scenario made each setting that nothing has overridden.
            pub(crate) written_at: HashMap<Slot, Place>,
        }

        /// One of the settings, without a value.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub(crate) enum Key { $($($variant,)+)+ }

        /// What one use of an option gives.
        #[derive(Clone, Debug, PartialEq)]
        pub(crate) enum Setting { $($($variant(<$type as Field>::One),)+)+ }

        impl Key {
            pub(crate) const ALL: &[Self] = &[$($(Self::$variant,)+)+];

            pub(crate) fn declaration(self) -> Declaration {
                match self {$($(
                    Self::$variant => Declaration {
                        option: $option,
                        scenario_key: stringify!($field),
                        value_name: $value_name,
                        heading: $heading,
                        help: concat!($($help),+).trim_start(),
                        arity: <$type>::ARITY,
                        results: Results::$results,
                    },
                )+)+}
            }

            pub(super) fn parse_value(self, text: &str) -> Result<Setting> {
                match self { $($(Self::$variant => One::parse(text).map(Setting::$variant),)+)+ }
            }

            /// From a scenario's value, from an element of its list, or from an entry of its table.
            pub(crate) fn read(self, item: Item<'_>) -> Result<Setting> {
                match self { $($(Self::$variant => One::read(item).map(Setting::$variant),)+)+ }
            }
        }

        impl Setting {
            pub(crate) fn key(&self) -> Key {
                match self { $($(Self::$variant(_) => Key::$variant,)+)+ }
            }

            pub(super) fn value(&self) -> &dyn One {
                match self { $($(Self::$variant(value) => value,)+)+ }
            }
        }

        impl Settings {
            pub(super) fn insert(&mut self, setting: Setting) {
                match setting { $($(Setting::$variant(value) => self.$field.add(value),)+)+ }
            }

            pub(crate) fn clear(&mut self, key: Key) {
                match key { $($(Key::$variant => self.$field = Default::default(),)+)+ }
            }

            /// The values that a key has. A flag has one even when it is off.
            pub(crate) fn of_key(&self, key: Key) -> Vec<Setting> {
                match key {$($(
                    Key::$variant => self.$field.all().into_iter().map(Setting::$variant).collect(),
                )+)+}
            }
        }
    };
}

settings! {
    "Machine" {
        /// mk1, mk2, bow, c600, or a target file (.toml) [default: mk2]
        Target, target: Option<TargetChoice>, "target" "TARGET", Same;
        /// Tiles on each IPU
        Tiles, tiles: Option<usize>, "tiles" "N", Same;
        /// The number of IPUs
        Ipus, ipus: Option<usize>, "ipus" "N", Same;
    }
    "Choices" {
        /// How a tensor is spread over the tiles: auto, linear, order:2,0,1, axis-last:K, rows:K,
        /// grid:4x8, cyclic:4x8/2x16, tile:N, like:TENSOR or file:PATH; add @N to start at tile N.
        /// An op's output is copied into the layout. TENSOR may be a glob
        Layout, layouts: BTreeMap<String, Layout>, "layout" "TENSOR=LAYOUT", Same;
        /// The algorithm of an op, of all ops of a type, or of those that a glob matches; `ipusim ops`
        /// lists them
        Algorithm, algorithms: BTreeMap<String, String>, "algo" "OP=ALGORITHM", Same;
        /// How an op's work is split over the tiles, as in rows:8,columns:4,resident or share:0.3;
        /// `ipusim explain FILE OP` lists plans
        Plan, plans: BTreeMap<String, Spelling>, "plan" "OP=PLAN", Same;
        /// The share of a tile's memory that one matmul, convolution or lookup aims to work in. Lower
        /// saves memory and costs cycles [default: 0.6]
        MemoryShare, memory_share: Option<f64>, "memory-share" "FRACTION", Same;
        /// Give a size to a symbolic dimension, as in batch=8
        Dim, dims: BTreeMap<String, usize>, "dim" "NAME=N", Differ;
        /// Add the backward pass and the output grad:NAME
        Grad, grad: Vec<String>, "grad" "NAME", Differ;
        /// Cut the graph: make this an output, and drop the ops that no such output needs
        Output, outputs: Vec<String>, "output" "TENSOR", Differ;
    }
    "Places and schedules" {
        /// Plan and run ops on ipu:N or on tiles:A..B. PATTERN is an op's name, an op type or a glob over
        /// names, and a later rule wins
        Place, place: Vec<Placement>, "place" "PATTERN=PLACE", Same;
        /// Split the model into consecutive stages, one on each IPU, that fit and are balanced
        Shard, shard: bool, "shard" "on|off", Same;
        /// Stream M micro-batches through the stages; implies --shard unless places name every IPU
        Pipeline, pipeline: Option<usize>, "pipeline" "M", Differ;
        /// Run R copies of the model, each on an equal part of --ipus, which defaults to R
        Replicas, replicas: Option<usize>, "replicas" "R", Differ;
        /// Have each stage span T IPUs, among which its products and weights are divided. --ipus defaults to
        /// T for each replica, and more imply --shard
        TensorParallel, tensor_parallel: Option<usize>, "tensor-parallel" "T", Same;
        /// Make an output the next iteration's input, so that neither is streamed. One * on each side
        /// matches alike
        State, state: BTreeMap<String, String>, "state" "INPUT=OUTPUT", Differ;
        /// Run the program N times, with weights and state carried over. Inputs and outputs gain a first
        /// axis
        Iterations, iterations: Option<usize>, "iterations" "N", Differ;
        /// Keep these tensors in streaming memory, and on the tiles only while they are in use
        Offload, offload: Vec<Offload>, "offload" "weights|optimizer|state", Same;
        /// Set N tiles of each IPU aside, so that transfers overlap with compute
        IoTiles, io_tiles: Option<usize>, "io-tiles" "N", Same;
        /// The samples in one micro-batch, from which samples a second are worked out [default: the
        /// size of the first input's batch axis]
        Samples, samples: Option<NonZero<u64>>, "samples" "N", Same;
    }
    "Language models" {
        /// Make the model one decoding step, with a cache of C tokens that stays on the tiles
        Context, context: Option<usize>, "context" "C", Differ;
        /// The sequences in one micro-batch [default: 1]
        Batch, batch: Option<usize>, "batch" "B", Differ;
    }
    "Training" {
        /// Take a training step, or one in each iteration
        Train, train: Option<Optimizer>, "train" "sgd|momentum|adam|adamw|lamb", Differ;
        /// The step's learning rate [default: 0.01]
        LearningRate, learning_rate: Option<f64>, "learning-rate" "X", Differ;
        /// How fast weights shrink [default: 0.01 for adamw and lamb, otherwise 0]
        WeightDecay, weight_decay: Option<f64>, "weight-decay" "X", Differ;
        /// The type in which f16 gradients are averaged over micro-batches and replicas [default: f32]
        Accumulate, accumulate: Option<FloatType>, "accumulate" "f32|f16", Differ;
        /// Have each replica keep and update only its part of the optimiser's state
        ShardOptimizer, shard_optimizer: bool, "shard-optimizer" "on|off", Same;
        /// The loss of each floating-point output Y. The last two add the input label:Y and the output loss:Y
        /// [default: sum; when training a Softmax's output, cross-entropy]
        Loss, loss: Option<Loss>, "loss" "sum|cross-entropy|mse", Differ;
        /// Also train the tensors with these names; scalars and Constant nodes are not trained otherwise
        Trainable, trainable: Vec<String>, "trainable" "GLOB", Differ;
        /// Leave the weights with these names as they are
        Freeze, freeze: Vec<String>, "freeze" "GLOB", Differ;
        /// Keep few activations for the backward pass, and compute the others again
        Recompute, recompute: bool, "recompute" "on|off", Same;
        /// With --recompute, keep the outputs of these ops. PATTERN is as for --place [default: where the
        /// least memory is needed]
        Checkpoint, checkpoint: Vec<String>, "checkpoint" "PATTERN", Same;
    }
    "Precision and rewrites" {
        /// With f16, store and compute f32 tensors as f16, except those that need f32 [default: f32]
        Precision, precision: Option<FloatType>, "precision" "f32|f16", Differ;
        /// The type in which f16 products accumulate [default: f32]
        Partials, partials: Option<FloatType>, "partials" "f32|f16", Differ;
        /// Join decomposed norms and activations, fold BatchNormalization, and merge element-wise chains
        Fuse, fuse: bool, "fuse" "on|off", Differ;
        /// Keep searches and advice to the algorithms and plans that Graphcore's stack can run
        Vendor, vendor: bool, "vendor" "on|off", Same;
    }
    "Values" {
        /// The seed of the inputs that are not given [default: 0]
        Seed, seed: Option<u64>, "seed" "N", Differ;
    }
}
