//! Host memory for values.

use bytemuck::{cast_slice, cast_slice_mut};

/// Zeroed bytes that are aligned for every element type.
#[derive(Clone, Debug, Default)]
pub(crate) struct Buffer {
    words: Vec<u64>,
    len: usize,
}

impl Buffer {
    pub(crate) fn zeroed(len: usize) -> Self {
        Self { words: vec![0; len.div_ceil(8)], len }
    }

    pub(crate) fn capacity(&self) -> usize {
        self.words.len() * 8
    }

    /// Changes the length, leaving the contents unspecified.
    pub(crate) fn reuse(&mut self, len: usize) {
        if self.capacity() < len {
            *self = Self::zeroed(len);
        }
        self.len = len;
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &cast_slice(&self.words)[..self.len]
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        &mut cast_slice_mut(&mut self.words)[..self.len]
    }
}
