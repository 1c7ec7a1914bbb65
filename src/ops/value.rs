//! The tensors of a graph, as ops see them.

use crate::tensor::{DType, TensorType};

/// A tensor of the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ValueId(pub(crate) usize);

#[derive(Clone, Debug)]
pub(crate) struct Value {
    pub(crate) id: ValueId,
    pub(crate) kind: TensorType,
}

impl Value {
    pub(crate) fn dtype(&self) -> DType {
        self.kind.dtype
    }

    pub(crate) fn shape(&self) -> &[usize] {
        &self.kind.shape
    }

    pub(crate) fn rank(&self) -> usize {
        self.kind.rank()
    }

    /// The same tensor under another shape of the same size. An op that lists this among its inputs
    /// gets the tensor so reshaped.
    pub(crate) fn seen_as(&self, shape: impl Into<Vec<usize>>) -> Self {
        Self { id: self.id, kind: TensorType::new(self.dtype(), shape) }
    }
}

impl From<Value> for Vec<Value> {
    fn from(only: Value) -> Self {
        vec![only]
    }
}
