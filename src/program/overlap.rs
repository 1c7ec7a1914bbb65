//! Refusing a step in which two writers reach the same element.

use std::ops::Range;

use super::builder::ProgramBuilder;
use crate::error::{Error, ErrorKind, Result};
use crate::tensor::nest::Nest;
use crate::tensor::{Tensor, TileId, VarId};

/// Addresses that two writers, given by number, both reach.
struct Clash {
    var: VarId,
    writers: [usize; 2],
    addresses: Range<i32>,
}

impl ProgramBuilder {
    pub(super) fn refuse_overlap<'a>(
        &self,
        writers: impl IntoIterator<Item = (String, &'a Tensor)>,
    ) -> Result<()> {
        let (mut names, mut pieces) = (Vec::new(), Vec::new());
        for (name, view) in writers {
            refuse_repeats(&name, view)?;
            let writer = names.len();
            view.locate_all(|slot, tile, nest| {
                pieces.push(((view.vars()[slot], tile), writer, *nest))
            });
            names.push(name);
        }
        pieces.sort_by_key(|piece| piece.0);
        let mut clashes = pieces.chunk_by(|a, b| a.0 == b.0).flat_map(clashes_on_a_tile);
        let Some(Clash { var, writers, mut addresses }) = clashes.next() else { return Ok(()) };
        // Followed across tiles, so that the error gives the whole of the shared range.
        for next in clashes {
            if (next.var, next.writers, next.addresses.start) != (var, writers, addresses.end) {
                break;
            }
            addresses.end = next.addresses.end;
        }
        let ([first, second], Range { start, end }) = (writers.map(|at| &names[at]), addresses);
        let variable = &self.program.variables[var.index()].name;
        let cause =
            format!("{first} and {second} both write elements [{start},{end}) of `{variable}`");
        Err(Error::new(ErrorKind::OverlappingWrites, cause))
    }
}

pub(super) fn refuse_repeats(writer: &str, view: &Tensor) -> Result<()> {
    if view.repeats() {
        let cause = format!("{writer} writes to a view that repeats elements");
        return Err(Error::new(ErrorKind::OverlappingWrites, cause));
    }
    Ok(())
}

/// Runs are listed for one tile at a time, and only where it has several writers.
fn clashes_on_a_tile(pieces: &[((VarId, TileId), usize, Nest)]) -> Vec<Clash> {
    if pieces.iter().all(|piece| piece.1 == pieces[0].1) {
        return Vec::new();
    }
    let mut runs = Vec::new();
    for (_, writer, nest) in pieces {
        let (starts, len) = nest.source_runs();
        starts.for_each(|p| runs.push((p.from, p.from + len, *writer)));
    }
    runs.sort_unstable();
    let clash = |pair: &[(i32, i32, usize)]| {
        let (a, b) = (pair[0], pair[1]);
        let (var, writers) = (pieces[0].0.0, [a.2.min(b.2), a.2.max(b.2)]);
        (b.0 < a.1).then(|| Clash { var, writers, addresses: b.0..a.1.min(b.1) })
    };
    runs.windows(2).filter_map(clash).collect()
}
