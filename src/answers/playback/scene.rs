//! What one frame shows.

use serde::Serialize;

use super::Playback;
use super::holdings::Holding;
use crate::engine::close_up::{CloseUps, TileActivity};
use crate::error::Result;
use crate::profile::{MemoryByKind, Resident};
use crate::program::StepId;
use crate::tensor::TileId;

/// The most messages that a scene lists, and the most receivers of each.
const MAX_MESSAGES: u64 = 320;
const MAX_RECEIVERS: usize = 16;
/// On a machine of so few tiles, every tile's ports are followed.
const MAX_FOLLOWED: usize = 16;

#[derive(Serialize)]
pub(super) struct Scene {
    tiles: Vec<TileActivity>,
    messages: Vec<Message>,
    ports: Vec<Ports>,
    holdings: Vec<Holding>,
}

/// Its times are in cycles from the start of the transfers.
#[derive(Serialize)]
struct Message {
    from: TileId,
    to: Vec<TileId>,
    bytes: u64,
    start: u64,
    end: u64,
    values: Vec<String>,
}

/// When one tile's ports are busy, each time as its start and its end.
#[derive(Clone, Default, Serialize)]
struct Ports {
    tile: TileId,
    /// Why a tile of a large machine is followed.
    reason: Option<&'static str>,
    sends: Vec<[u64; 2]>,
    receives: Vec<[u64; 2]>,
}

/// Adds a time to those at which a port is busy. Times that touch become one.
fn book(times: &mut Vec<[u64; 2]>, start: u64, end: u64) {
    match times.last_mut() {
        Some([_, last]) if *last == start => *last = end,
        _ => times.push([start, end]),
    }
}

impl Scene {
    pub(super) fn of(
        playback: &Playback,
        close_ups: &CloseUps<'_>,
        number: usize,
        chosen: Option<TileId>,
    ) -> Result<Self> {
        let frame = &playback.frames[number];
        let count = playback.program.target.total_tiles();
        let period = frame.messages.div_ceil(MAX_MESSAGES).max(1);
        let mut seen = 0;
        let mut messages = Vec::new();
        let mut ports = vec![Ports::default(); count];
        let tiles = close_ups.activity(frame.step, |booking| {
            // What one replica sends to another is what it gets from a third.
            let to: Vec<_> =
                booking.receivers().map(|tile| TileId::new(tile.index() % count)).collect();
            book(&mut ports[booking.sender.index()].sends, booking.start, booking.end);
            for receiver in &to {
                book(&mut ports[receiver.index()].receives, booking.start, booking.end);
            }
            if seen % period == 0 {
                let values =
                    playback.film.as_ref().map(|film| film.sent(number, booking.sender, &to));
                messages.push(Message {
                    from: booking.sender,
                    to: to
                        .iter()
                        .copied()
                        .step_by(to.len().div_ceil(MAX_RECEIVERS).max(1))
                        .collect(),
                    bytes: booking.bytes,
                    start: booking.start,
                    end: booking.end,
                    values: values.unwrap_or_default(),
                });
            }
            seen += 1;
        })?;
        let own_ports =
            |(tile, reason)| Ports { tile: TileId::new(tile), reason, ..ports[tile].clone() };
        Ok(Self {
            ports: followed(&tiles, chosen).into_iter().map(own_ports).collect(),
            holdings: playback.film.as_ref().map(|film| film.holdings(number)).unwrap_or_default(),
            tiles,
            messages,
        })
    }
}

/// Every tile of a small machine, or those that stand out on a large one.
fn followed(tiles: &[TileActivity], chosen: Option<TileId>) -> Vec<(usize, Option<&'static str>)> {
    if tiles.len() <= MAX_FOLLOWED {
        return (0..tiles.len()).map(|tile| (tile, None)).collect();
    }
    let highest = |figure: fn(&TileActivity) -> u64| {
        (0..tiles.len())
            .rev()
            .max_by_key(|&tile| figure(&tiles[tile]))
            .filter(|&tile| figure(&tiles[tile]) > 0)
    };
    let candidates = [
        (chosen.map(TileId::index), "chosen"),
        (highest(|tile| tile.kernel_cycles), "computes longest"),
        (highest(|tile| tile.bytes_sent), "sends most"),
        (highest(|tile| tile.bytes_received), "receives most"),
        (highest(|tile| tile.bytes_streamed), "streams most"),
        (highest(|tile| tile.pack_cycles + tile.place_cycles), "copies most"),
    ];
    candidates.into_iter().filter_map(|(tile, reason)| Some((tile?, Some(reason)))).collect()
}

#[derive(Serialize)]
pub(super) struct TileScene {
    memory: Vec<Resident>,
    by_kind: MemoryByKind,
    /// What its kernel's estimated cycles are the sum of.
    kernel: Vec<KernelTerm>,
}

#[derive(Serialize)]
struct KernelTerm {
    what: &'static str,
    cycles: u64,
}

impl TileScene {
    pub(super) fn of(close_ups: &CloseUps<'_>, step: StepId, tile: TileId) -> Result<Self> {
        let estimate = close_ups.estimate(step, tile).unwrap_or_default();
        let terms = estimate
            .terms()
            .iter()
            .map(|term| KernelTerm { what: term.what, cycles: term.cycles() });
        let (memory, by_kind) = close_ups.residents(step, tile)?;
        Ok(Self { memory, by_kind, kernel: terms.collect() })
    }
}
