//! Advice as users get it.

use crate::error::Result;
use crate::profile::{Advice, Profile};
use crate::report::advice::worded;
use crate::simulation::Simulation;
use crate::tune::advice::{Hints, hints};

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
        Ok(advice(&hints(self)?))
    }

    /// Gives this simulation's profile that advice, with a note if the search for it was cut short.
    ///
    /// ```
    /// let sort = ipusim::Simulation::load("examples/sort.toml")?.time_limit(std::time::Duration::ZERO);
    /// let mut profile = sort.cost()?;
    /// sort.add_advice(&mut profile)?;
    /// assert!(profile.advice.is_some() && profile.notes[0].contains("time limit"));
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn add_advice(&self, profile: &mut Profile) -> Result<()> {
        let hints = hints(self)?;
        profile.advice = Some(advice(&hints));
        profile.notes.extend(hints.cut_short.map(|why| {
            format!(
                "the search for advice stopped early, since {why}, so some changes were not tried"
            )
        }));
        Ok(())
    }
}

fn advice(Hints { before, hints, .. }: &Hints) -> Vec<Advice> {
    hints.iter().map(|hint| worded(hint, before)).collect()
}
