//! Rows of the profile: what a step is charged to, from the reader of a model to the report.

use serde::Serialize;

use crate::error::Error;

/// Tells a row from the others of its network or program. Code compares these, and never names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct RowId(pub(crate) usize);

/// One of the file's nodes with all that it expands into, or some work that a pass adds.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Row {
    pub(crate) id: RowId,
    /// It is unique, and is only for people.
    pub(crate) name: String,
    pub(crate) op_type: String,
    pub(crate) phase: Phase,
    pub(crate) purpose: Purpose,
    /// Its scope in the model, such as `/encoder/layer.0/attention`.
    pub(crate) module: String,
    /// The names of the file's nodes that it stands for, if `--fuse` made it.
    pub(crate) fused: Vec<String>,
}

impl Row {
    pub(crate) fn blame(&self, error: Error) -> Error {
        error.in_op(&self.name, &self.op_type)
    }
}

/// The part of a run that an op belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Phase {
    /// It prepares for a pipeline, before the first micro-batch.
    Setup,
    /// It computes the model's outputs.
    #[default]
    Forward,
    /// It computes gradients, or computes again what they need.
    Backward,
    /// It sums gradients over stages or replicas.
    Reduce,
    /// It changes the weights.
    Update,
}

/// Why a row is in the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Purpose {
    /// The user wrote it.
    #[default]
    Written,
    /// It computes the loss that `--loss` asks for.
    Loss,
    Gradient,
    /// It works out, from a token's position, what a language model needs to use a cache of a fixed size.
    Context,

    /// It computes this row's results again, for the backward pass.
    Recompute(RowId),
    /// It computes this row's results again, for another stage of a pipeline.
    Repeat(RowId),
    /// It copies tensors from one stage to another, or to and from I/O tiles.
    Copy,
    /// It keeps a micro-batch's tensor for a later stage, fetches it again, or counts micro-batches.
    Stash,
    /// It sums a weight's gradients over micro-batches or stages.
    Accumulate,
    /// It sums over replicas, or hands each replica's part to the others.
    AllReduce,
    Update,
    /// It moves a tensor to or from streaming memory, or copies a micro-batch's state.
    Offload,
}

impl Purpose {
    /// Whether it only keeps or carries tensors between micro-batches, stages, replicas or memories.
    pub(crate) fn is_of_the_schedule(self) -> bool {
        matches!(
            self,
            Self::Copy | Self::Stash | Self::Accumulate | Self::AllReduce | Self::Offload
        )
    }
}
