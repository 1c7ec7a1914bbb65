//! Whose each algorithm is, and how it works.

use crate::ops::Algorithm;

pub(crate) fn about(algorithm: Algorithm) -> &'static str {
    match algorithm {
        Algorithm::Merge => "ours, which sorts each row on the tile that holds most of it",
        Algorithm::Bitonic => "today's PopLibs, which re-maps the data at every step",
        Algorithm::EdgeSwap => "the older PopLibs, which sorts in place",
        Algorithm::ParallelScatter => "ours, one scatter of all the outputs",
        Algorithm::LoopingScatter => "PopART's loop, with one trip for each output",
        Algorithm::BoundaryLoop => "PopART's loop, with one trip for each boundary",
        Algorithm::BinarySearch => "ours, a binary search on each tile",
        Algorithm::View => "a broadcast view of the input, which costs nothing",
        Algorithm::Copy => "a broadcast view of a copy of the input",
        Algorithm::PlannedScatter => "PopLibs' plan, which may share out a sum's indices",
        Algorithm::ScanIndices => "that plan, but a tile reads every index for its data",
        Algorithm::SplitIndices => "ours, which shares out an overwrite's indices too",
    }
}
