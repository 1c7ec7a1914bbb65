//! When each step runs, and on which IPUs. The engine makes it, and every report only reads it.

use std::ops::Range;

use crate::tiles::IpuSet;

/// The schedule of one replica in one iteration, in cycles on the chips. Steps are numbered as in the profile.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Timeline {
    /// The steps that take any time and are in no pipeline, in the program's order.
    pub(crate) spans: Vec<Span>,
    pub(crate) pipeline: Option<Pipeline>,
    /// When the last IPU finishes.
    pub(crate) end: u64,
    /// How many times all of it happens.
    pub(crate) iterations: u64,
}

/// All the runs of one step. A loop is folded, so that its steps follow each other just once.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Span {
    pub(crate) step: usize,
    pub(crate) ipus: IpuSet,
    pub(crate) start: u64,
    pub(crate) cycles: u64,
}

/// In round `r`, stage `s` has micro-batch `r - s`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pipeline {
    /// In training, the stages of the backward pass follow, and the last forward stage holds both
    /// passes.
    pub(crate) stages: Vec<PipelineStage>,
    pub(crate) rounds: Vec<Rounds>,
}

/// What one micro-batch does in one round. The stages on one IPU run in turn.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct PipelineStage {
    /// It is the first of its `ipus`.
    pub(crate) ipu: usize,
    pub(crate) ipus: IpuSet,
    /// The cycles are those of one micro-batch.
    pub(crate) cycles: u64,
    pub(crate) steps: Range<usize>,
}

/// Rounds that follow each other and are alike.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rounds {
    pub(crate) count: u64,
    /// When the first of them starts.
    pub(crate) start: u64,
    /// The stages that have a micro-batch.
    pub(crate) active: Range<usize>,
    /// For each of those, how long after the round's start it starts.
    pub(crate) offsets: Vec<u64>,
    /// How long the slowest IPU works in each round.
    pub(crate) work_cycles: u64,
    /// The step that then passes the stages' tensors on, if they have any.
    pub(crate) copies: Option<usize>,
    pub(crate) copy_cycles: u64,
}

impl Span {
    pub(crate) fn end(&self) -> u64 {
        self.start.saturating_add(self.cycles)
    }
}

/// The cycles for which any of some spans is under way.
pub(crate) fn covered(mut spans: Vec<&Span>) -> u64 {
    spans.sort_by_key(|span| span.start);
    let mut covered = 0;
    let mut end = 0;
    for span in spans {
        covered += span.end().saturating_sub(span.start.max(end));
        end = end.max(span.end());
    }
    covered
}

impl Pipeline {
    pub(crate) fn ipus(&self) -> IpuSet {
        self.stages.iter().fold(IpuSet::default(), |all, stage| all | stage.ipus)
    }
}

impl Rounds {
    /// Gives the length of each round.
    pub(crate) fn cycles(&self) -> u64 {
        self.work_cycles.saturating_add(self.copy_cycles)
    }

    /// When the `nth` of them starts, counting from 0.
    pub(crate) fn start_of(&self, nth: u64) -> u64 {
        self.start.saturating_add(self.cycles().saturating_mul(nth))
    }
}
