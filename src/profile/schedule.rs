//! How a run spreads over IPUs and over time.

use serde::Serialize;

use super::timeline::Timeline;
use crate::tiles::Samples;

/// How a run spreads over IPUs and over time.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Schedule {
    /// How many each replica takes.
    pub micro_batches: u64,
    /// Copies of the model.
    pub replicas: usize,
    /// The estimated time on the chips. IPUs that nothing joins work at the same time.
    pub elapsed_cycles: u64,
    /// That time, with the host's transfers that other work does not hide.
    pub wall_cycles: u64,
    /// Those of all micro-batches and replicas.
    pub samples: u64,
    /// The estimated rate, by `wall_cycles`. It is 0 for a run that takes no time.
    pub samples_per_second: f64,
    /// One for each IPU that ops are placed on.
    pub stages: Vec<Stage>,
    #[serde(skip)]
    pub(crate) samples_in_a_batch: Samples,
    #[serde(skip)]
    pub(crate) timeline: Timeline,
}

/// The ops on one IPU. Those that span several count for the first, and sums over replicas for none.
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
