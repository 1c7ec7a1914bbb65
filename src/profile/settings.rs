//! The settings that a profile records.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::tensor::Layout;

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
