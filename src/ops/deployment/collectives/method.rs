//! The ways to go round a ring, and the choice among them that Graphcore's library makes.

use crate::program::{Ring, Way};

/// A reduce-scatter on a ring of at most so many replicas meets in the middle below so many bytes an IPU,
/// and on a longer ring it always does (PopLibs' `ReplicatedCollectives.cpp`).
const RING_PAIR_BYTES: [(usize, u64); 3] = [(4, 1_245_184), (8, 4_980_736), (16, 39_845_888)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    OneWay,
    /// Whole pieces go both ways, half way round, which takes half the steps.
    MeetInTheMiddle,
    /// Half of each piece goes each way, all the way round.
    RingPair,
}

/// What travels one way.
#[derive(Clone, Copy)]
pub(super) struct Lane {
    pub(super) way: Way,
    pub(super) hops: usize,
    /// Which part of each piece it carries.
    pub(super) fragment: usize,
}

impl Method {
    /// `bytes` are those on one IPU, of which a replica has `ipus`.
    pub(super) fn choose(ring: Ring, ipus: usize, bytes: u64) -> Self {
        let limit = RING_PAIR_BYTES.into_iter().find(|&(replicas, _)| ring.size <= replicas);
        match limit {
            _ if ring.size == 2 => Self::OneWay,
            Some((_, least)) if ipus == 1 && bytes >= least => Self::RingPair,
            _ => Self::MeetInTheMiddle,
        }
    }

    /// Into how many parts it cuts each piece.
    pub(super) fn fragments(self) -> usize {
        if self == Self::RingPair { 2 } else { 1 }
    }

    /// The first takes the most hops.
    pub(super) fn lanes(self, ring: Ring) -> Vec<Lane> {
        let others = ring.size - 1;
        let clockwise = |hops| Lane { way: Way::Clockwise, hops, fragment: 0 };
        let back = |hops, fragment| Lane { way: Way::Anticlockwise, hops, fragment };
        match self {
            Self::OneWay => vec![clockwise(others)],
            Self::MeetInTheMiddle => vec![clockwise(others.div_ceil(2)), back(others / 2, 0)],
            Self::RingPair => vec![clockwise(others), back(others, 1)],
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::OneWay => "one way",
            Self::MeetInTheMiddle => "both ways, meeting in the middle",
            Self::RingPair => "half of each piece each way",
        }
    }
}
