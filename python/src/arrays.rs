//! NumPy's arrays, to the library's and back.

use ipusim::Array;
use numpy::{PyArray1, PyArrayDyn, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::calls::{Error, raised};

/// Evaluates `$each` for each type that both have, with `$T` as that type.
macro_rules! for_each_type {
    ($T:ident => $each:expr) => {
        for_each_type!($T => $each; ipusim::f16, f32, f64, i8, i16, i32, i64, u8, u16, u32, u64, bool)
    };
    ($T:ident => $each:expr; $($type:ty),+) => {
        $({
            type $T = $type;
            $each
        })+
    };
}

pub(crate) use for_each_type;

/// The array must be in row-major order, and in the host's byte order.
pub(crate) fn from_numpy(array: &Bound<'_, PyUntypedArray>) -> PyResult<Array> {
    for_each_type!(T => if let Ok(typed) = array.cast::<PyArrayDyn<T>>() {
        return Array::new(array.shape(), typed.try_readonly()?.as_slice()?).map_err(raised);
    });
    Err(Error::new_err(format!("the element type {} is not supported", array.dtype())))
}

pub(crate) fn to_numpy<'py>(py: Python<'py>, array: &Array) -> PyResult<Bound<'py, PyAny>> {
    fn shaped<'py, T: numpy::Element>(
        py: Python<'py>,
        values: Vec<T>,
        shape: &[usize],
    ) -> PyResult<Bound<'py, PyAny>> {
        Ok(PyArray1::from_vec(py, values).reshape(shape)?.into_any())
    }
    let array = array.widened();
    for_each_type!(T => if array.dtype() == <T as ipusim::Element>::DTYPE {
        return shaped(py, array.to_vec::<T>().map_err(raised)?, array.shape());
    });
    Err(Error::new_err(format!("NumPy has no type for {}", array.dtype())))
}
