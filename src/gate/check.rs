//! Checking one simulation.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::baseline::Baseline;
use super::budget;
use super::compare::Strictness;
use super::level::Level;
use super::verdict::{Standing, Verdict};
use crate::error::{Result, ensure};
use crate::model::settings::Budget;
use crate::profile::{By, Profile};
use crate::simulation::Workload;
use crate::threads::Threads;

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
    pub(super) baseline: Option<PathBuf>,
    budget: Budget,
    tolerance: Option<f64>,
    exact: bool,
    update: bool,
    pub(super) level: Level,
    by: Option<By>,
    pub(super) threads: Option<Threads>,
    pub(super) stop: Option<Arc<AtomicBool>>,
}

impl Gate {
    /// Makes a gate with no baseline, and no budget but the scenario's.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets a ceiling on a count of the profile's totals, on `elapsed_cycles`, `wall_cycles` or
    /// `host_bytes`, or on `max_tile_bytes` or `total_bytes`. It replaces the scenario's ceiling on that figure.
    pub fn budget(mut self, figure: &str, ceiling: u64) -> Self {
        self.budget.totals.insert(figure.to_owned(), ceiling);
        self
    }

    /// Sets a ceiling on a count of the op with this name.
    pub fn op_budget(mut self, op: &str, count: &str, ceiling: u64) -> Self {
        self.budget.ops.entry(op.to_owned()).or_default().insert(count.to_owned(), ceiling);
        self
    }

    /// Names the baseline to compare with. The check fails if there is no such file.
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

    /// Chooses what may fail. By default any op may.
    ///
    /// ```
    /// use ipusim::{Gate, Level, Simulation};
    ///
    /// let linear = Simulation::load("examples/sort.toml")?.layout("x", "linear".parse()?);
    /// let gate = Gate::new().baseline("examples/sort.baseline.json");
    /// assert!(!gate.clone().level(Level::Totals).check(&linear)?.passed());
    /// assert!(gate.level(Level::Budgets).check(&Simulation::load("examples/mean.toml")?)?.passed());
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn level(self, level: Level) -> Self {
        Self { level, ..self }
    }

    /// Chooses how reports add up the ops that moved: by default each alone, or by type if they are
    /// many.
    pub fn by(self, by: By) -> Self {
        Self { by: Some(by), ..self }
    }

    /// Sets the host threads for costing, in place of the simulation's own.
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(Threads::new(threads)), ..self }
    }

    /// Applies [`Simulation::stop_when`](crate::Simulation::stop_when) to everything that it checks.
    pub fn stop_when(self, flag: Arc<AtomicBool>) -> Self {
        Self { stop: Some(flag), ..self }
    }

    /// Costs a simulation or a program, with values only if an algorithm needs them, and judges it.
    ///
    /// A failed check is a [`Verdict`]. An error is bad input, such as an unreadable baseline, a
    /// budget on an op that does not exist, or nothing to check against.
    pub fn check(&self, workload: impl Into<Workload>) -> Result<Verdict> {
        let mut workload = workload.into();
        let strictness = self.strictness(self.baseline.is_some())?;
        let budget = match workload.model() {
            Some(model) => model.settings().budget.merged(&self.budget),
            None => self.budget.clone(),
        };
        self.refuse_empty_check(&budget).map_err(|error| error.at(workload.name()))?;
        let host = workload.host_mut();
        host.threads = self.threads.unwrap_or(host.threads);
        host.stop = self.stop.clone().or(host.stop.take());
        self.judge(workload.name(), &workload.profile()?, &budget, strictness)
    }

    /// Judges a profile, that has been made already. Reports call it `name`.
    ///
    /// ```
    /// use ipusim::{Array, DType, Gate, ProgramBuilder, Target};
    ///
    /// let mut builder = ProgramBuilder::new(Target::default());
    /// let x = builder.input("x", Array::new(&[2], &[1.0f32, 2.0])?, &"tile:0".parse()?)?;
    /// let y = builder.variable("y", DType::F32, &[2], &"tile:1".parse()?)?;
    /// builder.copy(&x, &y)?;
    /// builder.output("y", &y)?;
    /// let profile = builder.finish().cost()?;
    /// Gate::new().budget("bytes_sent", 8).check_profile("copy", &profile)?.assert_passed();
    /// assert!(!Gate::new().budget("bytes_sent", 7).check_profile("copy", &profile)?.passed());
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn check_profile(&self, name: &str, profile: &Profile) -> Result<Verdict> {
        let strictness = self.strictness(self.baseline.is_some())?;
        self.refuse_empty_check(&self.budget).map_err(|error| error.at(Path::new(name)))?;
        self.judge(Path::new(name), profile, &self.budget, strictness)
    }

    /// Refuses a check that could not fail. At the level of budgets, tile memory counts as a budget.
    fn refuse_empty_check(&self, budget: &Budget) -> Result<()> {
        ensure!(
            self.baseline.is_some() || !budget::is_empty(budget) || self.level == Level::Budgets,
            "there is neither a baseline nor a budget to check against"
        );
        Ok(())
    }

    fn judge(
        &self,
        name: &Path,
        profile: &Profile,
        budget: &Budget,
        strictness: Strictness,
    ) -> Result<Verdict> {
        let now = Baseline::of(profile);
        let overruns = budget::overruns(budget, &now).map_err(|error| error.at(name))?;
        let mut verdict = Verdict::new(name, profile, overruns);
        verdict.level = self.level;
        verdict.by = self.by;
        verdict.has_budget = !budget::is_empty(budget);
        if self.level != Level::Budgets {
            verdict.baseline = self.baseline.clone();
        }
        match &verdict.baseline {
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

    /// Refuses settings that would have no effect.
    pub(super) fn strictness(&self, has_baseline: bool) -> Result<Strictness> {
        if self.exact || self.update || self.tolerance.is_some() || self.by.is_some() {
            let need = "a tolerance, `exact`, `update` and `by` need a baseline";
            ensure!(has_baseline, "{need}");
            ensure!(self.level != Level::Budgets, "{need}, and the level `budgets` uses none");
        }
        ensure!(!(self.update && self.by.is_some()), "an update lists no ops for `by` to group");
        ensure!(!(self.exact && self.tolerance.is_some()), "an exact check has no tolerance");
        let percent = self.tolerance.unwrap_or(0.0);
        ensure!(
            percent.is_finite() && percent >= 0.0,
            "the tolerance must be a percentage from 0, not {percent}"
        );
        Ok(if self.exact { Strictness::Exact } else { Strictness::Percent(percent) })
    }
}
