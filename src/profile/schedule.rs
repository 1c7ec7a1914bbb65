//! How a run spreads over IPUs and over time.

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
