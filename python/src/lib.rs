//! The native half of the Python package. It only converts: `ipusim/` has the interface.

mod arrays;
mod builder;
mod calls;
mod files;
mod gate;
mod ops;
mod results;
mod simulation;
mod vertices;
mod views;
mod workload;

use std::ffi::OsString;

use pyo3::prelude::*;

/// Runs the `ipusim` command, and gives its exit code.
#[pyfunction]
fn command(py: Python<'_>, words: Vec<OsString>) -> u8 {
    py.detach(|| ipusim::cli::command(words))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("Error", module.py().get_type::<calls::Error>())?;
    module.add_class::<simulation::Simulation>()?;
    module.add_class::<workload::Workload>()?;
    module.add_function(wrap_pyfunction!(workload::compare_labelled, module)?)?;
    module.add_class::<builder::Builder>()?;
    module.add_class::<views::View>()?;
    module.add_function(wrap_pyfunction!(views::draw_tiles, module)?)?;
    module.add_class::<results::Profile>()?;
    module.add_class::<results::Report>()?;
    module.add_class::<results::Comparison>()?;
    module.add_class::<results::Tuning>()?;
    module.add_class::<results::Fastest>()?;
    module.add_class::<results::Generation>()?;
    module.add_function(wrap_pyfunction!(simulation::compare, module)?)?;
    module.add_class::<files::Run>()?;
    module.add_class::<files::Expectation>()?;
    module.add_function(wrap_pyfunction!(files::check_destinations, module)?)?;
    module.add_function(wrap_pyfunction!(gate::check, module)?)?;
    module.add_function(wrap_pyfunction!(command, module)?)
}
