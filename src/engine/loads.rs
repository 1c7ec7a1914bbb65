//! What a step's exchange and its kernel put on each tile. Equal steps share these.

use std::sync::Arc;

use super::tally::Tally;
use crate::error::Result;
use crate::exchange::{ExchangeCost, TileLoad};
use crate::profile::{Counts, Phases};
use crate::program::{Compute, Program};
use crate::tensor::TileId;
use crate::tiles::{Estimate, Target};

#[derive(Default)]
pub(super) struct ExchangeLoad {
    /// For one replica, and with no cycles but the bound.
    pub(super) counts: Counts,
    pub(super) phases: Phases,
    pub(super) sent: Tally,
    pub(super) received: Tally,
    pub(super) copy_cycles: Tally,
    pub(super) buffers: Tally,
    pub(super) code: Tally,
    pub(super) resident: Tally,
    pub(super) retained: Tally,
    pub(super) most_resident: u64,
}

impl ExchangeLoad {
    pub(super) fn of(cost: &ExchangeCost) -> Self {
        let tally = |figure: fn(&TileLoad) -> u64| {
            Tally::of(cost.tiles.iter().map(|it| (it.tile, figure(it))))
        };
        let most = |figure: fn(&TileLoad) -> u64| cost.tiles.iter().map(figure).max().unwrap_or(0);
        let sent = tally(|it| it.bytes_sent);
        let received = tally(|it| it.bytes_received);
        let resident = tally(|it| it.resident_bytes);
        Self {
            counts: Counts {
                bytes_sent: sent.sum(),
                bytes_received: received.sum(),
                bytes_between_ipus: cost.bytes_between_ipus,
                messages: cost.messages,
                exchange_bound_cycles: cost.bound_cycles,
                ..Counts::default()
            },
            phases: Phases {
                pack: most(|it| it.pack_cycles),
                sync: cost.sync_cycles,
                schedule: cost.schedule_cycles,
                latency: cost.latency_cycles,
                place: most(|it| it.place_cycles),
                kernel: 0,
            },
            sent,
            received,
            copy_cycles: tally(|it| it.pack_cycles + it.place_cycles),
            buffers: tally(|it| it.buffer_bytes),
            code: tally(|it| it.code_bytes),
            retained: tally(|it| it.retained_bytes),
            most_resident: resident.most(),
            resident,
        }
    }
}

#[derive(Default)]
pub(super) struct KernelLoad {
    pub(super) cycles: Tally,
    pub(super) scratch: Tally,
    pub(super) slowest: Option<(TileId, Arc<Estimate>)>,
}

impl KernelLoad {
    fn new(compute: &Compute, target: &Target) -> Self {
        let mut figures = Vec::with_capacity(compute.tiles.len());
        let mut slowest: Option<(TileId, Estimate)> = None;
        (compute.kernel.estimates)(compute.tiles.len(), target, &mut |site, estimate| {
            figures.push((compute.tiles[site], estimate.cycles(), estimate.scratch_bytes));
            if slowest.as_ref().is_none_or(|it| estimate.cycles() > it.1.cycles()) {
                slowest = Some((compute.tiles[site], estimate.clone()));
            }
        });
        Self {
            cycles: Tally::of(figures.iter().map(|it| (it.0, it.1))),
            scratch: Tally::of(figures.iter().map(|it| (it.0, it.2))),
            slowest: slowest.map(|(tile, estimate)| (tile, Arc::new(estimate))),
        }
    }

    pub(super) fn of(program: &Program, step: usize) -> Result<Arc<Self>> {
        let Some(compute) = &program.steps[step].compute else { return Ok(Arc::default()) };
        let new = || Self::new(compute, &program.target);
        let Some(key) = compute.key else { return Ok(Arc::new(new())) };
        let load = program.cache.get_or_make(key, || Ok(new()))?;
        debug_assert_eq!(
            load.cycles.sum(),
            new().cycles.sum(),
            "kernels with one key cost the same"
        );
        Ok(load)
    }
}
