//! The regression gate.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ipusim::Gate;
use pyo3::prelude::*;

use crate::calls::{raised, stoppable};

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
}

/// Says whether all passed, and gives the report as text, JSON, Markdown and JUnit.
#[pyfunction]
pub(crate) fn check(
    py: Python<'_>,
    paths: Vec<PathBuf>,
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
    let suite = stoppable(py, &stop, || gate.check_paths(&paths))?;
    Ok((
        suite.passed(),
        [suite.to_string(), suite.to_json(), suite.to_markdown(), suite.to_junit()],
    ))
}
