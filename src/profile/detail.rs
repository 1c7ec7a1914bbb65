//! What each tile did in each step. It is collected only for a report or a trace.

use std::sync::Arc;

use crate::tensor::{Tensor, TileId};

/// Tiles are grouped into at most this many bands of neighbours.
pub(crate) const MAX_BANDS: usize = 64;

pub(crate) struct Detail {
    /// Tile `t` of `n` is in band `t·bands/n`.
    pub(crate) bands: usize,
    /// The tiles that are followed message by message, ascending, each with the reason.
    pub(crate) watched: Vec<(TileId, &'static str)>,
    /// One for each of the profile's steps, for one run of it.
    pub(crate) steps: Vec<StepDetail>,
    /// The view of each of the profile's inputs.
    pub(crate) inputs: Vec<Tensor>,
}

pub(crate) struct StepDetail {
    /// Shared by steps of the same structure.
    pub(crate) exchange: Arc<ExchangeDetail>,
    /// For each band, its tiles' mean cycles in the kernel.
    pub(crate) kernel: Vec<u64>,
    /// For each band, the most cycles that any of its tiles spends in the kernel.
    pub(crate) slowest_kernel: Vec<u64>,
    /// For each watched tile, its kernel's cycles and how many workers had anything to do.
    pub(crate) watched_kernel: Vec<(u64, usize)>,
    /// Bytes in use during the step: on its fullest tile, and over all tiles.
    pub(crate) fullest_bytes: u64,
    pub(crate) total_bytes: u64,
}

#[derive(Default)]
pub(crate) struct ExchangeDetail {
    /// Bytes received, as the sending band, the receiving band and the count; only where not 0.
    pub(crate) matrix: Vec<(usize, usize, u64)>,
    /// For each band, its tiles' mean cycles.
    pub(crate) bands: Vec<Activity>,
    /// For each band, the most cycles that any of its tiles spends in each phase.
    pub(crate) slowest: Vec<Activity>,
    /// For each watched tile.
    pub(crate) watched: Vec<Ports>,
}

/// Cycles spent in the phases of an exchange. For the rest of each phase a tile is idle.
#[derive(Clone, Copy, Default)]
pub(crate) struct Activity {
    pub(crate) pack: u64,
    /// Of the busier of its two ports.
    pub(crate) port: u64,
    pub(crate) place: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Ports {
    pub(crate) activity: Activity,
    pub(crate) sends: Vec<Burst>,
    pub(crate) receives: Vec<Burst>,
}

/// One message on a port or, where there are very many, several that follow each other.
#[derive(Clone, Copy)]
pub(crate) struct Burst {
    /// Cycles from the start of the schedule.
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) bytes: u64,
    pub(crate) messages: u64,
    /// The sender, or the first receiver, of its first message.
    pub(crate) peer: TileId,
}
