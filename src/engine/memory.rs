//! Memory on each tile over time.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use super::exchanges::Exchanges;
use super::loads::KernelLoad;
use super::tally::Tally;
use crate::profile::{Memory, MemoryByKind, Peak, Resident, ResidentKind};
use crate::program::{Liveness, Origin, Program};
use crate::tensor::{TileId, VarId};

/// How many of the things on the fullest tile a profile lists.
const LISTED: usize = 8;

pub(super) struct Ledger<'a> {
    program: &'a Program,
    exchanges: &'a Exchanges,
    liveness: Liveness,
    code: Vec<u64>,
    /// Copies of weights.
    resident: Vec<u64>,
    /// For a step, the later ones that keep an operand which it brings.
    retainers: HashMap<usize, Vec<usize>>,
    live: Vec<u64>,
    /// Each tile's highest use so far.
    peaks: Vec<u64>,
    /// The highest of those, on the first tile that has it, and its moment.
    highest: (u64, usize, usize),
    /// The step in hand, and its kernel.
    open: Option<(usize, Arc<KernelLoad>)>,
}

fn spanning(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    match (a.is_empty(), b.is_empty()) {
        (false, false) => a.start.min(b.start)..a.end.max(b.end),
        (true, _) => b,
        (_, true) => a,
    }
}

impl<'a> Ledger<'a> {
    /// Starts with what is always there: the reserve, resident copies, and each distinct exchange's code.
    pub(super) fn new(program: &'a Program, exchanges: &'a Exchanges) -> Self {
        let tiles = program.target.total_tiles();
        let mut code = vec![0; tiles];
        let mut resident = vec![0; tiles];
        exchanges.with_code(program).for_each(|exchange| exchange.code.add_to(&mut code));
        (0..program.steps.len())
            .for_each(|it| exchanges.of_step(it).resident.add_to(&mut resident));
        let fixed = code.iter().zip(&resident).map(|(code, resident)| code + resident);
        let live: Vec<_> = fixed.map(|bytes| bytes + program.target.reserved_bytes).collect();
        let liveness = program.liveness();
        let peaks = vec![0; tiles];
        let highest = (0, 0, 0);
        let retainers = program.retainers();
        let mut ledger = Self {
            program,
            exchanges,
            liveness,
            code,
            resident,
            retainers,
            live,
            peaks,
            highest,
            open: None,
        };
        if program.steps.is_empty() {
            ledger.allocate_variables(0);
        }
        ledger.note_peaks(0..tiles, 0);
        ledger
    }

    /// Gives the tiles that it lies on.
    fn count(&mut self, var: VarId, join: impl Fn(u64, u64) -> u64) -> Range<usize> {
        let variable = &self.program.variables[var.index()];
        let size = variable.dtype.tile_bytes() as u64;
        variable.footprint().join_to(&mut self.live, |live, len| join(live, u64::from(len) * size))
    }

    fn allocate_variables(&mut self, moment: usize) -> Range<usize> {
        let born = std::mem::take(&mut self.liveness.born[moment]);
        born.into_iter().map(|var| self.count(var, u64::wrapping_add)).fold(0..0, spanning)
    }

    /// Gives the most that any of these tiles holds.
    fn note_peaks(&mut self, tiles: Range<usize>, moment: usize) -> u64 {
        let live = &self.live[tiles.clone()];
        let mut most = 0;
        for (peak, &live) in self.peaks[tiles.clone()].iter_mut().zip(live) {
            (*peak, most) = (live.max(*peak), live.max(most));
        }
        if most >= self.highest.0 {
            let tile = tiles.start + live.iter().position(|&bytes| bytes == most).unwrap_or(0);
            if most > self.highest.0 || tile < self.highest.1 {
                self.highest = (most, tile, moment);
            }
        }
        most
    }

    /// Gives the tiles that keep an operand of the step for a later one.
    fn leave(&mut self, step: usize, kernel: &KernelLoad) -> Range<usize> {
        let mut kept = 0..0;
        self.exchanges.of_step(step).retained.take_from(&mut self.live);
        for later in self.retainers.remove(&step).into_iter().flatten() {
            let operand = &self.exchanges.of_step(later).retained;
            operand.add_to(&mut self.live);
            kept = spanning(kept, operand.tiles());
        }
        self.exchanges.of_step(step).buffers.take_from(&mut self.live);
        kernel.scratch.take_from(&mut self.live);
        for var in std::mem::take(&mut self.liveness.dying[step]) {
            self.count(var, u64::wrapping_sub);
        }
        kept
    }

    /// Moves on to the next step, and gives the most that any of its tiles holds.
    pub(super) fn enter(&mut self, step: usize, kernel: Arc<KernelLoad>) -> u64 {
        let kept = self.open.take().map_or(0..0, |(last, kernel)| self.leave(last, &kernel));
        let borrowed = [&self.exchanges.of_step(step).buffers, &kernel.scratch];
        borrowed.iter().for_each(|bytes| bytes.add_to(&mut self.live));
        let tiles = borrowed.into_iter().chain([&kernel.cycles]).map(Tally::tiles);
        let tiles = tiles.chain([kept]).fold(self.allocate_variables(step), spanning);
        self.open = Some((step, kernel));
        self.note_peaks(tiles, step)
    }

    /// The bytes in use on each tile.
    pub(super) fn live(&self) -> &[u64] {
        &self.live
    }

    /// The summary, and each tile's peak.
    pub(super) fn close(self) -> (Memory, Vec<u64>) {
        let (max_tile_bytes, tile, moment) = self.highest;
        let tile = TileId::new(tile);
        let step = self.program.steps.get(moment);
        let (largest, by_kind) = self.residents(tile, moment, max_tile_bytes);
        let peak = Peak {
            tile,
            op: step.map(|step| self.program.ops[step.op.0].name.clone()),
            step: step.map(|step| step.cause.to_string()),
            largest,
        };
        let fits = max_tile_bytes <= self.program.target.tile_bytes;
        (
            Memory { max_tile_bytes, total_bytes: self.peaks.iter().sum(), fits, peak, by_kind },
            self.peaks,
        )
    }

    fn residents(&self, tile: TileId, moment: usize, total: u64) -> (Vec<Resident>, MemoryByKind) {
        let Program { variables, steps, outputs, target, .. } = self.program;
        let copies = self.resident[tile.index()];
        let exchange_code = self.code[tile.index()];
        let mut kinds = MemoryByKind {
            weights: copies,
            exchange_code,
            reserve: target.reserved_bytes,
            ..MemoryByKind::default()
        };
        let shown = HashSet::<_>::from_iter(
            outputs.iter().flat_map(|it| it.view.vars()).map(|it| it.index()),
        );
        let mut residents = Vec::new();
        for (index, (variable, life)) in variables.iter().zip(&self.liveness.ranges).enumerate() {
            let bytes =
                (variable.footprint().addresses(tile).len() * variable.dtype.tile_bytes()) as u64;
            if bytes == 0 || !life.contains(&moment) {
                continue;
            }
            let is_within_one_op =
                || steps.get(life.start).map(|it| it.op) == steps.get(life.end - 1).map(|it| it.op);
            *match variable.origin {
                _ if variable.is_optimizer_state => &mut kinds.optimizer,
                Origin::Weight(_) => &mut kinds.weights,
                Origin::Temporary if !shown.contains(&index) && is_within_one_op() => {
                    &mut kinds.scratch
                }
                _ => &mut kinds.activations,
            } += bytes;
            let name = variable.name.clone();
            let replicated = variable.replicated;
            residents.push(Resident { name, bytes, replicated, kind: ResidentKind::Variable });
        }
        let borrowed = total - kinds.named().iter().map(|kind| kind.1).sum::<u64>();
        kinds.scratch += borrowed;
        let other = |name: &str, bytes| Resident {
            name: name.to_owned(),
            bytes,
            replicated: false,
            kind: ResidentKind::Other,
        };
        residents.extend([
            other("exchange code", exchange_code),
            other("resident copies of weights", copies),
            other("reserve for code and stacks", kinds.reserve),
            other("the step's operands and scratch", borrowed),
        ]);
        residents.retain(|resident| resident.bytes > 0);
        residents.sort_by_key(|resident| std::cmp::Reverse(resident.bytes));
        if residents.len() > LISTED + 1 {
            let rest = residents.split_off(LISTED);
            residents.push(other(
                &format!("{} smaller things", rest.len()),
                rest.iter().map(|it| it.bytes).sum(),
            ));
        }
        (residents, kinds)
    }
}
