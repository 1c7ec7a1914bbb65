//! Buffers that have been freed, kept because new ones would have to be faulted in.

use std::ops::Range;

use crate::tensor::Buffer;

/// The allocator itself keeps smaller ones, and larger ones would hold too much back.
const WORTH_KEEPING: Range<usize> = 64 << 10..32 << 20;
const MAX_KEPT: usize = 8;

#[derive(Default)]
pub(super) struct Spares(Vec<Buffer>);

impl Spares {
    pub(super) fn keep(&mut self, buffer: Buffer) {
        if WORTH_KEEPING.contains(&buffer.capacity()) {
            self.0.insert(0, buffer);
            self.0.truncate(MAX_KEPT);
        }
    }

    /// The latest that wastes at most half its room. Its contents are unspecified.
    pub(super) fn take(&mut self, len: usize) -> Option<Buffer> {
        let at = self.0.iter().position(|spare| (len..=2 * len).contains(&spare.capacity()))?;
        let mut buffer = self.0.remove(at);
        buffer.reuse(len);
        Some(buffer)
    }
}
