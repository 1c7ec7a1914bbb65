//! Going over a program's steps again, to record what each tile did.

use std::sync::Arc;

use super::exchanges::{Exchanges, cost_of};
use super::host::Host;
use super::loads::{ExchangeLoad, KernelLoad};
use super::memory::Ledger;
use crate::error::Result;
use crate::exchange::Copies;
use crate::profile::Profile;
use crate::profile::detail::{
    Activity, BandTraffic, Burst, Detail, ExchangeDetail, InputPlace, KernelActivity, MAX_BANDS,
    Ports, StepDetail, WatchedTile,
};
use crate::program::{Program, Step, StepId};
use crate::tensor::TileId;

/// A larger machine is watched through this many of its tiles.
const MAX_WATCHED: usize = 16;
/// The most bursts kept for one port in one exchange.
const MAX_BURSTS: usize = 24;

impl Program {
    /// Records the first replica. `profile` is that of a run of this program.
    pub(crate) fn detail(&self, profile: &Profile, host: &Host) -> Result<Detail> {
        let target = &self.target;
        let watched = watch(profile, self.target.total_tiles());
        let bands = Bands::new(target.total_tiles());
        let place = |tile: TileId| watched.binary_search_by_key(&tile, |watched| watched.tile).ok();
        let recorded = Exchanges::work_out(self, host, |_, step| {
            record(self, step, &bands, watched.len(), place)
        })?;
        let costs = recorded.map(|(cost, _)| cost.clone());
        let mut ledger = Ledger::new(self, &costs);
        let mut steps = Vec::new();
        for id in self.step_ids() {
            ledger.enter(id, KernelLoad::of(self, id)?);
            if self.step(id).op.is_none() {
                continue;
            }
            let mut sums = vec![0; bands.count];
            let mut slowest_kernel = vec![0; bands.count];
            let mut watched_kernel = vec![KernelActivity::default(); watched.len()];
            if let Some(compute) = self.step(id).as_compute() {
                compute.estimates(target, |tile, estimate| {
                    let band = bands.of(tile);
                    let cycles = estimate.cycles();
                    sums[band] += cycles;
                    slowest_kernel[band] = cycles.max(slowest_kernel[band]);
                    if let Some(at) = place(tile) {
                        watched_kernel[at] =
                            KernelActivity { cycles, busy_workers: estimate.busy_workers };
                    }
                });
            }
            let (_, exchange) = recorded.of_step(id);
            steps.push(StepDetail {
                exchange: exchange.clone(),
                kernel: sums
                    .into_iter()
                    .enumerate()
                    .map(|(band, sum)| bands.mean(band, sum))
                    .collect(),
                slowest_kernel,
                watched_kernel,
                fullest_bytes: ledger.live().iter().copied().max().unwrap_or(0),
                total_bytes: ledger.live().iter().sum(),
            });
        }
        let views = self.given_by_hand().map(|(_, declared)| declared.view.clone());
        let inputs = views.map(InputPlace::Mapped).collect();
        Ok(Detail { bands: bands.count, watched, steps, inputs })
    }

    /// What the slowest tile packs in a step, and what the slowest places.
    pub(crate) fn slowest_copies(&self, step: StepId) -> Result<[Copies; 2]> {
        Ok(cost_of(self, self.step(step), |_| ())?.slowest_copies)
    }
}

/// Chooses every tile of a small machine, or the extremes of a large one and some evenly spaced others.
fn watch(profile: &Profile, tiles: usize) -> Vec<WatchedTile> {
    let figures = &profile.tiles;
    let highest = |values: &[u64]| (0..tiles).rev().max_by_key(|&tile| values[tile]).unwrap_or(0);
    let extremes = [
        (highest(&figures.compute_cycles), "the slowest"),
        (highest(&figures.bytes_received), "receives most"),
        (highest(&figures.bytes_sent), "sends most"),
        (highest(&figures.peak_bytes), "the fullest"),
    ];
    let spaced = if tiles <= MAX_WATCHED { tiles } else { MAX_WATCHED - extremes.len() };
    let mut watched = Vec::new();
    for (tile, reason) in extremes {
        watched.push(WatchedTile { tile: TileId::new(tile), reason: Some(reason) });
    }
    for nth in 0..spaced {
        watched.push(WatchedTile { tile: TileId::new(nth * tiles / spaced), reason: None });
    }
    watched.sort_by_key(|watched| watched.tile);
    watched.dedup_by_key(|watched| watched.tile);
    watched
}

struct Bands {
    count: usize,
    tiles: usize,
}

impl Bands {
    fn new(tiles: usize) -> Self {
        Self { count: tiles.min(MAX_BANDS), tiles }
    }

    fn of(&self, tile: TileId) -> usize {
        tile.index() * self.count / self.tiles
    }

    fn mean(&self, band: usize, sum: u64) -> u64 {
        let first = |band: usize| (band * self.tiles).div_ceil(self.count);
        sum.div_ceil((first(band + 1) - first(band)) as u64)
    }
}

fn record(
    program: &Program,
    step: &Step,
    bands: &Bands,
    watched: usize,
    place: impl Fn(TileId) -> Option<usize>,
) -> Result<(Arc<ExchangeLoad>, Arc<ExchangeDetail>)> {
    let mut matrix = vec![0; bands.count * bands.count];
    let mut ports = vec![Ports::default(); watched];
    let mut busy = vec![[0, 0]; bands.tiles];
    let cost = cost_of(program, step, |booking| {
        let sender = booking.sender;
        let cycles = booking.end - booking.start;
        let burst = |peer| Burst {
            start: booking.start,
            end: booking.end,
            bytes: booking.bytes,
            messages: 1,
            peer,
        };
        busy[sender.index()][0] += cycles;
        if let (Some(at), Some(first)) = (place(sender), booking.receivers().next()) {
            ports[at].sends.push(burst(first));
        }
        // What one replica sends to another is what it gets from a third.
        for receiver in booking.receivers().map(|tile| TileId::new(tile.index() % bands.tiles)) {
            matrix[bands.of(sender) * bands.count + bands.of(receiver)] += booking.bytes;
            busy[receiver.index()][1] += cycles;
            if let Some(at) = place(receiver) {
                ports[at].receives.push(burst(sender));
            }
        }
    })?;
    let mut sums = vec![Activity::default(); bands.count];
    let mut slowest = sums.clone();
    for load in &cost.tiles {
        let [sending, receiving] = busy[load.tile.index()];
        let own = Activity {
            pack: load.pack_cycles,
            port: sending.max(receiving),
            place: load.place_cycles,
        };
        let sum = &mut sums[bands.of(load.tile)];
        *sum = Activity {
            pack: sum.pack + own.pack,
            port: sum.port + own.port,
            place: sum.place + own.place,
        };
        let most = &mut slowest[bands.of(load.tile)];
        *most = Activity {
            pack: most.pack.max(own.pack),
            port: most.port.max(own.port),
            place: most.place.max(own.place),
        };
        if let Some(at) = place(load.tile) {
            ports[at].activity = own;
        }
    }
    for ports in &mut ports {
        thin(&mut ports.sends);
        thin(&mut ports.receives);
    }
    let mean = |(band, sum): (usize, Activity)| {
        let [pack, port, place] = [sum.pack, sum.port, sum.place].map(|sum| bands.mean(band, sum));
        Activity { pack, port, place }
    };
    let cells = matrix.into_iter().enumerate().filter(|&(_, bytes)| bytes > 0);
    let detail = ExchangeDetail {
        matrix: cells
            .map(|(cell, bytes)| BandTraffic {
                from: cell / bands.count,
                to: cell % bands.count,
                bytes,
            })
            .collect(),
        bands: sums.into_iter().enumerate().map(mean).collect(),
        slowest,
        watched: ports,
    };
    Ok((Arc::new(ExchangeLoad::of(&cost, &program.target)), Arc::new(detail)))
}

/// Joins a port's messages, in order, until few enough are left.
fn thin(bursts: &mut Vec<Burst>) {
    bursts.sort_by_key(|burst| burst.start);
    let join = |group: &[Burst]| Burst {
        end: group[group.len() - 1].end,
        bytes: group.iter().map(|burst| burst.bytes).sum(),
        messages: group.len() as u64,
        ..group[0]
    };
    *bursts = bursts.chunks(bursts.len().div_ceil(MAX_BURSTS).max(1)).map(join).collect();
}
