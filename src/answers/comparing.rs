//! Running a sweep.

use crate::error::Result;
use crate::profile::Profile;
use crate::report::comparison::Comparison;
use crate::simulation::Simulation;
use crate::tune::Sweep;

impl Sweep {
    /// Costs every case. An algorithm whose steps depend on values refuses it.
    pub fn cost(&self) -> Result<Comparison> {
        self.compare(|simulation, _| simulation.cost())
    }

    /// As [`cost`](Self::cost), but it computes values for the cases whose steps depend on them.
    pub fn run(&self) -> Result<Comparison> {
        self.compare(|simulation, _| simulation.profile())
    }

    /// `profile` is also told the case's number, and how many there are.
    pub(crate) fn compare(
        &self,
        mut profile: impl FnMut(&Simulation, [usize; 2]) -> Result<Profile>,
    ) -> Result<Comparison> {
        let (factors, cases) = self.cases()?;
        let count = cases.len();
        let mut runs = Vec::new();
        let mut simulations = Vec::new();
        for (number, case) in cases.into_iter().enumerate() {
            runs.push((case.levels, profile(&case.simulation, [number, count])?));
            simulations.push(case.simulation);
        }
        let title = match &self.models[..] {
            [only] => only.path.display().to_string(),
            several => format!("{} models", several.len()),
        };
        Ok(Comparison { title, factors, runs, simulations })
    }
}
