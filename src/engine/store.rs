//! The values of live variables, and their way to and from the host.

use bytes::Bytes;

use super::shares::{fill_shares, worthwhile};
use super::spares::Spares;
use super::upload::{upload, upload_file};
use crate::error::Result;
use crate::exchange::{Delivery, Distinct, Route, move_elements};
use crate::program::{Batch, Program, Values, Variable};
use crate::tensor::nest::{GO_ON, Nest};
use crate::tensor::{Array, Buffer, Tensor, VarId};
use crate::threads::Threads;

/// The elements in one thread's job.
const SHARED_WORK: usize = 1 << 16;

/// A replica's values: one buffer a variable, holding its tiles' shares one after another.
pub(super) struct Store<'a> {
    program: &'a Program,
    /// Each variable has one for each of its entries, which is made when it is first needed.
    buffers: Vec<Vec<Option<Buffer>>>,
    /// The replica's micro-batch that steps are now working on.
    pub(super) micro_batch: usize,
    spares: Spares,
    replica: usize,
}

impl<'a> Store<'a> {
    pub(super) fn new(program: &'a Program, replica: usize) -> Self {
        let buffers =
            program.variables.iter().map(|variable| vec![None; variable.entries]).collect();
        Self { program, buffers, micro_batch: 0, spares: Spares::default(), replica }
    }

    fn entry(&self, var: VarId) -> usize {
        self.micro_batch % self.buffers[var.index()].len()
    }

    fn slot(&mut self, var: VarId) -> &mut Option<Buffer> {
        let entry = self.entry(var);
        &mut self.buffers[var.index()][entry]
    }

    /// Gives a variable its first values, unless it has some. The host keeps a constant only from its
    /// first use to its last.
    pub(super) fn touch(&mut self, var: VarId, threads: Threads) -> Result<()> {
        if self.slot(var).is_some() {
            return Ok(());
        }
        self.load(var, self.program.batches.batch(self.replica, self.entry(var)), threads)
    }

    /// Gives a variable its first values for a micro-batch.
    pub(super) fn load(&mut self, var: VarId, batch: Batch, threads: Threads) -> Result<()> {
        self.load_from(var, &self.program.variable(var).values, batch, threads)
    }

    pub(super) fn load_from(
        &mut self,
        var: VarId,
        values: &Values,
        batch: Batch,
        threads: Threads,
    ) -> Result<()> {
        self.free(var);
        let variable = self.program.variable(var);
        let len = variable.footprint().len() * variable.dtype.host_bytes();
        let spare = self.spares.take(len);
        let is_zeroed = spare.is_none();
        let mut buffer = spare.unwrap_or_else(|| Buffer::zeroed(len));
        match values {
            Values::Zeros if is_zeroed => {}
            Values::Zeros => buffer.as_mut().fill(0),
            Values::Made(values) => upload(&values(batch), variable, buffer.as_mut(), threads),
            Values::InFile(place) => {
                place.read(|file| upload_file(file, variable, buffer.as_mut()))?
            }
            Values::CopyOf(route) => self.load_copy(route, variable, buffer.as_mut(), threads)?,
        }
        self.put(var, buffer);
        Ok(())
    }

    /// A resident copy has its sources' first values, whatever has become of those since.
    fn load_copy(
        &self,
        route: &Route,
        variable: &Variable,
        buffer: &mut [u8],
        threads: Threads,
    ) -> Result<()> {
        let mut first_values = Store::new(self.program, self.replica);
        for &var in route.source.vars() {
            first_values.touch(var, threads)?;
        }
        let sources = first_values.sources(route);
        let threads = worthwhile(threads, variable.footprint().len());
        fill_shares(variable, buffer, route, threads, |pattern, share| match route.delivery {
            Delivery::Broadcast => Distinct::of(route, pattern).store(&sources, share),
            _ => route.deliver(pattern, &sources, share),
        });
        Ok(())
    }

    /// The storage of each variable that a route reads.
    pub(super) fn sources(&self, route: &Route) -> Vec<&[u8]> {
        route.source.vars().iter().map(|&var| self.bytes(var)).collect()
    }

    pub(super) fn bytes(&self, var: VarId) -> &[u8] {
        self.buffers[var.index()][self.entry(var)]
            .as_ref()
            .expect("the variable was touched")
            .as_ref()
    }

    /// Takes a buffer out to be written. If the step also reads it, the old values stay behind.
    pub(super) fn take(&mut self, var: VarId, is_read: bool) -> Buffer {
        let slot = self.slot(var);
        if is_read { slot.clone() } else { slot.take() }.expect("the variable was touched")
    }

    pub(super) fn put(&mut self, var: VarId, buffer: Buffer) {
        *self.slot(var) = Some(buffer);
    }

    pub(super) fn free(&mut self, var: VarId) {
        if let Some(freed) = self.slot(var).take() {
            self.spares.keep(freed);
        }
    }

    pub(super) fn download(&mut self, view: &Tensor, threads: Threads) -> Result<Array> {
        for &var in view.vars() {
            self.touch(var, threads)?;
        }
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
