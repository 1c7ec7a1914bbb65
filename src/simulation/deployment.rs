//! The settings that spread a model over IPUs, and train it.

use super::front::Simulation;
use crate::model::settings::{Entry, Key, Setting};

impl Simulation {
    /// Cuts the ops, in order, into one stage an IPU, so that all fit and the slowest is as fast as can
    /// be. Ops with a [`place`](Self::place) keep it.
    ///
    /// ```
    /// let model = ipusim::Simulation::load("examples/layers.toml")?.ipus(2);
    /// assert_eq!(model.shard(true).cost()?.schedule.stages.len(), 2);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn shard(self, is_on: bool) -> Self {
        self.with(Setting::Shard(is_on))
    }

    /// Streams micro-batches through the stages, which are cut as by [`shard`](Self::shard) unless places
    /// name every IPU. Each input and output gains a first axis, for the micro-batches of all replicas.
    ///
    /// ```
    /// let profile = ipusim::Simulation::load("examples/layers.toml")?.ipus(4).pipeline(32).cost()?;
    /// assert!(2 * profile.schedule.elapsed_cycles < profile.totals.cycles);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn pipeline(self, micro_batches: usize) -> Self {
        self.with(Setting::Pipeline(micro_batches))
    }

    /// Runs copies of the model, each on an equal part of the [`ipus`](Self::ipus), which by default are
    /// one each. Inputs and outputs gain an axis as in a [`pipeline`](Self::pipeline), and the gradients
    /// of weights are averaged over it.
    ///
    /// ```
    /// let step = ipusim::Simulation::load("examples/layers.toml")?.train("sgd").replicas(2);
    /// assert!(step.cost()?.totals.bytes_between_ipus > 0);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn replicas(self, replicas: usize) -> Self {
        self.with(Setting::Replicas(replicas))
    }

    /// Has each stage span so many IPUs, among which its products and their weights are divided.
    ///
    /// ```
    /// let model = ipusim::Simulation::load("examples/layers.toml")?.dim("width", 1024);
    /// let (one, four) = (model.cost()?, model.tensor_parallel(4).cost()?);
    /// assert!(2 * four.memory.max_tile_bytes < one.memory.max_tile_bytes);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn tensor_parallel(self, ipus: usize) -> Self {
        self.with(Setting::TensorParallel(ipus))
    }

    /// Makes an output the next iteration's input, so that neither is streamed. One `*` on each side
    /// matches alike. The state starts as the input's given values, or as zeros.
    ///
    /// ```
    /// let model = ipusim::Simulation::load("examples/layers.toml")?.state("x", "y").iterations(2);
    /// assert!(model.cost()?.host.tensors.is_empty());
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn state(self, input: &str, output: &str) -> Self {
        self.with(Setting::State(Entry::new(input, output.to_owned())))
    }

    /// Runs the program so many times, with weights and state carried over. The first axis of inputs and
    /// outputs then holds the micro-batches of each iteration in turn.
    ///
    /// ```
    /// let model = ipusim::Simulation::load("examples/layers.toml")?.dim("batch", 2);
    /// let run = model.train("momentum").iterations(3).run()?;
    /// assert_eq!(run.output("y")?.shape()[0], 3);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn iterations(self, iterations: usize) -> Self {
        self.with(Setting::Iterations(iterations))
    }

    /// Keeps the `weights`, the `optimizer`'s state or the carried `state` in streaming memory. Each call adds
    /// one.
    ///
    /// ```
    /// let model = ipusim::Simulation::load("examples/layers.toml")?.train("adam");
    /// let (kept, away) = (model.cost()?, model.offload("optimizer").cost()?);
    /// assert!(away.memory.total_bytes < kept.memory.total_bytes && away.totals.stream_cycles > 0);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn offload(self, tensors: &str) -> Self {
        self.with_text(Key::Offload, tensors)
    }

    /// Sets so many tiles of each IPU aside. They stream while the others compute.
    pub fn io_tiles(self, tiles: usize) -> Self {
        self.with(Setting::IoTiles(tiles))
    }

    /// The samples in one micro-batch, which the rate counts. By default they are those along the batch
    /// axis of the first streamed input.
    ///
    /// ```
    /// let model = ipusim::Simulation::load("examples/layers.toml")?.replicas(2);
    /// assert_eq!(model.samples(4).cost()?.schedule.samples, 8);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn samples(self, samples: u64) -> Self {
        self.with_text(Key::Samples, &samples.to_string())
    }

    /// Takes a training step with `sgd`, `momentum`, `adam`, `adamw` or `lamb`. See [`loss`](Self::loss) for
    /// what it makes small. Each weight `W` that is trained gains the output `new:W`.
    ///
    /// ```
    /// let model = ipusim::Simulation::load("examples/layers.toml")?.dim("batch", 2);
    /// let run = model.train("adam").learning_rate(0.001).freeze("w0").recompute(true).run()?;
    /// assert!(run.output("new:w1").is_ok() && run.output("new:w0").is_err());
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn train(self, optimizer: &str) -> Self {
        self.with_text(Key::Train, optimizer)
    }

    /// For [`train`](Self::train). It is 0.01 by default.
    pub fn learning_rate(self, rate: f64) -> Self {
        self.with(Setting::LearningRate(rate))
    }

    /// For [`train`](Self::train). It is 0.01 by default for `adamw` and `lamb`, and otherwise 0.
    pub fn weight_decay(self, decay: f64) -> Self {
        self.with(Setting::WeightDecay(decay))
    }

    /// The type in which the gradients of f16 weights are averaged over micro-batches and replicas: `f32`,
    /// the default, or `f16`.
    pub fn accumulate(self, dtype: &str) -> Self {
        self.with_text(Key::Accumulate, dtype)
    }

    /// Has each of the [`replicas`](Self::replicas) keep and update only its part of the optimiser's state.
    pub fn shard_optimizer(self, is_on: bool) -> Self {
        self.with(Setting::ShardOptimizer(is_on))
    }

    /// The loss of each floating-point output `Y`: `sum`, `cross-entropy` or `mse`. The last two add the
    /// input `label:Y` and the output `loss:Y`. The default is `sum`, or `cross-entropy` after a Softmax.
    ///
    /// ```
    /// let model = ipusim::Simulation::load("examples/layers.toml")?.dim("batch", 2);
    /// assert!(model.train("sgd").loss("mse").run()?.output("loss:y")?.shape().is_empty());
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn loss(self, loss: &str) -> Self {
        self.with_text(Key::Loss, loss)
    }

    /// Has [`train`](Self::train) also take the scalars and constants whose names match a glob.
    pub fn trainable(self, pattern: &str) -> Self {
        self.with(Setting::Trainable(pattern.trim().to_owned()))
    }

    /// Leaves the weights whose names match a glob out of [`train`](Self::train).
    pub fn freeze(self, pattern: &str) -> Self {
        self.with(Setting::Freeze(pattern.trim().to_owned()))
    }

    /// Keeps few activations for the backward pass, and computes the others again.
    pub fn recompute(self, is_on: bool) -> Self {
        self.with(Setting::Recompute(is_on))
    }

    /// Has [`recompute`](Self::recompute) keep the outputs of the ops that have this name or type, or that
    /// match this glob.
    pub fn checkpoint(self, pattern: &str) -> Self {
        self.with(Setting::Checkpoint(pattern.trim().to_owned()))
    }
}
