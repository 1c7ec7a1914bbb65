//! The settings that spread a model over IPUs, and train it.

use super::front::Simulation;
use crate::model::settings::Setting;

impl Simulation {
    /// Cuts the ops, in order, into one stage an IPU, so that all fit and the slowest is as fast as can
    /// be. Ops with a [`place`](Self::place) keep it.
    ///
    /// ```
    /// let model = ipusim::Simulation::load("examples/layers.toml")?.ipus(2);
    /// assert_eq!(model.shard(true).cost()?.schedule.stages.len(), 2);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn shard(mut self, is_on: bool) -> Self {
        self.settings.deployment.shard = is_on;
        self
    }

    /// Streams micro-batches through the stages, which are cut as by [`shard`](Self::shard) unless ops
    /// have places. Each input and output gains a first axis, for the micro-batches of all replicas.
    ///
    /// ```
    /// let profile = ipusim::Simulation::load("examples/layers.toml")?.ipus(4).pipeline(32).cost()?;
    /// assert!(2 * profile.schedule.elapsed_cycles < profile.totals.cycles);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn pipeline(mut self, micro_batches: usize) -> Self {
        self.settings.deployment.pipeline = Some(micro_batches);
        self.overriding(Setting::Pipeline)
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
    pub fn replicas(mut self, replicas: usize) -> Self {
        self.settings.deployment.replicas = Some(replicas);
        self.overriding(Setting::Replicas)
    }

    /// Takes one training step with `sgd` or `adam`. The loss is the sum of the floating-point outputs.
    /// Each weight `W` that is trained gains the output `new:W`.
    ///
    /// ```
    /// let model = ipusim::Simulation::load("examples/layers.toml")?.dim("batch", 2);
    /// let run = model.train("adam").learning_rate(0.001).freeze("w0").recompute(true).run()?;
    /// assert!(run.output("new:w1").is_ok() && run.output("new:w0").is_err());
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn train(mut self, optimizer: &str) -> Self {
        self.settings.deployment.train = Some(optimizer.to_owned());
        self.overriding(Setting::Train)
    }

    /// For [`train`](Self::train). It is 0.01 by default.
    pub fn learning_rate(mut self, rate: f64) -> Self {
        self.settings.deployment.learning_rate = Some(rate);
        self.overriding(Setting::LearningRate)
    }

    /// Leaves the weights whose names match a glob out of [`train`](Self::train).
    pub fn freeze(mut self, pattern: &str) -> Self {
        self.settings.deployment.freeze.push(pattern.trim().to_owned());
        self.overriding(Setting::Freeze)
    }

    /// Keeps few activations for the backward pass, and computes the others again.
    pub fn recompute(mut self, is_on: bool) -> Self {
        self.settings.deployment.recompute = is_on;
        self.overriding(Setting::Recompute)
    }
}
