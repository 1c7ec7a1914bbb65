//! Host memory for values.

use bytemuck::{cast_slice, cast_slice_mut};
use memmap2::MmapMut;

/// This is two huge pages, so that at least one lies wholly inside.
const WORTH_MAPPING: usize = 4 << 20;

/// Zeroed bytes that are aligned for every element type.
#[derive(Debug, Default)]
pub(crate) struct Buffer {
    allocation: Allocation,
    len: usize,
}

#[derive(Debug)]
enum Allocation {
    Words(Vec<u64>),
    /// Huge pages where the host has them, since small ones take longer to fault in than to fill.
    Pages(MmapMut),
}

impl Default for Allocation {
    fn default() -> Self {
        Self::Words(Vec::new())
    }
}

impl Allocation {
    fn zeroed(len: usize) -> Self {
        if len >= WORTH_MAPPING
            && let Ok(pages) = MmapMut::map_anon(len)
        {
            #[cfg(target_os = "linux")]
            let _ = pages.advise(memmap2::Advice::HugePage);
            return Self::Pages(pages);
        }
        Self::Words(vec![0; len.div_ceil(8)])
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Words(words) => cast_slice(words),
            Self::Pages(pages) => pages,
        }
    }
}

impl Buffer {
    pub(crate) fn zeroed(len: usize) -> Self {
        Self { allocation: Allocation::zeroed(len), len }
    }

    pub(crate) fn capacity(&self) -> usize {
        self.allocation.bytes().len()
    }

    /// Changes the length, leaving the contents unspecified.
    pub(crate) fn reuse(&mut self, len: usize) {
        if self.capacity() < len {
            *self = Self::zeroed(len);
        }
        self.len = len;
    }
}

impl Clone for Buffer {
    fn clone(&self) -> Self {
        let mut copy = Self::zeroed(self.len);
        copy.as_mut().copy_from_slice(self.as_ref());
        copy
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.allocation.bytes()[..self.len]
    }
}

impl AsMut<[u8]> for Buffer {
    fn as_mut(&mut self) -> &mut [u8] {
        match &mut self.allocation {
            Allocation::Words(words) => &mut cast_slice_mut(words)[..self.len],
            Allocation::Pages(pages) => &mut pages[..self.len],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_and_large_buffers_are_zeroed_aligned_and_copied_whole() {
        for len in [8, WORTH_MAPPING - 8, WORTH_MAPPING + 8] {
            let mut buffer = Buffer::zeroed(len);
            assert!(cast_slice::<u8, u64>(buffer.as_ref()).iter().all(|&word| word == 0));
            buffer.as_mut()[len - 1] = 7;
            let copy = buffer.clone();
            buffer.as_mut()[len - 1] = 9;
            assert_eq!((copy.as_ref().len(), copy.as_ref()[len - 1]), (len, 7));
        }
    }
}
