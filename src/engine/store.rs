//! The values of live variables, and their way to and from the host.

use bytes::Bytes;

use super::spares::Spares;
use super::upload::{upload, upload_file};
use crate::error::Result;
use crate::exchange::move_elements;
use crate::program::{Batch, Origin, Program, Values};
use crate::tensor::Buffer;
use crate::tensor::nest::{GO_ON, Nest};
use crate::tensor::{Array, Tensor, VarId};
use crate::threads::Threads;

/// The elements in one thread's job.
const SHARED_WORK: usize = 1 << 16;

/// A replica's values: one buffer a variable, holding its tiles' shares one after another.
pub(super) struct Store<'a> {
    program: &'a Program,
    buffers: Vec<Option<Buffer>>,
    spares: Spares,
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
            spares: Spares::default(),
            replica,
            arrivals: vec![0; count],
        }
    }

    pub(super) fn is_first(&self) -> bool {
        self.replica == 0
    }

    /// Gives the variable its first values, unless it has some. An input takes the next micro-batch.
    pub(super) fn touch(&mut self, var: VarId, threads: Threads) -> Result<()> {
        if self.buffers[var.index()].is_some() {
            return Ok(());
        }
        let variable = &self.program.variables[var.index()];
        let len = variable.footprint().len() * variable.dtype.host_bytes();
        let spare = self.spares.take(len);
        let is_used = spare.is_some();
        let mut buffer = spare.unwrap_or_else(|| Buffer::zeroed(len));
        match &variable.origin {
            Origin::Input(Values::Made(values)) | Origin::Weight(Values::Made(values)) => {
                let replica = self.replica;
                let arrivals = &mut self.arrivals[var.index()];
                let number = replica * self.program.batches.micro_batches() + *arrivals;
                *arrivals += 1;
                upload(&values(Batch { replica, number }), variable, buffer.as_mut(), threads);
            }
            Origin::Input(Values::InFile(place)) | Origin::Weight(Values::InFile(place)) => {
                place.read(|file| upload_file(file, variable, buffer.as_mut()))?
            }
            _ if is_used => buffer.as_mut().fill(0),
            _ => {}
        }
        self.put(var, buffer);
        Ok(())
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
        self.buffers[var.index()].take().into_iter().for_each(|freed| self.spares.keep(freed));
    }

    pub(super) fn download(&mut self, view: &Tensor, threads: Threads) -> Result<Array> {
        view.vars().iter().try_for_each(|&var| self.touch(var, threads))?;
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
