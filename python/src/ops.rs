//! Ops whose lowerings are Python functions, and the attributes of any op.

use ipusim::{AttributeValue, Attributes, CustomOp, Layout, ProgramBuilder, Tensor, TensorType};
use numpy::PyUntypedArray;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::arrays::{from_numpy, to_numpy};
use crate::builder::Builder;
use crate::calls::{from_python, raised};
use crate::vertices::described;
use crate::views::{LayoutChoice, View, tensors};

#[derive(FromPyObject)]
pub(crate) enum Attribute<'py> {
    Tensor(Bound<'py, PyUntypedArray>),
    Int(i64),
    Float(f64),
    Text(String),
    Ints(Vec<i64>),
    Floats(Vec<f64>),
    Texts(Vec<String>),
}

impl Attribute<'_> {
    pub(crate) fn read(self) -> PyResult<AttributeValue> {
        Ok(match self {
            Self::Tensor(values) => AttributeValue::Tensor(from_numpy(&values)?),
            Self::Int(value) => AttributeValue::Int(value),
            Self::Float(value) => AttributeValue::Float(value),
            Self::Text(text) => AttributeValue::Text(text),
            Self::Ints(values) => AttributeValue::Ints(values),
            Self::Floats(values) => AttributeValue::Floats(values),
            Self::Texts(texts) => AttributeValue::Texts(texts),
        })
    }
}

fn keywords<'py>(py: Python<'py>, attributes: &Attributes) -> PyResult<Bound<'py, PyDict>> {
    let keywords = PyDict::new(py);
    for (name, value) in attributes {
        let value = match value {
            AttributeValue::Tensor(values) => to_numpy(py, values),
            AttributeValue::Int(value) => value.into_bound_py_any(py),
            AttributeValue::Float(value) => value.into_bound_py_any(py),
            AttributeValue::Text(text) => text.into_bound_py_any(py),
            AttributeValue::Ints(values) => values.into_bound_py_any(py),
            AttributeValue::Floats(values) => values.into_bound_py_any(py),
            AttributeValue::Texts(texts) => texts.into_bound_py_any(py),
            _ => Ok(py.None().into_bound(py)),
        };
        keywords.set_item(name, value?)?;
    }
    Ok(keywords)
}

/// An `ipusim.Op`.
pub(crate) struct PythonOp(pub(crate) Py<PyAny>);

impl CustomOp for PythonOp {
    fn lower(
        &self,
        builder: &mut ProgramBuilder,
        inputs: &[Tensor],
        attributes: &Attributes,
    ) -> ipusim::Result<Vec<Tensor>> {
        from_python(|py| {
            let inputs: Vec<_> = inputs.iter().cloned().map(View).collect();
            let attributes = keywords(py, attributes)?;
            // Python cannot borrow, so it owns the builder until the call returns.
            let lent = Bound::new(py, Builder(Some(std::mem::take(builder))))?;
            let outputs = self.0.bind(py).call_method1("_lower", (&lent, inputs, attributes));
            *builder = lent.try_borrow_mut()?.0.take().unwrap_or_default();
            Ok(tensors(&outputs?.extract::<Vec<PyRef<'_, View>>>()?))
        })
    }

    fn layouts(
        &self,
        inputs: &[TensorType],
        attributes: &Attributes,
    ) -> ipusim::Result<Vec<Option<Layout>>> {
        from_python(|py| {
            let arguments = (described(py, inputs)?, keywords(py, attributes)?);
            let layouts: Vec<Option<LayoutChoice<'_>>> =
                self.0.bind(py).call_method1("_layouts", arguments)?.extract()?;
            layouts
                .iter()
                .map(|layout| layout.as_ref().map(LayoutChoice::read).transpose())
                .collect()
        })
    }

    fn outputs(
        &self,
        inputs: &[TensorType],
        attributes: &Attributes,
    ) -> ipusim::Result<Option<Vec<TensorType>>> {
        from_python(|py| {
            let arguments = (described(py, inputs)?, keywords(py, attributes)?);
            let outputs: Option<Vec<(String, Vec<usize>)>> =
                self.0.bind(py).call_method1("_outputs", arguments)?.extract()?;
            let kind = |(dtype, shape): (String, Vec<usize>)| {
                Ok(TensorType::new(dtype.parse().map_err(raised)?, shape))
            };
            outputs.map(|outputs| outputs.into_iter().map(kind).collect()).transpose()
        })
    }
}
