//! What one exchange costs.

use super::messages;
use super::rearrange::{CopyWork, WORD_BYTES};
use super::route::Route;
use super::schedule::{self, Booking};
use crate::error::Result;
use crate::tensor::{Structure, TileId, VarId};
use crate::tiles::Target;

/// One tile's part in an exchange.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TileLoad {
    pub(crate) tile: TileId,
    pub(crate) bytes_sent: u64,
    pub(crate) bytes_received: u64,
    pub(crate) pack_cycles: u64,
    /// The cycles to unpack messages and to copy local elements.
    pub(crate) place_cycles: u64,
    pub(crate) buffer_bytes: u64,
    pub(crate) code_bytes: u64,
}

/// What one tile copies before or after an exchange.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Copies {
    pub(crate) bytes: u64,
    /// How many contiguous pieces the bytes lie in.
    pub(crate) pieces: u64,
}

impl Copies {
    /// The exchange moves whole words of this many bytes.
    pub(crate) const WORD_BYTES: u64 = WORD_BYTES;

    fn slowest(all: impl Iterator<Item = CopyWork>, target: &Target) -> Self {
        let work = all
            .filter(|work| work.pieces > 0)
            .max_by_key(|work| (work.cycles(target), work.pieces, work.bytes));
        work.map_or_else(Self::default, |work| Self { bytes: work.bytes, pieces: work.pieces })
    }
}

/// The cost of serving some routes in one superstep: pack, sync, exchange, place.
#[derive(Debug, Default)]
pub(crate) struct ExchangeCost {
    /// Only the tiles involved, in ascending order.
    pub(crate) tiles: Vec<TileLoad>,
    pub(crate) sync_cycles: u64,
    pub(crate) schedule_cycles: u64,
    pub(crate) latency_cycles: u64,
    /// What the busiest port alone needs.
    pub(crate) bound_cycles: u64,
    pub(crate) messages: u64,
    pub(crate) bytes_between_ipus: u64,
    /// The copies of the tile that packs for longest, and of the one that places for longest.
    pub(crate) slowest_copies: [Copies; 2],
}

impl ExchangeCost {
    /// Plans and schedules the exchange, showing `observe` each message as it is booked.
    pub(crate) fn of(
        routes: &[Route],
        target: &Target,
        observe: impl FnMut(&Booking<'_>),
    ) -> Result<Self> {
        let (queues, overheads) = messages::derive(routes, target)?;
        let messages = queues.iter().map(|queue| queue.messages.len() as u64).sum();
        let schedule = schedule::schedule(queues, target, observe);
        let load = |&(tile, ref overhead): &(TileId, messages::Overhead)| {
            let bytes =
                |ports: &[schedule::Port]| ports.get(tile.index()).map_or(0, |port| port.bytes);
            let takes_part = u64::from(overhead.code_bytes > 0);
            TileLoad {
                tile,
                bytes_sent: bytes(&schedule.send),
                bytes_received: bytes(&schedule.receive),
                pack_cycles: overhead.pack.cycles(target),
                place_cycles: overhead.place.cycles(target),

                buffer_bytes: overhead.buffer_bytes + overhead.pack.bytes,
                code_bytes: overhead.code_bytes + takes_part * target.exchange_code_bytes,
            }
        };
        let tiles = overheads.ascending().map(load).collect();
        let ports = schedule.send.iter().chain(&schedule.receive);
        let all = || overheads.entries().iter().map(|(_, overhead)| overhead);
        Ok(Self {
            slowest_copies: [
                Copies::slowest(all().map(|overhead| overhead.pack), target),
                Copies::slowest(all().map(|overhead| overhead.place), target),
            ],
            tiles,
            sync_cycles: match (messages, schedule.bytes_between_ipus) {
                (0, _) => 0,
                (_, 0) => target.sync_cycles,
                _ => target.ipu_sync_cycles,
            },
            schedule_cycles: schedule.length,
            latency_cycles: schedule.latency,
            bound_cycles: ports.map(|port| port.busy).max().unwrap_or(0),
            messages,
            bytes_between_ipus: schedule.bytes_between_ipus,
        })
    }

    /// It is equal for routes that cost the same on one target, whichever variables they read.
    pub(crate) fn structure(routes: &[Route]) -> Structure {
        let mut numbers = rustc_hash::FxHashMap::default();
        let mut number = |&var: &VarId| {
            let next = numbers.len();
            *numbers.entry(var).or_insert(next)
        };
        let mut details = Vec::new();
        let mut parts = Vec::new();
        for Route { source, wanted, delivery, .. } in routes {
            let sharing: Vec<usize> = source.vars().iter().map(&mut number).collect();
            details.push((source.dtype().tile_width(), sharing, *delivery));
            parts.extend([source.structure(), wanted.structure()]);
        }
        Structure::of(details, &parts)
    }
}

/// A quarter of uniform traffic crosses the middle of the ladder each way, on two links, and ports wait
/// while it does (assumed).
const BUSIEST_LINK_SHARE: f64 = 1.0 / 8.0;
/// A typical route's latency over the least (assumed).
const TYPICAL_LATENCY: u64 = 2;

/// A closed-form guess at an exchange's cycles, for planners to choose by. No profile holds one.
///
/// `port_bytes` pass the busiest port, and `total_bytes` are sent among the first `tiles` tiles.
pub(crate) fn guess_cycles(
    target: &Target,
    port_bytes: f64,
    total_bytes: f64,
    tiles: usize,
) -> f64 {
    if port_bytes <= 0.0 {
        return 0.0;
    }
    let on_chip = port_bytes / target.port_bytes as f64;
    if tiles <= target.tiles {
        return (target.sync_cycles + TYPICAL_LATENCY * target.latency_cycles) as f64 + on_chip;
    }
    let crossing = target.cycles_in(total_bytes * BUSIEST_LINK_SHARE / target.link_gb_per_s);
    target.ipu_sync_cycles as f64 + target.cycles_in(target.rung_ns) + on_chip + crossing
}
