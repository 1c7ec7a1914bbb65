//! What each tile did in each step. It is collected only for a report or a trace.

use std::sync::Arc;

use crate::tensor::{Tensor, TileId};

/// Tiles are grouped into at most this many bands of neighbours.
pub(crate) const MAX_BANDS: usize = 64;

pub(crate) struct Detail {
    /// Tile `t` of `n` is in band `t·bands/n`.
    pub(crate) bands: usize,
    /// These tiles are followed message by message. They are in ascending order.
    pub(crate) watched: Vec<WatchedTile>,
    /// Each of the profile's steps has an entry, which describes one run of it.
    pub(crate) steps: Vec<StepDetail>,
    /// Each of the profile's inputs has an entry.
    pub(crate) inputs: Vec<InputPlace>,
}

/// Where an input's elements lie.
pub(crate) enum InputPlace {
    /// Each element is on the one tile that this view gives it.
    Mapped(Tensor),
    /// It is never loaded in its own layout. So many tiles hold resident copies of parts of it.
    Resident { tiles: usize },
}

pub(crate) struct WatchedTile {
    pub(crate) tile: TileId,
    /// A tile that stands out has words that say how, such as "sends most".
    pub(crate) reason: Option<&'static str>,
}

/// What one tile does in a step's kernel.
#[derive(Clone, Copy, Default)]
pub(crate) struct KernelActivity {
    pub(crate) cycles: u64,
    pub(crate) busy_workers: usize,
}

/// The bytes that the tiles of one band receive from those of another.
pub(crate) struct BandTraffic {
    pub(crate) from: usize,
    pub(crate) to: usize,
    pub(crate) bytes: u64,
}

pub(crate) struct StepDetail {
    /// Steps of the same structure share this.
    pub(crate) exchange: Arc<ExchangeDetail>,
    /// For each band, its tiles' mean cycles in the kernel.
    pub(crate) kernel: Vec<u64>,
    /// For each band, the most cycles that any of its tiles spends in the kernel.
    pub(crate) slowest_kernel: Vec<u64>,
    /// Each watched tile has an entry.
    pub(crate) watched_kernel: Vec<KernelActivity>,
    /// Bytes in use during the step: on its fullest tile, and over all tiles.
    pub(crate) fullest_bytes: u64,
    pub(crate) total_bytes: u64,
}

#[derive(Default)]
pub(crate) struct ExchangeDetail {
    /// Pairs of bands that exchange nothing are left out.
    pub(crate) matrix: Vec<BandTraffic>,
    /// For each band, its tiles' mean cycles.
    pub(crate) bands: Vec<Activity>,
    /// For each band, the most cycles that any of its tiles spends in each phase.
    pub(crate) slowest: Vec<Activity>,
    /// Each watched tile has an entry.
    pub(crate) watched: Vec<Ports>,
}

/// Cycles spent in the phases of an exchange. For the rest of each phase a tile is idle.
#[derive(Clone, Copy, Default)]
pub(crate) struct Activity {
    pub(crate) pack: u64,
    /// The busier of the tile's two ports counts.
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
    /// Times are in cycles from the start of the schedule.
    pub(crate) start: u64,
    pub(crate) end: u64,
    pub(crate) bytes: u64,
    pub(crate) messages: u64,
    /// The sender, or the first receiver, of its first message.
    pub(crate) peer: TileId,
}
