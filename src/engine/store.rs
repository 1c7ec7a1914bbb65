//! The values of live variables, and their way to and from the host.

use std::ops::Range;

use bytes::Bytes;

use crate::error::Result;
use crate::exchange::move_elements;
use crate::program::Batch;
use crate::program::{Origin, Program, Variable};
use crate::tensor::nest::{GO_ON, Nest};
use crate::tensor::number::Buffer;
use crate::tensor::{Array, Tensor, TileId, VarId};
use crate::threads::Threads;

/// The elements in one thread's job.
const SHARED_WORK: usize = 1 << 16;
/// Work on fewer elements than this does not repay starting a thread.
const WORTH_THREADS: usize = 1 << 18;

/// More than a core's cache holds.
const LARGE_BYTES: usize = 16 << 20;

/// A replica's values: one buffer a variable, holding its tiles' shares one after another.
pub(super) struct Store<'a> {
    program: &'a Program,
    buffers: Vec<Option<Buffer>>,
    /// That of the weight which was freed last. The next one need not be zeroed or faulted in.
    spare: Buffer,
    replica: usize,
    /// How often each variable has been given its first values.
    arrivals: Vec<usize>,
}

impl<'a> Store<'a> {
    pub(super) fn new(program: &'a Program, replica: usize) -> Self {
        let count = program.variables.len();
        Self {
            program,
            buffers: vec![None; count],
            spare: Buffer::default(),
            replica,
            arrivals: vec![0; count],
        }
    }

    pub(super) fn is_first(&self) -> bool {
        self.replica == 0
    }

    /// Gives the variable its first values, unless it has some. An input takes the next micro-batch.
    pub(super) fn touch(&mut self, var: VarId, threads: Threads) {
        let variable = &self.program.variables[var.index()];
        self.buffers[var.index()].get_or_insert_with(|| {
            let len = variable.footprint().len() * variable.dtype.host_bytes();
            let mut buffer;
            if let Origin::Input(values) | Origin::Weight(values) = &variable.origin {
                buffer = if len < SHARED_WORK {
                    Buffer::default()
                } else {
                    std::mem::take(&mut self.spare)
                };
                buffer.reuse(len);
                let (replica, arrivals) = (self.replica, &mut self.arrivals[var.index()]);
                let number = replica * self.program.batches.micro_batches() + *arrivals;
                *arrivals += 1;
                upload(&values(Batch { replica, number }), variable, buffer.as_mut(), threads);
            } else {
                buffer = Buffer::zeroed(len);
            }
            buffer
        });
    }

    pub(super) fn bytes(&self, var: VarId) -> &[u8] {
        self.buffers[var.index()].as_ref().expect("the variable was touched").as_ref()
    }

    /// Takes a buffer out to be written. If the step also reads it, the old values stay behind.
    pub(super) fn take(&mut self, var: VarId, is_read: bool) -> Buffer {
        let slot = &mut self.buffers[var.index()];
        if is_read { slot.clone() } else { slot.take() }.expect("the variable was touched")
    }

    pub(super) fn put(&mut self, var: VarId, buffer: Buffer) {
        self.buffers[var.index()] = Some(buffer);
    }

    pub(super) fn free(&mut self, var: VarId) {
        let freed = self.buffers[var.index()].take();
        let is_weight = matches!(self.program.variables[var.index()].origin, Origin::Weight(_));
        if let Some(freed) = freed.filter(|it| is_weight && it.as_ref().len() >= SHARED_WORK) {
            self.spare = freed;
        }
    }

    pub(super) fn download(&mut self, view: &Tensor, threads: Threads) -> Result<Array> {
        view.vars().iter().for_each(|&var| self.touch(var, threads));
        let size = view.dtype().host_bytes();
        let mut values = Buffer::zeroed(view.len() * size);
        let sources: Vec<&[u8]> = view.vars().iter().map(|&var| self.bytes(var)).collect();
        // A chunk at a time, so that a transposed view is written to memory that stays in cache.
        let chunks = values.as_mut().chunks_mut(SHARED_WORK * size).enumerate();
        threads.map(chunks.collect(), |(index, chunk)| {
            let positions = Nest::run(index * SHARED_WORK, 0, chunk.len() / size);
            let _ = view.locate(&positions, &mut |slot, _, nest| {
                move_elements(size, nest, sources[slot], chunk);
                GO_ON
            });
        });
        Array::from_bytes(view.dtype(), view.shape(), Bytes::from_owner(values))
    }
}

fn upload(values: &Array, variable: &Variable, buffer: &mut [u8], threads: Threads) {
    let size = variable.dtype.host_bytes();
    if values.shape().is_empty() {
        let mut everywhere = Nest::run(0, 0, buffer.len() / size);
        everywhere.transform(|p| p.from = 0);
        if !buffer.is_empty() {
            move_elements(size, &everywhere, values.bytes(), buffer);
        }
        return;
    }
    // A large weight goes a part at a time, so that tiles whose columns are narrow find it in cache.
    if values.bytes().len() >= LARGE_BYTES {
        let (whole, len) = (variable.mapping.preview(variable.dtype), variable.footprint().len());
        for start in (0..len).step_by(4 * SHARED_WORK) {
            let part = Nest::run(start, start, (len - start).min(4 * SHARED_WORK));
            let _ = whole.locate(&part, &mut |_, _, nest| {
                move_elements(size, &nest.reversed(), values.bytes(), buffer);
                GO_ON
            });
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

pub(super) fn worthwhile(threads: Threads, elements: usize) -> Threads {
    if elements < WORTH_THREADS { Threads::ONE } else { threads }
}

/// Cuts a list of tiles into several batches a thread, so that uneven tiles even out.
pub(super) fn batches(tiles: usize, threads: Threads) -> impl Iterator<Item = Range<usize>> {
    let count = if threads.count() == 1 { 1 } else { 16 * threads.count() };
    let size = tiles.div_ceil(count).max(1);
    (0..tiles).step_by(size).map(move |start| start..tiles.min(start + size))
}

/// Write access to the shares of one variable on a run of tiles.
pub(super) struct Shares<'a> {
    variable: &'a Variable,
    /// The offset of `bytes` in the variable's buffer.
    start: usize,
    bytes: &'a mut [u8],
}

impl<'a> Shares<'a> {
    pub(super) fn new(variable: &'a Variable, bytes: &'a mut [u8]) -> Self {
        Self { variable, start: 0, bytes }
    }

    /// Splits off the shares of all tiles up to and including `tile`.
    pub(super) fn up_to(&mut self, tile: TileId) -> Self {
        let (start, end) = (self.start, byte_range(self.variable, tile).end);
        let bytes;
        (bytes, self.bytes) = std::mem::take(&mut self.bytes).split_at_mut(end - start);
        self.start = end;
        Self { variable: self.variable, start, bytes }
    }

    pub(super) fn of(&mut self, tile: TileId) -> &mut [u8] {
        let range = byte_range(self.variable, tile);
        &mut self.bytes[range.start - self.start..range.end - self.start]
    }
}

/// Where a tile's share lies in its variable's buffer.
pub(super) fn byte_range(variable: &Variable, tile: TileId) -> Range<usize> {
    let (addresses, size) = (variable.footprint().addresses(tile), variable.dtype.host_bytes());
    addresses.start * size..addresses.end * size
}
