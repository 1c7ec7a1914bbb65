//! One step, seen on every tile.

use super::exchanges::{Exchanges, cost_of};
use super::host::Host;
use super::loads::KernelLoad;
use super::memory::Ledger;
use crate::error::Result;
use crate::exchange::Booking;
use crate::profile::{MemoryByKind, Resident};
use crate::program::{Action, Program, StepId};
use crate::tensor::TileId;
use crate::tiles::Estimate;

/// What one tile does in one run of a step.
#[derive(Clone, Copy, Default, serde::Serialize)]
pub(crate) struct TileActivity {
    pub(crate) pack_cycles: u64,
    pub(crate) place_cycles: u64,
    pub(crate) kernel_cycles: u64,
    pub(crate) busy_workers: usize,
    pub(crate) bytes_sent: u64,
    pub(crate) bytes_received: u64,
    /// To or from streaming memory.
    pub(crate) bytes_streamed: u64,
    pub(crate) bytes_held: u64,
}

/// A program whose exchanges have been costed, so that any step can be looked at quickly.
pub(crate) struct CloseUps<'a> {
    program: &'a Program,
    exchanges: Exchanges,
}

impl<'a> CloseUps<'a> {
    pub(crate) fn of(program: &'a Program, host: &Host) -> Result<Self> {
        Ok(Self { program, exchanges: Exchanges::costs(program, host)? })
    }

    /// An entry for each tile of a replica. `observe` is shown the step's messages.
    pub(crate) fn activity(
        &self,
        id: StepId,
        observe: impl FnMut(&Booking<'_>),
    ) -> Result<Vec<TileActivity>> {
        let step = self.program.step(id);
        let held = |&bytes_held: &u64| TileActivity { bytes_held, ..TileActivity::default() };
        let mut tiles: Vec<_> = self.ledger_at(id)?.live().iter().map(held).collect();
        for load in cost_of(self.program, step, observe)?.tiles {
            let tile = &mut tiles[load.tile.index()];
            tile.pack_cycles = load.pack_cycles;
            tile.place_cycles = load.place_cycles;
            tile.bytes_sent = load.bytes_sent;
            tile.bytes_received = load.bytes_received;
        }
        if let Action::Remote(remote) = &step.action {
            for &var in &remote.copies.destinations {
                let variable = self.program.variable(var);
                for (tile, len) in variable.footprint().shares() {
                    tiles[tile.index()].bytes_streamed +=
                        variable.dtype.tile_width().bytes(len as u64);
                }
            }
        }
        if let Some(compute) = step.as_compute() {
            compute.estimates(&self.program.target, |tile, estimate| {
                tiles[tile.index()].kernel_cycles = estimate.cycles();
                tiles[tile.index()].busy_workers = estimate.busy_workers;
            });
        }
        Ok(tiles)
    }

    /// The largest things in a tile's memory during a step, with the rest as one, and the bytes of each kind.
    pub(crate) fn residents(
        &self,
        id: StepId,
        tile: TileId,
    ) -> Result<(Vec<Resident>, MemoryByKind)> {
        Ok(self.ledger_at(id)?.residents_now(tile))
    }

    /// That of the step's kernel, if it runs on the tile.
    pub(crate) fn estimate(&self, id: StepId, tile: TileId) -> Option<Estimate> {
        let mut found = None;
        self.program.step(id).as_compute()?.estimates(&self.program.target, |at, estimate| {
            if at == tile {
                found = Some(estimate.clone());
            }
        });
        found
    }

    fn ledger_at(&self, id: StepId) -> Result<Ledger<'_>> {
        let mut ledger = Ledger::new(self.program, &self.exchanges);
        for step in self.program.step_ids().take(id.index() + 1) {
            ledger.enter(step, KernelLoad::of(self.program, step)?);
        }
        Ok(ledger)
    }
}
