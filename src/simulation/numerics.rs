//! The settings that make a model as the vendor's tools would run it.

use super::front::Simulation;
use crate::model::settings::{Key, Setting};

impl Simulation {
    /// With `f16`, f32 tensors are stored and computed as f16, but for those that need f32, such as
    /// positions. Outputs keep their declared type.
    ///
    /// ```
    /// let model = ipusim::Simulation::load("examples/layers.toml")?;
    /// let (full, half) = (model.cost()?, model.clone().precision("f16").cost()?);
    /// assert!(half.memory.total_bytes < full.memory.total_bytes);
    /// let fastest = model.precision("f16").partials("f16").fuse(true).vendor(true).cost()?;
    /// assert!(fastest.totals.cycles < half.totals.cycles);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn precision(self, dtype: &str) -> Self {
        self.with_text(Key::Precision, dtype)
    }

    /// The type in which f16 products accumulate: `f32`, the default, or `f16`.
    pub fn partials(self, dtype: &str) -> Self {
        self.with_text(Key::Partials, dtype)
    }

    /// Rewrites the graph as a framework's own lowering would: decomposed norms and activations become
    /// one op, BatchNormalization folds into its convolution, and element-wise chains become one kernel.
    pub fn fuse(self, is_on: bool) -> Self {
        self.with(Setting::Fuse(is_on))
    }

    /// Keeps searches and advice to the algorithms and plans that Graphcore's stack can run. Those are
    /// the defaults in any case.
    pub fn vendor(self, is_on: bool) -> Self {
        self.with(Setting::Vendor(is_on))
    }
}
