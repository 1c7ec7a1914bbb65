//! How a model is to be spread over IPUs and trained.

use serde::Serialize;

/// It serialises to a scenario's keys.
#[derive(Clone, Debug, Default, Serialize)]
pub(crate) struct Deployment {
    pub(crate) shard: bool,
    /// The number of micro-batches.
    pub(crate) pipeline: Option<usize>,
    pub(crate) replicas: Option<usize>,
    /// The optimiser, as it was written.
    pub(crate) train: Option<String>,
    pub(crate) learning_rate: Option<f64>,
    /// Patterns over the names of weights.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) freeze: Vec<String>,
    pub(crate) recompute: bool,
}
