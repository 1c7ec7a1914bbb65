//! Laying a variable's first values out as its tiles hold them.

use std::fs::File;
use std::io::{self, Read};

use super::shares::{Shares, batches, worthwhile};
use crate::exchange::move_elements;
use crate::program::Variable;
use crate::tensor::nest::{GO_ON, Nest};
use crate::tensor::{Array, Tensor};
use crate::threads::Threads;

/// More than a core's cache holds.
const LARGE_BYTES: usize = 16 << 20;
/// Large values go so many elements at a time, so that tiles whose columns are narrow find them in cache.
const PART: usize = 1 << 17;

pub(super) fn upload(values: &Array, variable: &Variable, buffer: &mut [u8], threads: Threads) {
    let size = variable.dtype.host_bytes();
    if values.shape().is_empty() {
        let mut everywhere = Nest::run(0, 0, buffer.len() / size);
        everywhere.transform(|p| p.from = 0);
        if !buffer.is_empty() {
            move_elements(size, &everywhere, values.bytes(), buffer);
        }
        return;
    }
    if values.bytes().len() >= LARGE_BYTES {
        let whole = variable.mapping.preview(variable.dtype);
        for (nth, part) in values.bytes().chunks(PART * size).enumerate() {
            place(&whole, nth * PART, part, buffer);
        }
        return;
    }
    let holdings = variable.mapping.holdings();
    let tiles = variable.footprint().tiles();
    let threads = worthwhile(threads, variable.footprint().len());
    let mut shares = Shares::new(variable, buffer);
    let jobs =
        batches(tiles.len(), threads).map(|batch| (shares.up_to(tiles[batch.end - 1]), batch));
    threads.map(jobs.collect(), |(mut shares, batch)| {
        for &tile in &tiles[batch] {
            let share = shares.of(tile);
            for nest in holdings.on(tile) {
                move_elements(size, &nest, values.bytes(), share);
            }
        }
    });
}

pub(super) fn upload_file(
    file: &mut File,
    variable: &Variable,
    buffer: &mut [u8],
) -> io::Result<()> {
    let whole = variable.mapping.preview(variable.dtype);
    let size = variable.dtype.host_bytes();
    let mut part = Vec::new();
    for start in (0..whole.len()).step_by(PART) {
        part.resize(PART.min(whole.len() - start) * size, 0);
        file.read_exact(&mut part)?;
        place(&whole, start, &part, buffer);
    }
    Ok(())
}

/// `part` holds the elements of `whole` from the position `start`.
fn place(whole: &Tensor, start: usize, part: &[u8], buffer: &mut [u8]) {
    let size = whole.dtype().host_bytes();
    let _ = whole.locate(&Nest::run(start, 0, part.len() / size), &mut |_, _, nest| {
        move_elements(size, &nest.reversed(), part, buffer);
        GO_ON
    });
}
