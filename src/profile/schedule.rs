//! How a run spreads over IPUs and over time.

use serde::Serialize;

use super::timeline::Timeline;
use crate::tiles::Samples;

/// How a run spreads over IPUs and over time.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Schedule {
    /// The number of micro-batches that each replica takes in one iteration.
    pub micro_batches: u64,
    /// The number of copies of the model.
    pub replicas: usize,
    /// The number of times that the program runs.
    pub iterations: u64,
    /// The estimated time on the chips. IPUs that nothing joins work at the same time.
    pub elapsed_cycles: u64,
    /// That time, with the host's transfers that other work does not hide.
    pub wall_cycles: u64,
    /// The samples of all micro-batches, replicas and iterations.
    pub samples: u64,
    /// The estimated rate, by `wall_cycles`. It is 0 for a run that takes no time.
    pub samples_per_second: f64,
    /// The stages: one for each IPU that ops are placed on.
    pub stages: Vec<Stage>,
    #[serde(skip)]
    pub(crate) samples_in_a_batch: Samples,
    #[serde(skip)]
    pub(crate) timeline: Timeline,
}

impl Schedule {
    /// The micro-batches that each replica takes in all iterations.
    pub(crate) fn runs_of_a_stage(&self) -> u64 {
        self.micro_batches * self.iterations
    }
}

/// The ops on one IPU. Those that span several count for the first, and sums over replicas for none.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Stage {
    /// Its number within a replica.
    pub ipu: usize,
    /// Its estimated cycles for one micro-batch.
    pub cycles: u64,
    /// The highest peak of any of its tiles.
    pub max_tile_bytes: u64,
}
