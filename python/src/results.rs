//! What the library's calls give.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use pyo3::prelude::*;

use crate::calls::{json, raised, stoppable};

#[pyclass(module = "ipusim._native")]
pub(crate) struct Profile(pub(crate) ipusim::Profile);

#[pymethods]
impl Profile {
    fn json(&self) -> PyResult<String> {
        json(&self.0)
    }

    fn text(&self, title: &str) -> String {
        self.0.summary(title)
    }

    #[staticmethod]
    fn check_grouping(by: &str) -> PyResult<()> {
        by.parse::<ipusim::profile::By>().map(drop).map_err(raised)
    }

    fn group(&mut self, by: &str) -> PyResult<()> {
        self.0.groups = Some(self.0.grouped(by.parse().map_err(raised)?));
        Ok(())
    }
}

#[pyclass(frozen, module = "ipusim._native")]
pub(crate) struct Report(pub(crate) ipusim::Report);

#[pymethods]
impl Report {
    fn html(&self, py: Python<'_>) -> String {
        py.detach(|| self.0.html())
    }

    fn trace(&self, py: Python<'_>) -> String {
        py.detach(|| self.0.trace())
    }

    fn save_html(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save_html(path)).map_err(raised)
    }

    fn save_trace(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save_trace(path)).map_err(raised)
    }
}

/// Makes a report, with advice if that is wanted.
pub(crate) fn report(
    py: Python<'_>,
    stop: &Arc<AtomicBool>,
    advise: bool,
    make: impl FnOnce() -> ipusim::Result<ipusim::Report> + Send,
) -> PyResult<Report> {
    stoppable(py, stop, || if advise { make()?.advised() } else { make() }).map(Report)
}

#[pyclass(frozen, module = "ipusim._native")]
pub(crate) struct Comparison {
    pub(crate) comparison: ipusim::Comparison,
    /// This flag stops its simulations.
    pub(crate) stop: Arc<AtomicBool>,
}

#[pymethods]
impl Comparison {
    fn json(&self) -> PyResult<String> {
        json(&self.comparison)
    }

    fn text(&self) -> String {
        self.comparison.to_string()
    }

    fn csv(&self) -> String {
        self.comparison.csv()
    }

    fn report(&self, py: Python<'_>, advise: bool) -> PyResult<Report> {
        report(py, &self.stop, advise, || self.comparison.report())
    }
}

#[pyclass(frozen, module = "ipusim._native")]
pub(crate) struct Tuning {
    pub(crate) tuning: ipusim::Tuning,
    /// This flag stops its simulations.
    pub(crate) stop: Arc<AtomicBool>,
}

#[pymethods]
impl Tuning {
    fn json(&self) -> PyResult<String> {
        json(&self.tuning)
    }

    fn text(&self) -> String {
        self.tuning.to_string()
    }

    fn before(&self) -> Profile {
        Profile(self.tuning.before.clone())
    }

    fn after(&self) -> Profile {
        Profile(self.tuning.after.clone())
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.tuning.save(path).map_err(raised)
    }

    fn report(&self, py: Python<'_>, advise: bool) -> PyResult<Report> {
        report(py, &self.stop, advise, || self.tuning.report())
    }
}

#[pyclass(frozen, module = "ipusim._native")]
pub(crate) struct Fastest {
    pub(crate) fastest: ipusim::Fastest,
    /// This flag stops its simulations.
    pub(crate) stop: Arc<AtomicBool>,
}

#[pymethods]
impl Fastest {
    fn json(&self) -> PyResult<String> {
        json(&self.fastest)
    }

    fn text(&self) -> String {
        self.fastest.to_string()
    }

    fn profile(&self) -> Profile {
        Profile(self.fastest.profile.clone())
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        self.fastest.save(path).map_err(raised)
    }

    fn report(&self, py: Python<'_>) -> PyResult<Report> {
        report(py, &self.stop, false, || self.fastest.report())
    }
}

#[pyclass(frozen, module = "ipusim._native")]
pub(crate) struct Generation {
    pub(crate) generation: ipusim::Generation,
    /// This flag stops its simulations.
    pub(crate) stop: Arc<AtomicBool>,
}

#[pymethods]
impl Generation {
    fn json(&self) -> PyResult<String> {
        json(&self.generation)
    }

    fn text(&self) -> String {
        self.generation.to_string()
    }

    fn report(&self, py: Python<'_>) -> PyResult<Report> {
        stoppable(py, &self.stop, || self.generation.report()).map(Report)
    }
}
