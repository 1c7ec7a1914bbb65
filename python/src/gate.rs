//! The regression gate.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ipusim::{Gate, Suite};
use pyo3::prelude::*;

use crate::calls::{raised, stoppable};
use crate::workload::Workload;

/// The options of `ipusim check`.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Options {
    update: bool,
    exact: bool,
    tolerance: Option<f64>,
    level: String,
    by: Option<String>,
    threads: Option<usize>,
    baseline: Option<PathBuf>,
    budget: BTreeMap<String, u64>,
    /// Each is an op, a count and its ceiling.
    op_budget: Vec<(String, String, u64)>,
}

#[derive(FromPyObject)]
pub(crate) enum Subject<'py> {
    One(PyRef<'py, Workload>),
    Files(Vec<PathBuf>),
}

/// Says whether all passed, and gives the report as text, JSON, Markdown and JUnit.
#[pyfunction]
pub(crate) fn check(
    py: Python<'_>,
    subject: Subject<'_>,
    options: Options,
) -> PyResult<(bool, [String; 4])> {
    let stop = Arc::<AtomicBool>::default();
    let gate = Gate::new().update(options.update).exact(options.exact).stop_when(stop.clone());
    let mut gate = gate.level(options.level.parse().map_err(raised)?);
    if let Some(percent) = options.tolerance {
        gate = gate.tolerance_percent(percent);
    }
    if let Some(threads) = options.threads {
        gate = gate.threads(threads);
    }
    if let Some(by) = options.by {
        gate = gate.by(by.parse().map_err(raised)?);
    }
    if let Some(baseline) = options.baseline {
        gate = gate.baseline(baseline);
    }
    for (figure, ceiling) in options.budget {
        gate = gate.budget(&figure, ceiling);
    }
    for (op, count, ceiling) in options.op_budget {
        gate = gate.op_budget(&op, &count, ceiling);
    }
    let suite = match subject {
        Subject::Files(paths) => stoppable(py, &stop, || gate.check_paths(&paths))?,
        Subject::One(workload) => {
            let workload = workload.0.clone();
            Suite::from(stoppable(py, &stop, || gate.check(workload))?)
        }
    };
    Ok((
        suite.passed(),
        [suite.to_string(), suite.to_json(), suite.to_markdown(), suite.to_junit()],
    ))
}
