//! Runs with outputs, what those are expected to be, and the guard on files that are written.

use std::path::{Path, PathBuf};

use numpy::PyUntypedArray;
use pyo3::prelude::*;

use crate::arrays::{from_numpy, to_numpy};
use crate::calls::raised;
use crate::results::Profile;

#[pyclass(frozen, module = "ipusim._native")]
pub(crate) struct Run(pub(crate) ipusim::Run);

#[pymethods]
impl Run {
    fn profile(&self) -> Profile {
        Profile(self.0.profile().clone())
    }

    fn outputs<'py>(&self, py: Python<'py>) -> PyResult<Vec<(&str, Bound<'py, PyAny>)>> {
        self.0.outputs().map(|(name, array)| Ok((name, to_numpy(py, array)?))).collect()
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        py.detach(|| self.0.save(path)).map_err(raised)
    }

    #[staticmethod]
    fn check_archive_name(path: PathBuf) -> PyResult<()> {
        ipusim::Run::check_archive_name(&path).map_err(raised)
    }
}

#[pyclass(frozen, module = "ipusim._native")]
pub(crate) struct Expectation(pub(crate) ipusim::Expectation);

#[pymethods]
impl Expectation {
    #[new]
    fn new(outputs: Vec<(String, Bound<'_, PyUntypedArray>)>) -> PyResult<Self> {
        let arrays = outputs.iter().map(|(name, values)| Ok((name.as_str(), from_numpy(values)?)));
        ipusim::Expectation::new(arrays.collect::<PyResult<Vec<_>>>()?).map(Self).map_err(raised)
    }

    fn files(&self) -> Vec<&Path> {
        self.0.files()
    }

    fn within(&self, rtol: Option<f64>, atol: Option<f64>) -> PyResult<Self> {
        let relative = rtol.unwrap_or(ipusim::Expectation::RELATIVE);
        let absolute = atol.unwrap_or(ipusim::Expectation::ABSOLUTE);
        self.0.clone().tolerances(relative, absolute).map(Self).map_err(raised)
    }

    fn differences(&self, run: &Run) -> PyResult<Vec<String>> {
        self.0.differences(&run.0).map_err(raised)
    }
}

/// A destination of `None` is one that was not asked for.
#[pyfunction]
pub(crate) fn check_destinations(
    destinations: Vec<Option<PathBuf>>,
    in_use: Vec<PathBuf>,
) -> PyResult<()> {
    let destinations: Vec<_> = destinations.iter().filter_map(Option::as_deref).collect();
    let in_use: Vec<_> = in_use.iter().map(PathBuf::as_path).collect();
    ipusim::check_destinations(&destinations, &in_use).map_err(raised)
}
