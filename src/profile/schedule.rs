//! How a run spreads over IPUs and over time.

use std::ops::Range;

use serde::Serialize;

/// How a run spreads over IPUs and over time.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Schedule {
    /// How many each replica takes.
    pub micro_batches: u64,
    /// Copies of the model.
    pub replicas: usize,
    /// The estimated time on the clock, which is the total of cycles unless stages overlap.
    pub elapsed_cycles: u64,
    /// One for each IPU that ops are placed on.
    pub stages: Vec<Stage>,
    #[serde(skip)]
    pub(crate) pipeline: Option<Pipeline>,
}

/// The ops on one IPU. Those that span several count for the first.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stage {
    /// Its number within a replica.
    pub ipu: usize,
    /// Estimated, for one micro-batch.
    pub cycles: u64,
    /// The highest peak of any of its tiles.
    pub max_tile_bytes: u64,
}

/// In round `r`, stage `s` has micro-batch `r - s`. The steps before the first stage's prepare for it,
/// and those after the last copies reduce the gradients and update the weights.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pipeline {
    /// In training, those of the backward pass follow, and the last forward one holds both.
    pub(crate) stages: Vec<PipelineStage>,
    pub(crate) rounds: Vec<Rounds>,
}

/// What one micro-batch does in one round. Those on one IPU run in turn.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PipelineStage {
    pub(crate) ipu: usize,
    /// For one micro-batch.
    pub(crate) cycles: u64,
    /// Among the profile's.
    pub(crate) steps: Range<usize>,
}

/// Rounds that follow each other and are alike. Each lasts as long as its slowest IPU, and then its copies.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rounds {
    pub(crate) count: u64,
    /// The stages that have a micro-batch.
    pub(crate) active: Range<usize>,
    /// The step that passes their tensors on, if they have any.
    pub(crate) copies: Option<usize>,
    pub(crate) copy_cycles: u64,
}
