//! Seeing an op's tensor in the shape that a mechanism works on, and back.

use crate::error::Result;
use crate::tensor::Tensor;
use crate::tensor::shape::{inverse, pick};

/// A view of a tensor in which its axes are put in order, and then merged.
#[derive(Clone, Debug, Hash)]
pub(crate) struct Arrangement {
    shape: Vec<usize>,
    order: Vec<usize>,
    pub(crate) merged: Vec<usize>,
}

impl Arrangement {
    /// Each of `groups` of the axes of `shape` becomes one axis.
    pub(crate) fn new(shape: &[usize], groups: &[Vec<usize>]) -> Self {
        let merged = groups.iter().map(|axes| pick(shape, axes).iter().product()).collect();
        Self { shape: shape.to_vec(), order: groups.concat(), merged }
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Whether it only merges axes.
    pub(crate) fn is_in_order(&self) -> bool {
        self.order.is_sorted()
    }

    pub(crate) fn apply(&self, x: &Tensor) -> Result<Tensor> {
        x.reshape(&self.shape)?.permute(&self.order)?.reshape(&self.merged)
    }

    pub(crate) fn undo(&self, x: &Tensor) -> Result<Tensor> {
        x.reshape(&pick(&self.shape, &self.order))?.permute(&inverse(&self.order))
    }
}
