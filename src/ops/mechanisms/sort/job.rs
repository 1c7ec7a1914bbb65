//! What every sort takes and gives.

use super::order::Direction;
use crate::error::Result;
use crate::program::ProgramBuilder;
use crate::tensor::{Array, DType, Mapping, Tensor, TensorType};

/// What is asked of a sort of rows.
#[derive(Clone, Copy, Debug, Hash)]
pub(crate) struct Job {
    /// How many of each row's first keys are wanted.
    pub(crate) k: usize,
    pub(crate) direction: Direction,
    pub(crate) index_type: DType,
    pub(crate) wants_keys: bool,
    /// Results are always stable. Only PopLibs' bitonic sort pays more for it.
    pub(crate) is_charged_as_stable: bool,
}

/// The results of a sort, each of shape `[rows, k]`.
pub(crate) struct Sorted {
    pub(crate) indices: Tensor,
    /// The keys are absent only if they were not wanted.
    pub(crate) keys: Option<Tensor>,
}

impl Sorted {
    pub(crate) fn allocate(
        builder: &mut ProgramBuilder,
        key_type: Option<DType>,
        job: &Job,
        mapping: &Mapping,
    ) -> Self {
        let indices = builder.allocate("indices", job.index_type, mapping);
        Self { indices, keys: key_type.map(|dtype| builder.allocate("keys", dtype, mapping)) }
    }

    /// The indices and any keys, in the order of a kernel's inputs and outputs.
    pub(crate) fn tensors(&self) -> Vec<&Tensor> {
        std::iter::once(&self.indices).chain(&self.keys).collect()
    }

    pub(crate) fn view(&self, view: impl Fn(&Tensor) -> Result<Tensor>) -> Result<Self> {
        Ok(Self { indices: view(&self.indices)?, keys: self.keys.as_ref().map(view).transpose()? })
    }

    /// An op's outputs, which are the values and then the indices.
    pub(crate) fn into_outputs(self) -> Vec<Tensor> {
        vec![self.keys.unwrap_or_else(|| self.indices.clone()), self.indices]
    }
}

/// The positions `0..len` in a linearly mapped constant, from which PopART copies every row's indices.
pub(super) fn positions(builder: &mut ProgramBuilder, len: usize, dtype: DType) -> Tensor {
    let mapping = Mapping::linear(&TensorType::new(dtype, [len]), builder.tiles());
    builder.op_constant("the positions in a row", dtype, &mapping, move || {
        let positions: Vec<i64> = (0..len as i64).collect();
        Array::from_numbers(dtype, &[len], &positions).expect("a row is within the limits")
    })
}
