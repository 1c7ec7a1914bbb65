//! The search for what fits: the largest size of a dimension, the fewest IPUs, or the fastest deployment.

mod fastest;
mod fewest;
mod largest;
mod probes;

#[cfg(feature = "cli")]
pub(crate) use fastest::fastest;
pub use fastest::{Fastest, Tried};
pub(crate) use fewest::fewest_ipus;
pub(crate) use largest::inputs_that_fix;
pub(crate) use largest::largest;
pub use probes::Fit;
pub(crate) use probes::Probe;

use crate::error::Result;
use crate::simulation::{Simulation, Values};

impl Simulation {
    /// Finds the largest size of a symbolic dimension that fits. Unless the memory share is set, it tries
    /// lower ones too.
    ///
    /// ```
    /// let fit = ipusim::Simulation::load("examples/top_k.toml")?.tiles(4).largest("batch")?;
    /// assert!(fit.profile.memory.fits && fit.value == Some(fit.profile.settings.dims["batch"]));
    /// assert!(fit.to_string().contains("The largest `batch`"));
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn largest(&self, dim: &str) -> Result<Fit> {
        largest(self, dim, Values::IfNeeded, &|_, _, _| ())
    }

    /// Finds the fewest IPUs, those of all replicas, on which the model fits when it is sharded.
    ///
    /// ```
    /// assert_eq!(ipusim::Simulation::load("examples/top_k.toml")?.fewest_ipus()?.value, Some(1));
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn fewest_ipus(&self) -> Result<Fit> {
        fewest_ipus(self, Values::IfNeeded, &|_, _, _| ())
    }
}
