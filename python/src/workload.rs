//! A model or a program, ready to run.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use pyo3::prelude::*;

use crate::arrays::to_numpy;
use crate::calls::{json, stoppable};
use crate::files::Run;
use crate::results::{self, Comparison, Profile, Report};

#[pyclass(frozen, module = "ipusim._native")]
pub(crate) struct Workload(pub(crate) ipusim::Workload);

impl Workload {
    /// Gives `work` a copy that this call alone can stop.
    fn call<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(ipusim::Workload) -> ipusim::Result<T> + Send,
    ) -> PyResult<T> {
        let stop = Arc::<AtomicBool>::default();
        let workload = self.0.clone().stop_when(stop.clone());
        stoppable(py, &stop, || work(workload))
    }
}

#[pymethods]
impl Workload {
    fn run(&self, py: Python<'_>) -> PyResult<Run> {
        self.call(py, |workload| workload.run()).map(Run)
    }

    fn cost(&self, py: Python<'_>) -> PyResult<Profile> {
        self.call(py, |workload| workload.cost()).map(Profile)
    }

    fn steps(&self, py: Python<'_>) -> PyResult<String> {
        self.call(py, |workload| workload.steps())
    }

    fn tile_of<'py>(&self, py: Python<'py>, tensor: &str) -> PyResult<Bound<'py, PyAny>> {
        to_numpy(py, &self.call(py, |workload| workload.tile_of(tensor))?)
    }

    fn save_layout(&self, py: Python<'_>, tensor: &str, path: PathBuf) -> PyResult<()> {
        self.call(py, |workload| workload.save_layout(tensor, path))
    }

    /// Gives the explanation's text, its JSON and its HTML.
    fn explain(&self, py: Python<'_>, name: &str) -> PyResult<(String, String, String)> {
        let explanation = self.call(py, |workload| workload.explain(name))?;
        Ok((explanation.to_string(), json(&explanation)?, explanation.html()))
    }

    fn report(&self, py: Python<'_>, title: &str, advise: bool) -> PyResult<Report> {
        let stop = Arc::<AtomicBool>::default();
        let workload = self.0.clone().stop_when(stop.clone());
        results::report(py, &stop, advise, || ipusim::Report::new(title).with(title, workload))
    }
}

#[pyfunction]
pub(crate) fn compare_labelled(
    py: Python<'_>,
    labelled: Vec<(String, PyRef<'_, Workload>)>,
) -> PyResult<Comparison> {
    let stop = Arc::<AtomicBool>::default();
    let runs =
        labelled.iter().map(|(label, run)| (label.as_str(), run.0.clone().stop_when(stop.clone())));
    let runs: Vec<_> = runs.collect();
    let comparison = stoppable(py, &stop, || ipusim::Comparison::of(runs))?;
    Ok(Comparison { comparison, stop })
}
