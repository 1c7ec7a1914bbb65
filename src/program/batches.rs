//! How many times a program takes its inputs from the host, and gives its outputs.

use crate::error::Result;
use crate::tensor::Tensor;
pub(crate) use crate::tiles::Samples;
use crate::tiles::Target;

/// With none of these, a program's inputs have no axis of micro-batches.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub(crate) struct Batches {
    /// How many micro-batches each replica takes.
    pub(crate) pipeline: Option<usize>,
    pub(crate) replicas: Option<usize>,
    /// How many times the whole program runs.
    pub(crate) iterations: Option<usize>,
}

impl Batches {
    pub(crate) fn micro_batches(self) -> usize {
        self.pipeline.unwrap_or(1)
    }

    pub(crate) fn replicas(self) -> usize {
        self.replicas.unwrap_or(1)
    }

    pub(crate) fn iterations(self) -> usize {
        self.iterations.unwrap_or(1)
    }

    /// The micro-batches of all replicas, over which one step's gradients are averaged.
    pub(crate) fn in_an_iteration(self) -> usize {
        self.replicas() * self.micro_batches()
    }

    pub(crate) fn count(self) -> usize {
        self.iterations() * self.in_an_iteration()
    }

    /// The length of the axis that inputs and outputs gain, if they do.
    pub(crate) fn axis(self) -> Option<usize> {
        self.pipeline.or(self.replicas).or(self.iterations).map(|_| self.count())
    }

    /// The `nth` micro-batch that a replica takes in the whole run.
    pub(crate) fn batch(self, replica: usize, nth: usize) -> Batch {
        let each = self.micro_batches();
        let number = nth / each * self.in_an_iteration() + replica * each + nth % each;
        Batch { replica, number, iteration: nth / each }
    }

    /// How often the host takes such an output, from all replicas together.
    pub(crate) fn times(self, sent: Sent) -> usize {
        match sent {
            Sent::ForEachBatch => self.count(),
            Sent::Once => self.iterations(),
            Sent::Never => 0,
        }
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
    /// It is counted over all iterations and replicas.
    pub(crate) number: usize,
    pub(crate) iteration: usize,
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
    /// At the end of each iteration, from the first replica.
    Once,
    /// It stays on the tiles, and a run shows it all the same.
    Never,
}
