//! What a step's exchange and its kernel put on each tile. Equal steps share these.

use std::sync::Arc;

use super::tally::Tally;
use crate::error::Result;
use crate::exchange::{ExchangeCost, TileLoad};
use crate::profile::{Counts, Phases};
use crate::program::{Compute, Program, StepId};
use crate::tensor::TileId;
use crate::tiles::{Estimate, IpuSet, Target};

/// From the IPUs that some work was costed on, to those that equal work runs on.
#[derive(Clone, Copy)]
pub(super) struct Move {
    ipus: isize,
    tiles: isize,
}

impl Move {
    pub(super) fn between(from: usize, to: usize, target: &Target) -> Self {
        let ipus = to as isize - from as isize;
        Self { ipus, tiles: ipus * target.tiles as isize }
    }

    fn of_ipus(self, ipus: IpuSet) -> IpuSet {
        ipus.iter().map(|ipu| ipu.wrapping_add_signed(self.ipus)).collect()
    }
}

pub(super) struct ExchangeLoad {
    pub(super) ipus: IpuSet,
    /// They are for one replica, and have no cycles but the bound.
    pub(super) counts: Counts,
    pub(super) phases: Phases,
    pub(super) sent: Tally,
    pub(super) received: Tally,
    pub(super) copy_cycles: Tally,
    pub(super) buffers: Tally,
    pub(super) code: Tally,
}

impl ExchangeLoad {
    pub(super) fn of(cost: &ExchangeCost, target: &Target) -> Self {
        let tally = |figure: fn(&TileLoad) -> u64| {
            Tally::of(cost.tiles.iter().map(|load| (load.tile, figure(load))))
        };
        let most = |figure: fn(&TileLoad) -> u64| cost.tiles.iter().map(figure).max().unwrap_or(0);
        let sent = tally(|load| load.bytes_sent);
        let received = tally(|load| load.bytes_received);
        Self {
            ipus: IpuSet::of_tiles(cost.tiles.iter().map(|load| load.tile), target),
            counts: Counts {
                bytes_sent: sent.sum(),
                bytes_received: received.sum(),
                bytes_between_ipus: cost.bytes_between_ipus,
                messages: cost.messages,
                exchange_bound_cycles: cost.bound_cycles,
                ..Counts::default()
            },
            phases: Phases {
                pack: most(|load| load.pack_cycles),
                sync: cost.sync_cycles,
                schedule: cost.schedule_cycles,
                latency: cost.latency_cycles,
                place: most(|load| load.place_cycles),
                stream: 0,
                kernel: 0,
            },
            sent,
            received,
            copy_cycles: tally(|load| load.pack_cycles + load.place_cycles),
            buffers: tally(|load| load.buffer_bytes),
            code: tally(|load| load.code_bytes),
        }
    }

    pub(super) fn moved(&self, by: Move) -> Self {
        Self {
            ipus: by.of_ipus(self.ipus),
            sent: self.sent.moved(by.tiles),
            received: self.received.moved(by.tiles),
            copy_cycles: self.copy_cycles.moved(by.tiles),
            buffers: self.buffers.moved(by.tiles),
            code: self.code.moved(by.tiles),
            ..*self
        }
    }
}

#[derive(Default)]
pub(super) struct KernelLoad {
    pub(super) ipus: IpuSet,
    pub(super) cycles: Tally,
    pub(super) scratch: Tally,
    pub(super) slowest: Option<(TileId, Arc<Estimate>)>,
}

impl KernelLoad {
    fn new(compute: &Compute, target: &Target) -> Self {
        let mut cycles = Vec::with_capacity(compute.tiles.len());
        let mut scratch = Vec::with_capacity(compute.tiles.len());
        let mut slowest: Option<(TileId, Estimate)> = None;
        compute.estimates(target, |tile, estimate| {
            cycles.push((tile, estimate.cycles()));
            scratch.push((tile, estimate.scratch_bytes));
            if slowest.as_ref().is_none_or(|(_, slowest)| estimate.cycles() > slowest.cycles()) {
                slowest = Some((tile, estimate.clone()));
            }
        });
        Self {
            ipus: IpuSet::of_tiles(compute.tiles.iter().copied(), target),
            cycles: Tally::of(cycles.into_iter()),
            scratch: Tally::of(scratch.into_iter()),
            slowest: slowest.map(|(tile, estimate)| (tile, Arc::new(estimate))),
        }
    }

    pub(super) fn of(program: &Program, step: StepId) -> Result<Arc<Self>> {
        let Some(compute) = program.step(step).as_compute() else { return Ok(Arc::default()) };
        let new = || Self::new(compute, &program.target);
        let Some(key) = compute.key else { return Ok(Arc::new(new())) };
        let costed = || Ok((key.first_ipu, Arc::new(new())));
        let (first_ipu, load) =
            &*program.cache.get_or_make(key.form, compute.tiles.len(), costed)?;
        let load = if *first_ipu == key.first_ipu {
            load.clone()
        } else {
            Arc::new(load.moved(Move::between(*first_ipu, key.first_ipu, &program.target)))
        };
        debug_assert!(load.cycles == new().cycles, "kernels with one key cost the same");
        Ok(load)
    }

    fn moved(&self, by: Move) -> Self {
        let moved = |tile: TileId| TileId::new(tile.index().wrapping_add_signed(by.tiles));
        Self {
            ipus: by.of_ipus(self.ipus),
            cycles: self.cycles.moved(by.tiles),
            scratch: self.scratch.moved(by.tiles),
            slowest: self.slowest.clone().map(|(tile, estimate)| (moved(tile), estimate)),
        }
    }
}
