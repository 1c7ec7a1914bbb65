//! What one step cost, and why.

use std::sync::Arc;

use super::counts::Counts;
use crate::tensor::{Fingerprint, TileId};
use crate::tiles::{Cause, Estimate, IpuSet, StepId};

/// The cycles of one run of a step, in the order in which they pass. Each part lasts as long as its
/// slowest tile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub(crate) struct Phases {
    /// Tiles pack ragged data to send.
    pub(crate) pack: u64,
    pub(crate) sync: u64,
    pub(crate) schedule: u64,
    pub(crate) latency: u64,
    /// A transfer to or from streaming memory.
    pub(crate) stream: u64,
    /// Tiles unpack what arrived, and copy local elements.
    pub(crate) place: u64,
    pub(crate) kernel: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct StepProfile {
    /// Its place in the program, which also has the host's transfers.
    pub(crate) id: StepId,
    /// Its op's place in the profile.
    pub(crate) op: usize,
    pub(crate) cause: Cause,
    /// The IPUs whose tiles take part in it.
    pub(crate) ipus: IpuSet,
    pub(crate) runs: u64,
    /// The counts and the phases are those of one run.
    pub(crate) counts: Counts,
    pub(crate) phases: Phases,
    /// So many of one run's cycles pass on I/O tiles, while earlier steps compute.
    pub(crate) hidden_cycles: u64,
    /// Steps that share an exchange have equal fingerprints.
    pub(crate) exchange: Fingerprint,
    /// What the fullest of its tiles holds during it.
    pub(crate) peak_bytes: u64,
    /// The most that any tile keeps of weights for it.
    pub(crate) resident_bytes: u64,
    /// How many tiles run its kernel.
    pub(crate) kernel_tiles: usize,
    /// The tile whose kernel takes longest, and that kernel's estimate.
    pub(crate) slowest: Option<(TileId, Arc<Estimate>)>,
}

impl StepProfile {
    /// The cycles of all its runs.
    pub(crate) fn total_cycles(&self) -> u64 {
        self.counts.cycles.saturating_mul(self.runs)
    }

    /// The part of those for which its IPUs wait.
    pub(crate) fn unhidden_cycles(&self) -> u64 {
        (self.counts.cycles - self.hidden_cycles).saturating_mul(self.runs)
    }
}
