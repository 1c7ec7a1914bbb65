//! Views of a program's variables, and their layouts.

use ipusim::{Layout, Tensor, TileMap};
use numpy::{PyReadonlyArray1, PyUntypedArray};
use pyo3::prelude::*;

use crate::arrays::from_numpy;
use crate::calls::raised;

#[pyclass(frozen, module = "ipusim._native")]
pub(crate) struct View(pub(crate) Tensor);

#[pymethods]
impl View {
    fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    fn dtype(&self) -> String {
        self.0.dtype().to_string()
    }

    /// Each axis has its lowest position, the one past its highest, and its step.
    fn window(&self, axes: Vec<(usize, usize, isize)>) -> PyResult<Self> {
        let mut view = self.0.clone();
        for (axis, (start, end, step)) in axes.into_iter().enumerate() {
            view = view.slice(axis, start..end).map_err(raised)?;
            if step < 0 {
                view = view.reverse(axis).map_err(raised)?;
            }
            if step.unsigned_abs() > 1 {
                view = view.step_by(axis, step.unsigned_abs()).map_err(raised)?;
            }
        }
        Ok(Self(view))
    }

    fn take(&self, axis: usize, positions: PyReadonlyArray1<'_, usize>) -> PyResult<Self> {
        self.0.take(axis, positions.as_slice()?).map(Self).map_err(raised)
    }

    fn permute(&self, order: Vec<usize>) -> PyResult<Self> {
        self.0.permute(&order).map(Self).map_err(raised)
    }

    fn reshape(&self, shape: Vec<usize>) -> PyResult<Self> {
        self.0.reshape(&shape).map(Self).map_err(raised)
    }

    fn broadcast(&self, shape: Vec<usize>) -> PyResult<Self> {
        self.0.broadcast(&shape).map(Self).map_err(raised)
    }

    #[staticmethod]
    fn concatenate(parts: Vec<PyRef<'_, Self>>, axis: usize) -> PyResult<Self> {
        Tensor::concat(&tensors(&parts), axis).map(Self).map_err(raised)
    }
}

pub(crate) fn tensors(views: &[PyRef<'_, View>]) -> Vec<Tensor> {
    views.iter().map(|view| view.0.clone()).collect()
}

/// A layout's name, or an array of tiles.
#[derive(FromPyObject)]
pub(crate) enum LayoutChoice<'py> {
    Named(String),
    Tiles(Bound<'py, PyUntypedArray>),
}

impl LayoutChoice<'_> {
    pub(crate) fn read(&self) -> PyResult<Layout> {
        match self {
            Self::Named(name) => name.parse().and_then(|layout: Layout| layout.read()),
            Self::Tiles(tiles) => Layout::from_tiles(&from_numpy(tiles)?),
        }
        .map_err(raised)
    }
}

#[pyfunction]
pub(crate) fn draw_tiles(tiles: &Bound<'_, PyUntypedArray>) -> PyResult<String> {
    Ok(TileMap::new(&from_numpy(tiles)?).map_err(raised)?.html())
}
