//! Checking one simulation.

use std::path::{Path, PathBuf};

use super::baseline::Baseline;
use super::budget;
use super::compare::Strictness;
use super::verdict::{Standing, Verdict};
use crate::error::{Result, ensure, invalid};
use crate::model::settings::Budget;
use crate::simulation::Simulation;

/// Checks a simulation against a budget, a baseline or both, as `ipusim check` does.
///
/// A scenario's own `[budget]` applies too, and a program that does not fit in tile memory fails.
///
/// ```
/// use ipusim::{Gate, Simulation};
///
/// let sort = Simulation::load("examples/sort.toml")?;
/// Gate::new().budget("exchange_cycles", 5_000).check(&sort)?.assert_passed();
/// Gate::new().op_budget("sort", "supersteps", 1).check(&sort)?.assert_passed();
///
/// let gate = Gate::new().baseline("examples/sort.baseline.json");
/// gate.clone().exact(true).check(&sort)?.assert_passed();
///
/// let linear = sort.layout("x", "linear".parse()?);
/// let verdict = gate.tolerance_percent(2.0).check(&linear)?;
/// assert!(!verdict.passed());
/// assert!(verdict.to_string().contains("op `sort`"));
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Gate {
    baseline: Option<PathBuf>,
    budget: Budget,
    tolerance: Option<f64>,
    exact: bool,
    update: bool,
}

impl Gate {
    /// A gate with no baseline, and no budget but the scenario's.
    pub fn new() -> Self {
        Self::default()
    }

    /// A ceiling on a count of the profile's totals, on `elapsed_cycles`, on `max_tile_bytes` or on
    /// `total_bytes`. It replaces the scenario's ceiling on that figure.
    pub fn budget(mut self, figure: &str, ceiling: u64) -> Self {
        self.budget.totals.insert(figure.to_owned(), ceiling);
        self
    }

    /// A ceiling on a count of the op with this name.
    pub fn op_budget(mut self, op: &str, count: &str, ceiling: u64) -> Self {
        self.budget.ops.entry(op.to_owned()).or_default().insert(count.to_owned(), ceiling);
        self
    }

    /// The baseline to compare with. The check fails if there is no such file.
    pub fn baseline(self, path: impl AsRef<Path>) -> Self {
        Self { baseline: Some(path.as_ref().to_owned()), ..self }
    }

    /// Lets each figure rise this many percent above the baseline. Budgets have no tolerance.
    pub fn tolerance_percent(self, percent: f64) -> Self {
        Self { tolerance: Some(percent), ..self }
    }

    /// If `exact` is true, fails when any figure differs from the baseline, even for the better.
    pub fn exact(self, exact: bool) -> Self {
        Self { exact, ..self }
    }

    /// If `update` is true, records the baseline instead of comparing with it.
    ///
    /// ```
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("mean.baseline.json");
    /// let mean = ipusim::Simulation::load("examples/mean.toml")?;
    /// let gate = ipusim::Gate::new().baseline(&path);
    /// assert!(!gate.check(&mean)?.passed());
    /// gate.clone().update(true).check(&mean)?.assert_passed();
    /// gate.check(&mean)?.assert_passed();
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn update(self, update: bool) -> Self {
        Self { update, ..self }
    }

    /// Costs the simulation, with values only if an algorithm needs them, and judges it.
    ///
    /// A failed check is a [`Verdict`]. An error is bad input, such as an unreadable baseline, a
    /// budget on an op that does not exist, or nothing to check against.
    pub fn check(&self, simulation: &Simulation) -> Result<Verdict> {
        let strictness = self.strictness()?;
        let budget = budget::merged(&simulation.settings.budget, &self.budget);
        if self.baseline.is_none() && budget::is_empty(&budget) {
            let error = invalid!("there is neither a baseline nor a budget to check against");
            return Err(error.at(&simulation.path));
        }
        let (prepared, host) = (simulation.prepare()?, &simulation.host);
        let profile = prepared.profile(&prepared.lower(host)?, host)?;
        let now = Baseline::of(&profile);
        let overruns =
            budget::overruns(&budget, &now).map_err(|error| error.at(&simulation.path))?;
        let mut verdict = Verdict::new(&simulation.path, &profile, overruns);
        verdict.baseline = self.baseline.clone();
        match &self.baseline {
            None => {}
            Some(path) if self.update => {
                verdict.standing =
                    if now.record(path)? { Standing::Recorded } else { Standing::Same }
            }
            Some(path) => match Baseline::read(path)? {
                Some(was) => verdict.compare(&was, &now, strictness),
                None => verdict.standing = Standing::Missing,
            },
        }
        Ok(verdict)
    }

    fn strictness(&self) -> Result<Strictness> {
        ensure!(
            self.baseline.is_some() || !(self.exact || self.update || self.tolerance.is_some()),
            "a tolerance, `exact` and `update` need a baseline"
        );
        ensure!(!(self.exact && self.tolerance.is_some()), "an exact check has no tolerance");
        let percent = self.tolerance.unwrap_or(0.0);
        ensure!(
            percent.is_finite() && percent >= 0.0,
            "the tolerance must be a percentage from 0, not {percent}"
        );
        Ok(if self.exact { Strictness::Exact } else { Strictness::Percent(percent) })
    }
}
