//! What the tiles hold at their fullest.

use serde::Serialize;

use crate::tensor::TileId;
use crate::tiles::RowId;

/// Tile memory over the run.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Memory {
    /// The highest peak of any tile.
    pub max_tile_bytes: u64,
    /// The sum of the tiles' peaks.
    pub total_bytes: u64,
    /// The most that any IPU keeps in streaming memory.
    pub remote_bytes: u64,
    /// Whether every tile's peak is within its memory.
    pub fits: bool,
    /// Where and when the highest peak is.
    pub peak: Peak,
    /// What that tile then holds.
    pub by_kind: MemoryByKind,
}

/// Bytes on the fullest tile at its peak. They add up to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct MemoryByKind {
    /// Weights and constants, and copies of them that are resident or have been streamed in.
    pub weights: u64,
    /// An optimiser's state.
    pub optimizer: u64,
    /// Caches, and other state that one iteration leaves for the next.
    pub state: u64,
    /// Inputs, results and gradients, and what is kept of those for later.
    pub activations: u64,
    /// The operands, buffers and temporaries of the op that is running.
    pub scratch: u64,
    /// The code of all exchanges.
    pub exchange_code: u64,
    /// Vertex code, vertex state and control code.
    pub code: u64,
    /// The memory that is set aside for stacks and the runtime.
    pub reserve: u64,
}

impl MemoryByKind {
    /// Lists each kind in words, with its bytes.
    pub(crate) fn named(&self) -> [(&'static str, u64); 8] {
        [
            ("weights", self.weights),
            ("optimiser", self.optimizer),
            ("state", self.state),
            ("activations", self.activations),
            ("scratch", self.scratch),
            ("exchange code", self.exchange_code),
            ("code", self.code),
            ("reserve", self.reserve),
        ]
    }
}

/// The fullest tile at its fullest.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Peak {
    /// The tile.
    pub tile: TileId,
    /// The op that was running, unless the host was streaming.
    pub op: Option<String>,
    #[serde(skip)]
    pub(crate) row: Option<RowId>,
    /// That op's step.
    pub step: Option<String>,
    /// The largest things on the tile, largest first, and then the rest as one. They add up to its peak.
    pub largest: Vec<Resident>,
}

/// Something that takes up memory on a tile.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Resident {
    /// A tensor's name, or a description.
    pub name: String,
    /// Its bytes on this tile.
    pub bytes: u64,
    /// Whether it holds copies of a broadcast tensor.
    pub replicated: bool,
    #[serde(skip)]
    pub(crate) kind: ResidentKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ResidentKind {
    Variable,
    /// Anything that is no one variable, and so has no layout.
    Other,
}
