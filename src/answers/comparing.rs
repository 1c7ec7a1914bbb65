//! Running a sweep.

use crate::error::Result;
use crate::profile::Profile;
use crate::report::comparison::{ComparedRun, Comparison};
use crate::simulation::Simulation;
use crate::tune::Sweep;

/// Which of a sweep's cases is being run.
#[derive(Clone, Copy)]
pub(crate) struct CaseNumber {
    /// Cases count from 0.
    pub(crate) index: usize,
    pub(crate) total: usize,
}

impl Sweep {
    /// Costs every case. An algorithm whose steps depend on values refuses it.
    pub fn cost(&self) -> Result<Comparison> {
        self.compare(|simulation, _| simulation.cost())
    }

    /// Does what [`cost`](Self::cost) does, but computes values for the cases whose steps depend on
    /// them.
    pub fn run(&self) -> Result<Comparison> {
        self.compare(|simulation, _| simulation.profile())
    }

    /// Calls `profile_of` for each case in turn.
    pub(crate) fn compare(
        &self,
        mut profile_of: impl FnMut(&Simulation, CaseNumber) -> Result<Profile>,
    ) -> Result<Comparison> {
        let (factors, cases) = self.cases()?;
        let total = cases.len();
        let mut runs = Vec::new();
        for (index, case) in cases.into_iter().enumerate() {
            let profile = profile_of(&case.simulation, CaseNumber { index, total })?;
            runs.push(ComparedRun { levels: case.levels, simulation: case.simulation, profile });
        }
        let title = match &self.models[..] {
            [only] => only.path.display().to_string(),
            several => format!("{} models", several.len()),
        };
        Ok(Comparison { title, factors, runs })
    }
}
