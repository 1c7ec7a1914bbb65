//! Checking many files at once.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use super::cases::{Found, baseline_of, find};
use super::check::Gate;
use super::verdict::Verdict;
use crate::engine::Host;
use crate::error::Result;
use crate::simulation::Simulation;

pub(crate) struct Case {
    pub(crate) path: PathBuf,
    /// A bad file does not stop the others.
    pub(crate) outcome: Result<Verdict>,
}

pub(crate) struct Suite {
    pub(crate) cases: Vec<Case>,
    /// Passed over: they have no baseline, and a case names them as its `model`.
    pub(crate) only_included: Vec<PathBuf>,
    /// Baselines whose scenario or model is gone. Each is a failure.
    pub(crate) orphans: Vec<PathBuf>,
}

impl Suite {
    /// Checks each file, and each one found in a folder, against the baseline beside it.
    pub(crate) fn check(gate: &Gate, paths: &[PathBuf], host: &Host) -> Result<Self> {
        let Found { cases, only_included, orphans } = find(paths)?;
        let (total, done) = (cases.len(), AtomicUsize::new(0));
        let share = host.threads.count().div_ceil(total.max(1));
        let check = |path: &Path| {
            gate.clone().baseline(baseline_of(path)).check(&Simulation::load(path)?.threads(share))
        };
        let cases = host.threads.map(cases, |path| {
            host.report("checking", &path.to_string_lossy(), done.load(Ordering::Relaxed), total);
            let outcome = check(&path).map(|verdict| Verdict { is_from_files: true, ..verdict });
            done.fetch_add(1, Ordering::Relaxed);
            Case { path, outcome }
        });
        Ok(Self { cases, only_included, orphans })
    }

    pub(crate) fn total(&self) -> usize {
        self.cases.len() + self.orphans.len()
    }

    pub(crate) fn passed(&self) -> usize {
        self.cases.iter().filter(|case| case.outcome.as_ref().is_ok_and(Verdict::passed)).count()
    }

    pub(crate) fn failed(&self) -> usize {
        self.total() - self.passed() - self.errors()
    }

    pub(crate) fn errors(&self) -> usize {
        self.cases.iter().filter(|case| case.outcome.is_err()).count()
    }
}
