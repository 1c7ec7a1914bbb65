//! The values that the tiles of a small run hold and send.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::engine::watch::{Piece, Recording};
use crate::program::Program;
use crate::report::format::elements;
use crate::report::steps::distinct_names;
use crate::tensor::{TileId, VarId};

pub(super) struct Film {
    recording: Recording,
    /// Those of the variables.
    names: Vec<String>,
}

/// One tile's share of a variable.
#[derive(Serialize)]
pub(super) struct Holding {
    tile: TileId,
    name: String,
    /// Its values before the frame, if it had any, and after it.
    before: Option<Vec<String>>,
    after: Vec<String>,
    is_written: bool,
}

impl Film {
    pub(super) fn of(recording: Recording, program: &Program) -> Self {
        Self { recording, names: distinct_names(program) }
    }

    /// All that is on the tiles during a frame, in the order of the tiles.
    pub(super) fn holdings(&self, frame: usize) -> Vec<Holding> {
        fn keyed(pieces: &[Piece]) -> impl Iterator<Item = ((TileId, VarId), &Piece)> {
            pieces.iter().map(|piece| ((piece.tile, piece.var), piece))
        }
        let mut before: BTreeMap<_, _> = keyed(&self.recording.start).collect();
        for earlier in &self.recording.frames[..frame] {
            before.extend(keyed(&earlier.written));
            before.retain(|(_, var), _| !earlier.freed.contains(var));
        }
        let written: BTreeMap<_, _> = keyed(&self.recording.frames[frame].written).collect();
        let mut after = before.clone();
        after.extend(&written);
        let holding = |(key, piece): (_, &Piece)| Holding {
            tile: piece.tile,
            name: self.names[piece.var.index()].clone(),
            before: before.get(&key).map(|old| elements(&old.values)),
            after: elements(&piece.values),
            is_written: written.contains_key(&key),
        };
        after.into_iter().map(holding).collect()
    }

    /// The values that one tile sends to just these others in a frame.
    pub(super) fn sent(&self, frame: usize, from: TileId, to: &[TileId]) -> Vec<String> {
        let parcels = self.recording.frames[frame].sent.iter();
        let matching = parcels.filter(|(piece, receivers)| piece.tile == from && receivers == to);
        matching.flat_map(|(piece, _)| elements(&piece.values)).collect()
    }
}
