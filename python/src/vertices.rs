//! Vertices that are Python functions.

use ipusim::{ComputeSet, Element, TensorType, TileMemory, bf16};
use numpy::{PyArray1, PyArrayDyn, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::arrays::for_each_type;
use crate::calls::{from_python, raised};

/// An element type and a shape, as Python is told them.
pub(crate) type Described<'py> = (String, Bound<'py, PyTuple>);

pub(crate) fn described<'a, 'py>(
    py: Python<'py>,
    kinds: impl IntoIterator<Item = &'a TensorType>,
) -> PyResult<Bound<'py, PyTuple>> {
    let describe =
        |kind: &TensorType| Ok((kind.dtype().to_string(), PyTuple::new(py, kind.shape())?));
    PyTuple::new(py, kinds.into_iter().map(describe).collect::<PyResult<Vec<Described<'py>>>>()?)
}

/// `issues` is told the types of a vertex's operands, and `code` is given the operands.
pub(crate) fn compute_set(name: &str, issues: Py<PyAny>, code: Py<PyAny>) -> ComputeSet {
    let issues = move |inputs: &[TensorType], outputs: &[TensorType]| {
        from_python(|py| {
            issues.call1(py, described(py, inputs.iter().chain(outputs))?)?.extract(py)
        })
    };
    let run = move |memory: &mut TileMemory<'_>| from_python(|py| run(code.bind(py), memory));
    ComputeSet::from_fn(name, issues, run).serial()
}

/// The vertex gets copies, so nothing that it keeps can reach the tile later.
fn run(code: &Bound<'_, PyAny>, memory: &mut TileMemory<'_>) -> PyResult<()> {
    let py = code.py();
    let mut operands = Vec::new();
    for index in 0..memory.input_types().len() {
        operands.push(input(py, memory, index)?);
    }
    let first_output = operands.len();
    operands.extend(memory.output_types().iter().map(|kind| zeros(py, kind)));
    code.call1(PyTuple::new(py, &operands)?)?;
    for (index, array) in operands[first_output..].iter().enumerate() {
        store(array, memory, index)?;
    }
    Ok(())
}

fn input<'py>(
    py: Python<'py>,
    memory: &TileMemory<'_>,
    index: usize,
) -> PyResult<Bound<'py, PyAny>> {
    fn read_only<'py, T: numpy::Element>(
        py: Python<'py>,
        values: &[T],
        shape: &[usize],
    ) -> PyResult<Bound<'py, PyAny>> {
        let array = PyArray1::from_slice(py, values).reshape(shape)?;
        array.try_readwrite()?.make_nonwriteable();
        Ok(array.into_any())
    }
    let kind = &memory.input_types()[index];
    for_each_type!(T => if kind.dtype() == T::DTYPE {
        return read_only(py, memory.input::<T>(index).map_err(raised)?, kind.shape());
    });
    // NumPy has no bf16, and f32 holds each one exactly.
    let values = memory.input::<bf16>(index).map_err(raised)?;
    read_only(py, &values.iter().map(|value| value.to_f32()).collect::<Vec<_>>(), kind.shape())
}

fn zeros<'py>(py: Python<'py>, kind: &TensorType) -> Bound<'py, PyAny> {
    for_each_type!(T => if kind.dtype() == T::DTYPE {
        return PyArrayDyn::<T>::zeros(py, kind.shape(), false).into_any();
    });
    PyArrayDyn::<f32>::zeros(py, kind.shape(), false).into_any()
}

fn store(array: &Bound<'_, PyAny>, memory: &mut TileMemory<'_>, index: usize) -> PyResult<()> {
    fn each<T: numpy::Element + Copy, U>(
        array: &Bound<'_, PyAny>,
        output: &mut [U],
        convert: impl Fn(T) -> U,
    ) -> PyResult<()> {
        let values = array.cast::<PyArrayDyn<T>>()?.try_readonly()?;
        for (to, &from) in output.iter_mut().zip(values.as_slice()?) {
            *to = convert(from);
        }
        Ok(())
    }
    let dtype = memory.output_types()[index].dtype();
    for_each_type!(T => if dtype == T::DTYPE {
        return each(array, memory.output::<T>(index).map_err(raised)?, |value: T| value);
    });
    each(array, memory.output(index).map_err(raised)?, bf16::from_f32)
}
