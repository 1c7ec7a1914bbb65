//! Memory on each tile over time.

use super::exchanges::Exchanges;
use crate::profile::{Memory, Peak, Resident, ResidentKind};
use crate::program::{Liveness, Program};
use crate::tensor::{TileId, VarId};
use crate::tiles::Estimate;

/// How many of the things on the fullest tile a profile lists.
const LISTED: usize = 8;

pub(super) struct Ledger<'a> {
    program: &'a Program,
    exchanges: &'a Exchanges,
    liveness: Liveness,
    moment: usize,
    code: Vec<u64>,
    /// Copies of weights.
    resident: Vec<u64>,
    live: Vec<u64>,
    /// Each tile's highest use so far, and its moment.
    peaks: Vec<(u64, usize)>,
    /// Buffers that last only for the step in hand.
    borrowed: Vec<(TileId, u64)>,
}

impl<'a> Ledger<'a> {
    /// Starts with what is always there: the reserve, resident copies, and each distinct exchange's code.
    pub(super) fn new(program: &'a Program, exchanges: &'a Exchanges) -> Self {
        let mut code = vec![0; program.target.total_tiles()];
        for load in exchanges.with_code(program).flat_map(|exchange| &exchange.tiles) {
            code[load.tile.index()] += load.code_bytes;
        }
        let mut resident = vec![0; code.len()];
        for (index, step) in program.steps.iter().enumerate() {
            if step.routes.iter().any(|route| route.is_resident) {
                let loads = exchanges.of_step(index).tiles.iter();
                loads.for_each(|load| resident[load.tile.index()] += load.resident_bytes);
            }
        }
        let fixed = code.iter().zip(&resident).map(|(code, resident)| code + resident);
        let live = Vec::from_iter(fixed.map(|bytes| bytes + program.target.reserved_bytes));
        let peaks = live.iter().map(|&bytes| (bytes, 0)).collect();
        let liveness = program.liveness();
        let mut ledger = Self {
            program,
            exchanges,
            liveness,
            moment: 0,
            code,
            resident,
            live,
            peaks,
            borrowed: Vec::new(),
        };
        if program.steps.is_empty() {
            ledger.allocate_variables();
        }
        ledger
    }

    fn shares(&self, var: VarId) -> impl Iterator<Item = (TileId, u64)> + use<'a> {
        let variable = &self.program.variables[var.index()];
        variable
            .footprint()
            .shares()
            .map(|(tile, len)| (tile, (len * variable.dtype.tile_bytes()) as u64))
    }

    fn take(&mut self, tile: TileId, bytes: u64) {
        let (live, peak) = (&mut self.live[tile.index()], &mut self.peaks[tile.index()]);
        *live += bytes;
        if *live > peak.0 {
            *peak = (*live, self.moment);
        }
    }

    fn allocate_variables(&mut self) {
        for var in std::mem::take(&mut self.liveness.born[self.moment]) {
            self.shares(var).for_each(|(tile, bytes)| self.take(tile, bytes));
        }
    }

    /// Moves on to the next step, showing `visit` its kernel's estimate on each tile.
    pub(super) fn enter(&mut self, step: usize, mut visit: impl FnMut(TileId, &Estimate)) {
        if step > 0 {
            self.leave();
        }
        self.moment = step;
        self.allocate_variables();
        for load in &self.exchanges.of_step(step).tiles {
            self.borrow(load.tile, load.buffer_bytes);
        }
        let Some(compute) = &self.program.steps[step].compute else { return };
        let target = &self.program.target;
        (compute.kernel.estimates)(compute.tiles.len(), target, &mut |site, estimate| {
            self.borrow(compute.tiles[site], estimate.scratch_bytes);
            visit(compute.tiles[site], estimate);
        });
    }

    /// Takes memory until the step ends.
    fn borrow(&mut self, tile: TileId, bytes: u64) {
        if bytes > 0 {
            self.take(tile, bytes);
            self.borrowed.push((tile, bytes));
        }
    }

    /// The bytes in use on each tile.
    pub(super) fn live(&self) -> &[u64] {
        &self.live
    }

    fn leave(&mut self) {
        for (tile, bytes) in self.borrowed.drain(..) {
            self.live[tile.index()] -= bytes;
        }
        for &var in &self.liveness.dying[self.moment] {
            self.shares(var).for_each(|(tile, bytes)| self.live[tile.index()] -= bytes);
        }
    }

    /// The summary, and each tile's peak.
    pub(super) fn close(self) -> (Memory, Vec<u64>) {
        let peaks: Vec<u64> = self.peaks.iter().map(|peak| peak.0).collect();
        let max_tile_bytes = peaks.iter().copied().max().unwrap_or(0);
        let fullest = peaks.iter().position(|&bytes| bytes == max_tile_bytes).unwrap_or(0);
        let (tile, moment) = (TileId::new(fullest), self.peaks[fullest].1);
        let step = self.program.steps.get(moment);
        let peak = Peak {
            tile,
            op: step.map(|step| self.program.ops[step.op.0].name.clone()),
            step: step.map(|step| step.cause.to_string()),
            largest: self.residents(tile, moment, max_tile_bytes),
        };
        let fits = max_tile_bytes <= self.program.target.tile_bytes;
        (Memory { max_tile_bytes, total_bytes: peaks.iter().sum(), fits, peak }, peaks)
    }

    fn residents(&self, tile: TileId, moment: usize, total: u64) -> Vec<Resident> {
        let variables = self.program.variables.iter().zip(&self.liveness.ranges);
        let live =
            variables.filter(|(_, range)| range.contains(&moment)).map(|(variable, _)| Resident {
                name: variable.name.clone(),
                bytes: (variable.footprint().addresses(tile).len() * variable.dtype.tile_bytes())
                    as u64,
                replicated: variable.replicated,
                kind: ResidentKind::Variable,
            });
        let other = |kind, name: &str, bytes| Resident {
            name: name.to_owned(),
            bytes,
            replicated: false,
            kind,
        };
        let mut residents: Vec<Resident> = live.collect();
        residents.push(other(ResidentKind::ExchangeCode, "exchange code", self.code[tile.index()]));
        let copies = self.resident[tile.index()];
        residents.push(other(ResidentKind::Copies, "resident copies of weights", copies));
        let reserve = self.program.target.reserved_bytes;
        residents.push(other(ResidentKind::Reserve, "reserve for code and stacks", reserve));
        let named: u64 = residents.iter().map(|resident| resident.bytes).sum();
        residents.push(other(
            ResidentKind::Scratch,
            "the step's operands and scratch",
            total - named,
        ));
        residents.retain(|resident| resident.bytes > 0);
        residents.sort_by_key(|resident| std::cmp::Reverse(resident.bytes));
        residents.truncate(LISTED);
        residents
    }
}
