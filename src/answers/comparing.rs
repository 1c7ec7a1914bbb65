//! Running a sweep.

use crate::error::{Result, ensure};
use crate::profile::Profile;
use crate::report::comparison::{ComparedRun, Comparison};
use crate::report::format::counted;
use crate::simulation::{Simulation, Workload};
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
            runs.push(ComparedRun {
                levels: case.levels,
                workload: case.simulation.into(),
                profile,
            });
        }
        let title = match &self.models[..] {
            [only] => only.path.display().to_string(),
            several => format!("{} models", several.len()),
        };
        Ok(Comparison { title, factors, runs })
    }
}

impl Comparison {
    /// Costs simulations or programs, each under its label. It computes values only for those whose
    /// steps depend on them.
    ///
    /// ```
    /// let sort = ipusim::Simulation::load("examples/sort.toml")?;
    /// let comparison = ipusim::Comparison::of([("few", sort.clone().tiles(4)), ("all", sort)])?;
    /// assert_eq!(comparison.best().map(|(labels, _)| &*labels[0]), Some("all"));
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn of<'a>(
        labelled: impl IntoIterator<Item = (&'a str, impl Into<Workload>)>,
    ) -> Result<Self> {
        let mut runs = Vec::new();
        for (label, workload) in labelled {
            let workload = workload.into();
            let profile =
                workload.profile().map_err(|error| error.about(format_args!("`{label}`")))?;
            runs.push(ComparedRun { levels: vec![label.to_owned()], workload, profile });
        }
        ensure!(!runs.is_empty(), "there is nothing to compare");
        let title = counted(runs.len(), "program");
        Ok(Self { title, factors: vec!["program".to_owned()], runs })
    }
}
