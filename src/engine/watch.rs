//! Recording every value that a small run moves or writes.

use std::collections::BTreeSet;

use bytes::Bytes;

use super::host::Host;
use super::store::Store;
use super::values::{self, Observer};
use crate::error::{Error, Result, limit};
use crate::exchange::{Parcel, parcels};
use crate::program::{Action, FrameId, Liveness, Program, StepId, Storage};
use crate::tensor::{Array, TileId, VarId};
use crate::threads::Threads;

/// Limits on a run that is watched, beyond which nobody would read it.
const MAX_TENSOR_VALUES: usize = 1024;
const MAX_STEPS: usize = 200;
const MAX_VALUES: usize = 20_000;

pub(crate) struct Recording {
    /// The inputs and weights.
    pub(crate) start: Vec<Piece>,
    /// One for each run of a step.
    pub(crate) frames: Vec<Frame>,
}

pub(crate) struct Frame {
    pub(crate) step: StepId,
    /// What left a tile, and the tiles that it reached.
    pub(crate) sent: Vec<(Piece, Vec<TileId>)>,
    /// Each tile's share of the variables that the step wrote.
    pub(crate) written: Vec<Piece>,
    /// The variables whose memory is free after it.
    pub(crate) freed: Vec<VarId>,
}

/// Some of one variable's values on one tile, in the order in which they are stored.
pub(crate) struct Piece {
    pub(crate) var: VarId,
    pub(crate) tile: TileId,
    pub(crate) values: Array,
}

impl Program {
    /// Refuses a program whose tensors are too big to read.
    pub(crate) fn check_watchable(&self) -> Result<()> {
        if let Some(big) =
            self.variables.iter().find(|variable| variable.footprint().len() > MAX_TENSOR_VALUES)
        {
            return Err(too_big(format!(
                "`{}` has {} values, over the limit of {MAX_TENSOR_VALUES} in a tensor",
                big.name,
                big.footprint().len()
            )));
        }
        Ok(())
    }

    /// Runs on values and records them, or refuses a run that is too big to read.
    pub(crate) fn watch(&self, host: &Host) -> Result<Recording> {
        self.check_watchable()?;
        let mut recorder = Recorder { program: self, frames: Vec::new(), values: 0 };
        let is_given = |&var: &VarId| self.variable(var).storage != Storage::Temporary;
        let given = (0..self.variables.len()).map(VarId::new).filter(is_given);
        let start = recorder.shares(given.collect(), &mut Store::new(self, 0))?;
        values::run_with(self, host, Some(&mut recorder), None)?;
        let mut frames = recorder.frames;
        self.mark_freed(&mut frames);
        Ok(Recording { start, frames })
    }

    /// What a loop shares with the steps around it is freed only after its last trip.
    fn mark_freed(&self, frames: &mut [Frame]) {
        let Liveness { spent, owners, .. } = self.liveness();
        for (step, spent) in self.step_ids().zip(spent) {
            for var in
                spent.into_iter().filter(|&var| !self.variable(var).storage.outlives_the_run())
            {
                if owners[var.index()] != FrameId::PROGRAM {
                    for frame in frames.iter_mut().filter(|frame| frame.step == step) {
                        frame.freed.push(var);
                    }
                } else if let Some(last) = frames.iter_mut().rfind(|frame| frame.step <= step) {
                    last.freed.push(var);
                }
            }
        }
    }
}

fn too_big(cause: String) -> Error {
    limit!("--steps is for small runs, and {cause}; use smaller shapes or fewer tiles")
}

struct Recorder<'a> {
    program: &'a Program,
    frames: Vec<Frame>,
    /// How many have been recorded.
    values: usize,
}

impl Recorder<'_> {
    /// The host's transfers are shown only where a stage of a pipeline has something to stream.
    fn is_shown(&self, step: StepId) -> bool {
        let step = self.program.step(step);
        let is_idle = || step.reads().chain(step.writes()).next().is_none();
        !matches!(step.action, Action::Stream(_)) || (step.frame != FrameId::PROGRAM && !is_idle())
    }

    fn piece(
        &mut self,
        var: VarId,
        tile: TileId,
        addresses: impl ExactSizeIterator<Item = usize>,
        store: &mut Store<'_>,
    ) -> Result<Piece> {
        let dtype = self.program.variables[var.index()].dtype;
        let len = addresses.len();
        self.values += len;
        if self.values > MAX_VALUES {
            return Err(too_big(format!("this one shows over the limit of {MAX_VALUES} values")));
        }
        store.touch(var, Threads::ONE)?;
        let stored = store.bytes(var);
        let size = dtype.host_bytes();
        let bytes: Bytes = addresses.flat_map(|at| &stored[at * size..][..size]).copied().collect();
        Ok(Piece { var, tile, values: Array::from_bytes(dtype, &[len], bytes)? })
    }

    /// Ordered by tile.
    fn shares(&mut self, vars: BTreeSet<VarId>, store: &mut Store<'_>) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        for var in vars {
            let footprint = self.program.variables[var.index()].footprint();
            for &tile in footprint.tiles() {
                pieces.push(self.piece(var, tile, footprint.addresses(tile), store)?);
            }
        }
        pieces.sort_by_key(|piece| piece.tile);
        Ok(pieces)
    }
}

impl Observer for Recorder<'_> {
    fn before(&mut self, step: StepId, store: &mut Store<'_>) -> Result<()> {
        if !self.is_shown(step) {
            return Ok(());
        }
        if self.frames.len() == MAX_STEPS {
            return Err(too_big(format!("this one takes over the limit of {MAX_STEPS} steps")));
        }
        let mut sent = Vec::new();
        let parcels = parcels(self.program.step(step).routes(), &self.program.target)?;
        for Parcel { sender, receivers, var, addresses } in parcels {
            sent.push((self.piece(var, sender, addresses.into_iter(), store)?, receivers));
        }
        self.frames.push(Frame { step, sent, written: Vec::new(), freed: Vec::new() });
        Ok(())
    }

    fn after(&mut self, step: StepId, store: &mut Store<'_>) -> Result<()> {
        if !self.is_shown(step) {
            return Ok(());
        }
        let written = self.shares(self.program.step(step).writes().collect(), store)?;
        self.frames.last_mut().expect("`before` began the frame").written = written;
        Ok(())
    }
}
