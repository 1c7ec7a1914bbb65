//! The builder of a program.

use ipusim::{OpCall, ProgramBuilder, Target, Tensor, TileId};
use numpy::PyUntypedArray;
use pyo3::prelude::*;

use crate::arrays::{from_numpy, to_numpy};
use crate::calls::{Error, raised};
use crate::ops::Attribute;
use crate::vertices::compute_set;
use crate::views::{LayoutChoice, View, tensors};
use crate::workload::Workload;

/// It holds nothing once the lowering that it was lent to has returned.
#[pyclass(module = "ipusim._native")]
pub(crate) struct Builder(pub(crate) Option<ProgramBuilder>);

type Views<'py> = Vec<PyRef<'py, View>>;

#[derive(FromPyObject)]
enum Argument<'py> {
    View(PyRef<'py, View>),
    Constant(Bound<'py, PyUntypedArray>),
}

/// How an op is to run, where the caller says.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Choices {
    name: Option<String>,
    outputs: Option<usize>,
    algorithm: Option<String>,
    plan: Option<String>,
}

impl Builder {
    fn call<T>(
        &mut self,
        work: impl FnOnce(&mut ProgramBuilder) -> ipusim::Result<T>,
    ) -> PyResult<T> {
        let builder = self.0.as_mut().ok_or_else(|| {
            Error::new_err("this graph was lent to an op's lowering, which has returned")
        })?;
        work(builder).map_err(raised)
    }

    fn view(
        &mut self,
        work: impl FnOnce(&mut ProgramBuilder) -> ipusim::Result<Tensor>,
    ) -> PyResult<View> {
        self.call(work).map(View)
    }
}

#[pymethods]
impl Builder {
    #[new]
    fn new(machine: Vec<(String, String)>) -> PyResult<Self> {
        let options = machine.iter().map(|(option, value)| (option.as_str(), value.as_str()));
        Ok(Self(Some(ProgramBuilder::new(Target::from_options(options).map_err(raised)?))))
    }

    fn tile_count(&mut self) -> PyResult<usize> {
        self.call(|builder| Ok(builder.tile_count()))
    }

    fn tile_of<'py>(&mut self, py: Python<'py>, view: &View) -> PyResult<Bound<'py, PyAny>> {
        to_numpy(py, &self.call(|builder| builder.tile_of(&view.0))?)
    }

    fn values_of<'py>(
        &mut self,
        py: Python<'py>,
        view: &View,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let values = self.call(|builder| builder.values_of(&view.0))?;
        values.map(|values| to_numpy(py, &values)).transpose()
    }

    fn input(
        &mut self,
        name: &str,
        values: &Bound<'_, PyUntypedArray>,
        layout: LayoutChoice<'_>,
    ) -> PyResult<View> {
        let values = from_numpy(values)?;
        let layout = layout.read()?;
        self.view(|builder| builder.input(name, values, &layout))
    }

    fn constant(
        &mut self,
        name: &str,
        values: &Bound<'_, PyUntypedArray>,
        layout: LayoutChoice<'_>,
    ) -> PyResult<View> {
        let values = from_numpy(values)?;
        let layout = layout.read()?;
        self.view(|builder| builder.constant(name, values, &layout))
    }

    fn generated_input(
        &mut self,
        name: &str,
        dtype: &str,
        shape: Vec<usize>,
        layout: LayoutChoice<'_>,
    ) -> PyResult<View> {
        let layout = layout.read()?;
        self.view(|builder| builder.generated_input(name, dtype.parse()?, &shape, &layout))
    }

    fn variable(
        &mut self,
        name: &str,
        dtype: &str,
        shape: Vec<usize>,
        layout: LayoutChoice<'_>,
    ) -> PyResult<View> {
        let layout = layout.read()?;
        self.view(|builder| builder.variable(name, dtype.parse()?, &shape, &layout))
    }

    fn variable_like(&mut self, name: &str, dtype: &str, like: &View) -> PyResult<View> {
        self.view(|builder| builder.variable_like_as(name, &like.0, dtype.parse()?))
    }

    fn copy(&mut self, row: &str, source: &View, destination: &View) -> PyResult<()> {
        self.call(|builder| {
            builder.in_row(row, "Copy", |builder| builder.copy(&source.0, &destination.0))
        })
    }

    fn execute(
        &mut self,
        row: &str,
        name: &str,
        issues: Py<PyAny>,
        code: Py<PyAny>,
        vertices: Vec<(usize, Views<'_>, Views<'_>)>,
    ) -> PyResult<()> {
        let mut set = compute_set(name, issues, code);
        for (tile, inputs, outputs) in vertices {
            set.add(TileId::new(tile), &tensors(&inputs), &tensors(&outputs));
        }
        self.call(|builder| builder.in_row(row, "Vertices", |builder| builder.execute(set)))
    }

    fn op(
        &mut self,
        op_type: &str,
        inputs: Vec<Option<Argument<'_>>>,
        attributes: Vec<(String, Attribute<'_>)>,
        choices: Choices,
    ) -> PyResult<Vec<View>> {
        let mut call = OpCall::new(op_type);
        for input in inputs {
            call = match input {
                Some(Argument::View(view)) => call.input(&view.0),
                Some(Argument::Constant(values)) => call.constant(from_numpy(&values)?),
                None => call.no_input(),
            };
        }
        for (name, value) in attributes {
            call = call.attribute(&name, value.read()?);
        }
        if let Some(name) = choices.name {
            call = call.name(&name);
        }
        if let Some(count) = choices.outputs {
            call = call.outputs(count);
        }
        if let Some(algorithm) = choices.algorithm {
            call = call.algorithm(&algorithm);
        }
        if let Some(plan) = choices.plan {
            call = call.plan(&plan);
        }
        Ok(self.call(|builder| builder.op(call))?.into_iter().map(View).collect())
    }

    fn output(&mut self, name: &str, view: &View) -> PyResult<()> {
        self.call(|builder| builder.output(name, &view.0))
    }

    fn begin_repeat(&mut self, trips: u64) -> PyResult<()> {
        self.call(|builder| builder.begin_repeat(trips))
    }

    fn begin_while(&mut self, name: &str, limit: u64, flag: &View) -> PyResult<()> {
        self.call(|builder| {
            builder.in_row(name, "While", |builder| {
                builder.begin_while(name, limit, |_| Ok(flag.0.clone()))
            })
        })
    }

    fn end_loop(&mut self) -> PyResult<()> {
        self.call(ProgramBuilder::end_loop)
    }

    fn abandon_loop(&mut self) -> PyResult<()> {
        self.call(ProgramBuilder::abandon_loop)
    }

    fn workload(&mut self, threads: Option<usize>) -> PyResult<Workload> {
        let workload = ipusim::Workload::from(self.call(|builder| builder.program())?);
        Ok(Workload(match threads {
            Some(threads) => workload.threads(threads),
            None => workload,
        }))
    }
}
