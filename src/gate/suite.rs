//! Checking many files at once.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::cases::{Found, baseline_of, find};
use super::check::Gate;
use super::level::Level;
use super::verdict::Verdict;
use crate::engine::Host;
use crate::error::{Error, Result, ensure};
use crate::simulation::Simulation;

#[derive(Clone, Debug)]
pub(crate) struct CheckedFile {
    pub(crate) path: PathBuf,
    /// A bad file does not stop the others.
    pub(crate) outcome: Result<Verdict>,
}

/// What [`Gate::check_paths`] found. It displays as the text that `ipusim check` prints, with the
/// cause of each error, and serializes as its JSON.
#[derive(Clone, Debug)]
#[must_use = "a failed check is not an error: call `passed`"]
pub struct Suite {
    pub(crate) cases: Vec<CheckedFile>,
    /// These files were passed over: they have no baseline, and a case names them as its `model`.
    pub(crate) only_included: Vec<PathBuf>,
    /// These baselines have lost their scenario or model. Each is a failure.
    pub(crate) orphans: Vec<PathBuf>,
}

impl Gate {
    /// Checks each file, and each one found in a folder, against the baseline beside it, as
    /// `ipusim check` does.
    ///
    /// A file that cannot be checked fails the suite, and does not stop the others. An error is a
    /// path with nothing to check, or settings that contradict one another.
    ///
    /// ```
    /// let suite = ipusim::Gate::new().check_paths(&["examples/sort.toml", "examples/mean.toml"])?;
    /// assert!(suite.passed(), "{suite}");
    /// assert_eq!(suite.cases().count(), 2);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn check_paths(&self, paths: &[impl AsRef<Path>]) -> Result<Suite> {
        let paths: Vec<_> = paths.iter().map(|path| path.as_ref().to_owned()).collect();
        Suite::check(self, &paths, Host::default())
    }
}

/// A suite of one case, which has a suite's reports.
impl From<Verdict> for Suite {
    fn from(verdict: Verdict) -> Self {
        let case = CheckedFile { path: verdict.path.clone(), outcome: Ok(verdict) };
        Self { cases: vec![case], only_included: Vec::new(), orphans: Vec::new() }
    }
}

impl Suite {
    /// Whether every case was checked and passed, and no baseline has lost its case.
    pub fn passed(&self) -> bool {
        self.passes() == self.total()
    }

    /// Lists each file, with its verdict or the reason why it has none.
    pub fn cases(&self) -> impl Iterator<Item = (&Path, std::result::Result<&Verdict, &Error>)> {
        self.cases.iter().map(|case| (&*case.path, case.outcome.as_ref()))
    }

    pub(crate) fn check(gate: &Gate, paths: &[PathBuf], mut host: Host) -> Result<Self> {
        ensure!(
            gate.baseline.is_none(),
            "each file is checked against the baseline beside it, so the gate may not name one"
        );
        gate.strictness(true)?;
        host.threads = gate.threads.unwrap_or(host.threads);
        host.threads.check()?;
        let Found { cases, only_included, mut orphans } = find(paths)?;
        if gate.level == Level::Budgets {
            orphans.clear();
        }
        ensure!(cases.len() + orphans.len() > 0, "there is no scenario or model to check");
        let total = cases.len();
        let done = AtomicUsize::new(0);
        let share = host.threads.count().div_ceil(total.max(1));
        host.stop.clone_from(&gate.stop);
        let check = |path: &Path| {
            host.go_on()?;
            gate.clone().baseline(baseline_of(path)).threads(share).check(Simulation::load(path)?)
        };
        let cases = host.threads.map(cases, |path| {
            host.report("checking", &path.to_string_lossy(), done.load(Ordering::Relaxed), total);
            let outcome = check(&path).map(|verdict| Verdict { is_from_files: true, ..verdict });
            done.fetch_add(1, Ordering::Relaxed);
            CheckedFile { path, outcome }
        });
        host.go_on()?;
        Ok(Self { cases, only_included, orphans })
    }

    pub(crate) fn total(&self) -> usize {
        self.cases.len() + self.orphans.len()
    }

    pub(crate) fn passes(&self) -> usize {
        self.cases.iter().filter(|case| case.outcome.as_ref().is_ok_and(Verdict::passed)).count()
    }

    pub(crate) fn failed(&self) -> usize {
        self.total() - self.passes() - self.errors()
    }

    pub(crate) fn errors(&self) -> usize {
        self.cases.iter().filter(|case| case.outcome.is_err()).count()
    }
}
