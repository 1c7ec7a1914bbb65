//! How many times a program takes its inputs from the host, and gives its outputs.

use crate::error::Result;
use crate::tensor::Tensor;
pub(crate) use crate::tiles::Samples;
use crate::tiles::Target;

/// With no pipeline and no replicas, a program's inputs have no axis of micro-batches.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub(crate) struct Batches {
    /// How many micro-batches each replica takes.
    pub(crate) pipeline: Option<usize>,
    pub(crate) replicas: Option<usize>,
}

impl Batches {
    pub(crate) fn micro_batches(self) -> usize {
        self.pipeline.unwrap_or(1)
    }

    pub(crate) fn replicas(self) -> usize {
        self.replicas.unwrap_or(1)
    }

    pub(crate) fn count(self) -> usize {
        self.replicas() * self.micro_batches()
    }

    /// The length of the axis that inputs and outputs gain, if they do.
    pub(crate) fn axis(self) -> Option<usize> {
        self.pipeline.or(self.replicas).map(|_| self.count())
    }

    /// Whether the stages of a pipeline give such outputs to the host, so that they need not last.
    pub(crate) fn stages_send(self, sent: Sent) -> bool {
        self.pipeline.is_some() && sent == Sent::ForEachBatch
    }

    /// All replicas' IPUs, given those of one.
    pub(crate) fn machine(self, replica: &Target) -> Result<Target> {
        replica.clone().with_ipus(replica.ipus * self.replicas())
    }
}

/// Which values are asked for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Batch {
    pub(crate) replica: usize,
    /// Counted over all replicas.
    pub(crate) number: usize,
}

#[derive(Clone)]
pub(crate) struct Output {
    pub(crate) name: String,
    pub(crate) view: Tensor,
    pub(crate) sent: Sent,
}

/// When an output goes to the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sent {
    ForEachBatch,
    /// At the end, from the first replica.
    Once,
    /// It stays on the tiles, and a run shows it all the same.
    Never,
}
