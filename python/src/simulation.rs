//! A model with its settings.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ipusim::{Layout, Objective, Sweep};
use numpy::PyUntypedArray;
use pyo3::prelude::*;

use crate::arrays::from_numpy;
use crate::calls::{Error, raised, stoppable};
use crate::files::{Expectation, check_destinations};
use crate::ops::PythonOp;
use crate::results::{Comparison, Fastest, Generation, Profile, Tuning};
use crate::workload::Workload;

/// Each method that sets something gives a new one.
#[pyclass(frozen, module = "ipusim._native")]
pub(crate) struct Simulation(ipusim::Simulation);

impl Simulation {
    /// Gives a copy that this call alone can stop, and its flag.
    fn for_a_call(&self) -> (ipusim::Simulation, Arc<AtomicBool>) {
        let stop = Arc::<AtomicBool>::default();
        (self.0.clone().stop_when(stop.clone()), stop)
    }

    fn call<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(ipusim::Simulation) -> ipusim::Result<T> + Send,
    ) -> PyResult<T> {
        let (simulation, stop) = self.for_a_call();
        stoppable(py, &stop, || work(simulation))
    }
}

#[pymethods]
impl Simulation {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        stoppable(py, &Arc::default(), || ipusim::Simulation::load(path)).map(Self)
    }

    #[staticmethod]
    fn from_onnx(py: Python<'_>, name: &str, model: &[u8]) -> PyResult<Self> {
        let decode = || ipusim::Simulation::from_onnx(name, model.to_vec());
        stoppable(py, &Arc::default(), decode).map(Self)
    }

    #[staticmethod]
    fn adds_up(option: &str) -> bool {
        ipusim::Simulation::adds_up(option)
    }

    fn set(&self, option: &str, value: &str) -> PyResult<Self> {
        self.0.clone().set(option, value).map(Self).map_err(raised)
    }

    fn algorithms(&self, choices: Vec<(String, String)>) -> Self {
        Self(
            self.0
                .clone()
                .algorithms(choices.iter().map(|(op, algorithm)| (op.trim(), algorithm.trim()))),
        )
    }

    fn files(&self) -> Vec<&Path> {
        self.0.files()
    }

    fn input(&self, name: &str, values: &Bound<'_, PyUntypedArray>) -> PyResult<Self> {
        Ok(Self(self.0.clone().input(name, from_numpy(values)?)))
    }

    fn input_file(&self, py: Python<'_>, name: &str, path: PathBuf) -> PyResult<Self> {
        self.call(py, |simulation| simulation.input_file(name, path)).map(Self)
    }

    fn input_files(&self, py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        self.call(py, |simulation| simulation.input_files(path)).map(Self)
    }

    fn layout(&self, tensor: &str, tiles: &Bound<'_, PyUntypedArray>) -> PyResult<Self> {
        let layout = Layout::from_tiles(&from_numpy(tiles)?);
        let layout =
            layout.map_err(|error| Error::new_err(format!("the layout of `{tensor}`: {error}")))?;
        Ok(Self(self.0.clone().layout(tensor, layout)))
    }

    fn expectation(&self, py: Python<'_>, path: PathBuf) -> PyResult<Expectation> {
        self.call(py, |simulation| ipusim::Expectation::load(path, &simulation)).map(Expectation)
    }

    fn op(&self, name: &str, op: Py<PyAny>) -> Self {
        Self(self.0.clone().op(name, PythonOp(op)))
    }

    fn workload(&self) -> Workload {
        Workload(self.0.clone().into())
    }

    fn advise(&self, py: Python<'_>, profile: &Bound<'_, Profile>) -> PyResult<()> {
        let mut advised = profile.try_borrow()?.0.clone();
        self.call(py, |simulation| simulation.add_advice(&mut advised))?;
        profile.try_borrow_mut()?.0 = advised;
        Ok(())
    }

    /// Gives the value, the text, and the answer's simulation and profile.
    fn fit(
        &self,
        py: Python<'_>,
        largest: Option<&str>,
    ) -> PyResult<(Option<usize>, String, Self, Profile)> {
        let fit = self.call(py, |simulation| match largest {
            Some(dim) => simulation.largest(dim),
            None => simulation.fewest_ipus(),
        })?;
        Ok((fit.value, fit.to_string(), Self(fit.simulation), Profile(fit.profile)))
    }

    /// Gives the result of the search, and the answer's simulation.
    fn fastest(
        &self,
        py: Python<'_>,
        dim: &str,
        global_batch: Option<usize>,
    ) -> PyResult<(Fastest, Self)> {
        let (simulation, stop) = self.for_a_call();
        let fastest = stoppable(py, &stop, || simulation.fastest(dim, global_batch))?;
        let found = Self(fastest.simulation.clone());
        Ok((Fastest { fastest, stop }, found))
    }

    fn serve(
        &self,
        py: Python<'_>,
        prompt: Option<usize>,
        new_tokens: Option<usize>,
    ) -> PyResult<Generation> {
        let (simulation, stop) = self.for_a_call();
        let generation = stoppable(py, &stop, || simulation.serve(prompt, new_tokens))?;
        Ok(Generation { generation, stop })
    }

    /// Gives the result of the search, and the tuned simulation.
    fn tune(
        &self,
        py: Python<'_>,
        objective: &str,
        evaluations: Option<usize>,
    ) -> PyResult<(Tuning, Self)> {
        let objective = objective.parse::<Objective>().map_err(raised)?;
        let (simulation, stop) = self.for_a_call();
        let tuning = stoppable(py, &stop, || simulation.tune(objective, evaluations))?;
        let tuned = Self(tuning.tuned.clone());
        Ok((Tuning { tuning, stop }, tuned))
    }
}

/// `varied` holds options, each with its values. `destinations` are the files that the caller will write.
#[pyfunction]
pub(crate) fn compare(
    py: Python<'_>,
    models: Vec<PyRef<'_, Simulation>>,
    varied: Vec<(String, Vec<String>)>,
    cost_only: bool,
    destinations: Vec<Option<PathBuf>>,
) -> PyResult<Comparison> {
    let stop = Arc::<AtomicBool>::default();
    let mut sweep = Sweep::new(models.iter().map(|model| model.0.clone().stop_when(stop.clone())));
    for (option, values) in &varied {
        sweep = sweep.vary(option, values).map_err(raised)?;
    }
    check_destinations(destinations, sweep.files().into_iter().map(Path::to_owned).collect())?;
    let comparison = stoppable(py, &stop, || if cost_only { sweep.cost() } else { sweep.run() })?;
    Ok(Comparison { comparison, stop })
}
