//! The algorithms that some ops have a choice of.

/// One of an op's ways of running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Algorithm {
    Merge,
    Bitonic,
    EdgeSwap,
    ParallelScatter,
    LoopingScatter,
    BoundaryLoop,
    BinarySearch,
    View,
    Copy,
    PlannedScatter,
    ScanIndices,
    SplitIndices,
}

impl Algorithm {
    /// Its name as users type it, which is unique among one op's algorithms.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Merge => "merge",
            Self::Bitonic => "bitonic",
            Self::EdgeSwap => "edge-swap",
            Self::ParallelScatter => "parallel",
            Self::LoopingScatter | Self::BoundaryLoop => "loop",
            Self::BinarySearch => "search",
            Self::View => "view",
            Self::Copy => "copy",
            Self::PlannedScatter => "planned",
            Self::ScanIndices => "scan",
            Self::SplitIndices => "split",
        }
    }

    /// Whether Graphcore's current release does it this way.
    pub(crate) fn is_vendors(self) -> bool {
        use Algorithm::*;
        matches!(
            self,
            Bitonic | LoopingScatter | BoundaryLoop | View | PlannedScatter | ScanIndices
        )
    }

    /// Whether the algorithm of this name is one that no release of Graphcore's has.
    pub(crate) fn is_ours(name: &str) -> bool {
        use Algorithm::*;
        [Merge, ParallelScatter, BinarySearch, SplitIndices].iter().any(|ours| ours.name() == name)
    }

    /// Whether its steps depend on values.
    pub(crate) fn needs_values(self) -> bool {
        self == Self::EdgeSwap
    }
}
