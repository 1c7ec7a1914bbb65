//! Memory on each tile over time.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use super::code;
use super::exchanges::Exchanges;
use super::loads::KernelLoad;
use crate::profile::{Memory, MemoryByKind, Peak, Resident, ResidentKind};
use crate::program::{Contents, Liveness, Program, StepId, Storage, Turnover};
use crate::tensor::{TileId, VarId};

/// How many of the things on the fullest tile a profile lists.
const LISTED: usize = 8;

pub(super) struct Ledger<'a> {
    program: &'a Program,
    exchanges: &'a Exchanges,
    liveness: Liveness,
    turnover: Turnover,
    /// The bytes of exchange code on each tile.
    exchange_code: Vec<u64>,
    /// The bytes of vertex code, vertex state and control code on each tile.
    code: Vec<u64>,
    /// The bytes in use on each tile.
    live: Vec<u64>,
    /// Each tile's highest use so far.
    peaks: Vec<u64>,
    highest: Option<Highest>,
    current: Option<(StepId, Arc<KernelLoad>)>,
}

/// The fullest tile so far, at its fullest.
struct Highest {
    bytes: u64,
    tile: TileId,
    step: StepId,
    /// What the step's buffers and its kernel's scratch take there.
    borrowed_bytes: u64,
}

/// The least range that covers both.
fn spanning(a: Range<usize>, b: Range<usize>) -> Range<usize> {
    if a.is_empty() {
        b
    } else if b.is_empty() {
        a
    } else {
        a.start.min(b.start)..a.end.max(b.end)
    }
}

impl<'a> Ledger<'a> {
    /// Starts with what is always there: the reserve, and all code.
    pub(super) fn new(program: &'a Program, exchanges: &'a Exchanges) -> Self {
        let mut exchange_code = vec![0; program.target.total_tiles()];
        for exchange in exchanges.all() {
            exchange.code.add_to(&mut exchange_code);
        }
        let code = code::on_each_tile(program, exchanges);
        let reserve = program.target.reserved_bytes;
        let live: Vec<u64> = exchange_code
            .iter()
            .zip(&code)
            .map(|(exchange, other)| exchange + other + reserve)
            .collect();
        let liveness = program.liveness();
        let turnover = liveness.turnover();
        let peaks = live.clone();
        Self {
            program,
            exchanges,
            liveness,
            turnover,
            exchange_code,
            code,
            live,
            peaks,
            highest: None,
            current: None,
        }
    }

    /// Joins a variable's bytes to those in use, and gives the tiles that it lies on.
    fn count(&mut self, var: VarId, join: impl Fn(u64, u64) -> u64) -> Range<usize> {
        let variable = self.program.variable(var);
        let width = variable.width();
        variable
            .footprint()
            .join_to(&mut self.live, |live, len| join(live, width.bytes(len.into())))
    }

    /// Moves on to the next step, and gives the most that any of its tiles holds.
    pub(super) fn enter(&mut self, step: StepId, kernel: Arc<KernelLoad>) -> u64 {
        // Only the tiles that gain anything can reach a new peak.
        let mut tiles = kernel.cycles.tiles();
        match self.current.take() {
            Some((last, kernel)) => self.leave(last, &kernel),
            None => tiles = 0..self.live.len(),
        }
        for borrowed in [&self.exchanges.of_step(step).buffers, &kernel.scratch] {
            borrowed.add_to(&mut self.live);
            tiles = spanning(tiles, borrowed.tiles());
        }
        for var in std::mem::take(&mut self.turnover.born[step.index()]) {
            tiles = spanning(tiles, self.count(var, u64::wrapping_add));
        }
        let most = self.note_peaks(tiles, step, &kernel);
        self.current = Some((step, kernel));
        most
    }

    fn leave(&mut self, step: StepId, kernel: &KernelLoad) {
        self.exchanges.of_step(step).buffers.take_from(&mut self.live);
        kernel.scratch.take_from(&mut self.live);
        for var in std::mem::take(&mut self.turnover.dying[step.index()]) {
            self.count(var, u64::wrapping_sub);
        }
    }

    /// Gives the most that any of these tiles holds.
    fn note_peaks(&mut self, tiles: Range<usize>, step: StepId, kernel: &KernelLoad) -> u64 {
        let live = &self.live[tiles.clone()];
        let mut most = 0;
        for (peak, &bytes) in self.peaks[tiles.clone()].iter_mut().zip(live) {
            *peak = bytes.max(*peak);
            most = bytes.max(most);
        }
        if self.highest.as_ref().is_some_and(|highest| most < highest.bytes) {
            return most;
        }
        let tile =
            TileId::new(tiles.start + live.iter().position(|&bytes| bytes == most).unwrap_or(0));
        let borrowed_bytes =
            self.exchanges.of_step(step).buffers.on(tile) + kernel.scratch.on(tile);
        let candidate = Highest { bytes: most, tile, step, borrowed_bytes };
        // Of equal peaks, the first tile's is reported, and an op's step says more than the host's.
        let rank = |peak: &Highest| {
            (peak.bytes, Reverse(peak.tile), self.program.step(peak.step).op.is_some())
        };
        if self.highest.as_ref().is_none_or(|highest| rank(&candidate) > rank(highest)) {
            self.highest = Some(candidate);
        }
        most
    }

    /// The bytes of all kinds of code on each tile.
    pub(super) fn own_code(&self) -> Vec<u64> {
        self.code
            .iter()
            .zip(&self.exchange_code)
            .map(|(code, exchanges)| code + exchanges)
            .collect()
    }

    /// The bytes in use on each tile.
    pub(super) fn live(&self) -> &[u64] {
        &self.live
    }

    /// The largest things on a tile during the current step, and the bytes of each kind.
    pub(super) fn residents_now(&self, tile: TileId) -> (Vec<Resident>, MemoryByKind) {
        let Some((step, kernel)) = &self.current else { return Default::default() };
        let borrowed_bytes =
            self.exchanges.of_step(*step).buffers.on(tile) + kernel.scratch.on(tile);
        let bytes = self.live[tile.index()];
        self.itemise(&Highest { bytes, tile, step: *step, borrowed_bytes })
    }

    /// The summary, and each tile's peak.
    pub(super) fn close(self) -> (Memory, Vec<u64>) {
        let highest = self.highest.as_ref().expect("every program has a step");
        let step = self.program.step(highest.step);
        let row = self.program.row_of(step);
        let (largest, by_kind) = self.itemise(highest);
        let peak = Peak {
            tile: highest.tile,
            op: row.map(|row| row.name.clone()),
            row: row.map(|row| row.id),
            step: row.map(|_| step.cause.to_string()),
            largest,
        };
        let memory = Memory {
            max_tile_bytes: highest.bytes,
            total_bytes: self.peaks.iter().sum(),
            remote_bytes: 0,
            fits: highest.bytes <= self.program.target.tile_bytes,
            peak,
            by_kind,
        };
        (memory, self.peaks)
    }

    /// What the fullest tile holds at its peak: the largest things, and the bytes of each kind.
    fn itemise(&self, highest: &Highest) -> (Vec<Resident>, MemoryByKind) {
        let program = self.program;
        let mut kinds = MemoryByKind {
            exchange_code: self.exchange_code[highest.tile.index()],
            code: self.code[highest.tile.index()],
            reserve: program.target.reserved_bytes,
            scratch: highest.borrowed_bytes,
            ..MemoryByKind::default()
        };
        let outputs: HashSet<&VarId> =
            program.outputs.iter().flat_map(|output| output.view.vars()).collect();
        let mut residents = Vec::new();
        let mut resident_copies = 0;
        let mut operands = highest.borrowed_bytes;
        for (index, (variable, life)) in
            program.variables.iter().zip(&self.liveness.ranges).enumerate()
        {
            if !life.contains(&highest.step.index()) {
                continue;
            }
            let bytes = variable.bytes_on(highest.tile);
            let is_within_one_op = program.steps[life.start].op == program.steps[life.end - 1].op
                && !outputs.contains(&VarId::new(index));
            let kind = match (variable.contents, variable.storage) {
                (Contents::OptimizerState, _) => &mut kinds.optimizer,
                (Contents::Carried, _) => &mut kinds.state,
                (Contents::StreamedWeight, _) => &mut kinds.weights,
                (Contents::KeptOperand, _) => &mut kinds.scratch,
                (_, Storage::Constant | Storage::State | Storage::Remote) => &mut kinds.weights,
                (_, Storage::Temporary) if is_within_one_op => &mut kinds.scratch,
                (_, Storage::Temporary | Storage::Input) => &mut kinds.activations,
            };
            *kind += bytes;
            match variable.contents {
                Contents::ResidentCopy => resident_copies += bytes,
                Contents::KeptOperand => operands += bytes,
                _ if bytes == 0 => {}
                contents => residents.push(Resident {
                    name: variable.name.clone(),
                    bytes,
                    replicated: contents == Contents::Replicated,
                    kind: ResidentKind::Variable,
                }),
            }
        }
        residents.extend([
            other("exchange code", kinds.exchange_code),
            other("resident copies of weights", resident_copies),
            other("vertex and control code", kinds.code),
            other("reserve for stacks", kinds.reserve),
            other("the step's operands and scratch", operands),
        ]);
        (largest_first(residents), kinds)
    }
}

fn other(name: &str, bytes: u64) -> Resident {
    Resident { name: name.to_owned(), bytes, replicated: false, kind: ResidentKind::Other }
}

/// The smaller ones become one entry.
fn largest_first(mut residents: Vec<Resident>) -> Vec<Resident> {
    residents.retain(|resident| resident.bytes > 0);
    residents.sort_by_key(|resident| Reverse(resident.bytes));
    if residents.len() > LISTED + 1 {
        let rest = residents.split_off(LISTED);
        let bytes = rest.iter().map(|resident| resident.bytes).sum();
        residents.push(other(&format!("{} smaller things", rest.len()), bytes));
    }
    residents
}
