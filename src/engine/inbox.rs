//! Where the host keeps what a route delivers to a kernel.

use super::shares::{batches, worthwhile};
use crate::exchange::Route;
use crate::tensor::Buffer;
use crate::tensor::TileId;
use crate::threads::Threads;

/// The most host memory that one route's multicasts are kept in.
const MAX_SHARED_BYTES: usize = 64 << 20;

/// An operand of so many bytes is not copied, if it lies in one piece.
const WORTH_BORROWING: usize = 4096;

/// A route that is about to deliver.
pub(super) struct Post<'a> {
    pub(super) route: &'a Route,
    /// The storage of each of its source's variables.
    sources: Vec<&'a [u8]>,
    /// Each pattern's elements, if several tiles receive each and so can read one copy.
    shared: Vec<Buffer>,
}

/// A thread's buffer for one route, and the pattern that it holds.
#[derive(Clone, Default)]
pub(super) struct Inbox {
    buffer: Buffer,
    pattern: Option<usize>,
}

impl Inbox {
    /// A pattern's `len` bytes, which `fill` writes unless they are here already.
    pub(super) fn filled(
        &mut self,
        pattern: usize,
        len: usize,
        fill: impl FnOnce(&mut [u8]),
    ) -> &[u8] {
        if self.pattern.replace(pattern) != Some(pattern) {
            self.buffer.reuse(len);
            fill(self.buffer.as_mut());
        }
        self.buffer.as_ref()
    }
}

impl<'a> Post<'a> {
    pub(super) fn new(route: &'a Route, sources: Vec<&'a [u8]>, threads: Threads) -> Self {
        let mut post = Self { route, sources, shared: Vec::new() };
        let wanted = &route.wanted;
        let patterns = wanted.pattern_count();
        let bytes: usize = (0..patterns).map(|pattern| post.bytes(pattern)).sum();
        if 2 * patterns <= wanted.tiles().len() && bytes <= MAX_SHARED_BYTES {
            let threads = worthwhile(threads, bytes / route.source.dtype().host_bytes());
            let deliver = |pattern| {
                let mut buffer = Buffer::default();
                buffer.reuse(post.bytes(pattern));
                route.deliver(pattern, &post.sources, buffer.as_mut());
                buffer
            };
            let jobs = batches(patterns, threads).collect();
            let batches = threads.map(jobs, |batch| batch.map(deliver).collect::<Vec<_>>());
            post.shared = batches.into_iter().flatten().collect();
        }
        post
    }

    fn bytes(&self, pattern: usize) -> usize {
        self.route.wanted.len(pattern) * self.route.source.dtype().host_bytes()
    }

    /// What `tile` receives, and no more.
    pub(super) fn receive<'b>(&'b self, tile: TileId, inbox: &'b mut Inbox) -> &'b [u8] {
        let Some(pattern) = self.route.wanted.pattern_on(tile) else {
            return bytemuck::cast_slice::<u64, _>(&[]);
        };
        if let Some(shared) = self.shared.get(pattern) {
            return shared.as_ref();
        }
        let len = self.bytes(pattern);
        if len >= WORTH_BORROWING
            && let Some(bytes) = self.route.in_place(pattern, &self.sources)
        {
            return bytes;
        }
        inbox.filled(pattern, len, |buffer| self.route.deliver(pattern, &self.sources, buffer))
    }
}
