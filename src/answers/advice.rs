//! Advice as users get it.

use crate::error::Result;
use crate::profile::Advice;
use crate::report::advice::worded;
use crate::simulation::Simulation;
use crate::tune::advice::hints;

impl Simulation {
    /// Lists single changes that make the model fit or run faster, the best first. Each is costed
    /// alone, which takes a few dozen costings in all.
    ///
    /// ```
    /// let sort = ipusim::Simulation::load("examples/sort.toml")?.algorithm("Sort", "bitonic");
    /// let best = sort.advise()?.remove(0);
    /// assert_eq!((best.options.join(" "), best.replaces.join(" ")), ("--algo Sort=merge".into(), "--algo Sort=bitonic".into()));
    /// assert_eq!(best.cycles, sort.algorithm("Sort", "merge").cost()?.totals.cycles);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn advise(&self) -> Result<Vec<Advice>> {
        let (before, hints) = hints(self)?;
        Ok(hints.iter().map(|hint| worded(hint, &before)).collect())
    }
}
