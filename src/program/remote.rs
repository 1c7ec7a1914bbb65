//! Variables in streaming memory, and the steps that load and store them.

use super::builder::ProgramBuilder;
use super::step::{Action, Exchange, RemoteCopy};
use super::variable::{Contents, Storage, Values};
use crate::error::Result;
use crate::tensor::{DType, Mapping, Tensor};

/// A tensor of fewer elements stays on the tiles, since its transfer would be nearly all latency (assumed).
pub(crate) const LEAST_OFFLOADED: usize = 1024;

/// A tensor is loaded ahead only if it fills at most one part in this many of the I/O tiles, which also
/// hold the host's buffers (assumed).
const IO_MEMORY_PARTS: u64 = 2;

impl ProgramBuilder {
    /// A remote variable of the current op, which starts as zeros. It is loaded as `mapping` says.
    pub(crate) fn allocate_remote(
        &mut self,
        what: &str,
        dtype: DType,
        mapping: &Mapping,
    ) -> Tensor {
        let name = self.owned_name(what);
        self.declare(name, dtype, mapping, Storage::Remote, Values::Zeros)
    }

    pub(crate) fn is_remote(&self, whole: &Tensor) -> bool {
        self.program.variable(whole.vars()[0]).storage == Storage::Remote
    }

    /// Copies on the tiles of whole remote variables, from one transfer.
    pub(crate) fn loaded(&mut self, cause: &'static str, remote: &[Tensor]) -> Result<Vec<Tensor>> {
        let mut copies = Exchange::default();
        let mut loaded = Vec::new();
        for source in remote {
            let mapping = source.mapping()?;
            let copy = self.allocate("a copy", source.dtype(), &mapping);
            self.mark_as_loaded(&copy, source);
            copies.add(source, &copy, &mapping);
            loaded.push(copy);
        }
        self.push(cause, Action::Remote(RemoteCopy { copies, is_ahead: false }));
        Ok(loaded)
    }

    /// As [`Self::loaded`], but through the I/O tiles if they have room, so that others compute meanwhile.
    pub(crate) fn loaded_ahead(&mut self, cause: &'static str, remote: &Tensor) -> Result<Tensor> {
        let target = self.target();
        let bytes = remote.dtype().tile_width().bytes(remote.len() as u64);
        let has_room = bytes * IO_MEMORY_PARTS <= target.io_tiles as u64 * target.tile_bytes;
        let Some(io_tiles) = target.io_tiles_beside(remote.element(0).tile).filter(|_| has_room)
        else {
            return Ok(self.loaded(cause, std::slice::from_ref(remote))?.swap_remove(0));
        };
        let mapping = Mapping::linear(remote.kind(), io_tiles);
        let buffer = self.allocate("a buffer", remote.dtype(), &mapping);
        let mut copies = Exchange::default();
        copies.add(remote, &buffer, &mapping);
        self.push(cause, Action::Remote(RemoteCopy { copies, is_ahead: true }));
        let copy = self.copied("fetch it from the I/O tiles", &buffer, &remote.mapping()?)?;
        self.mark_as_loaded(&buffer, remote);
        self.mark_as_loaded(&copy, remote);
        Ok(copy)
    }

    /// A copy counts as the kind of memory that its remote variable is.
    fn mark_as_loaded(&mut self, copy: &Tensor, remote: &Tensor) {
        self.variable_mut(copy).contents = match self.variable_mut(remote).contents {
            state @ (Contents::OptimizerState | Contents::Carried) => state,
            _ => Contents::StreamedWeight,
        };
    }

    /// Writes tensors over whole remote variables, in one transfer.
    pub(crate) fn store(
        &mut self,
        cause: &'static str,
        sources: &[Tensor],
        remote: &[Tensor],
    ) -> Result<()> {
        let mut copies = Exchange::default();
        for (source, destination) in sources.iter().zip(remote) {
            copies.add(source, destination, &destination.mapping()?);
        }
        self.push(cause, Action::Remote(RemoteCopy { copies, is_ahead: false }));
        Ok(())
    }
}
