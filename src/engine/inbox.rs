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
                post.deliver(pattern, &mut buffer);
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

    fn deliver(&self, pattern: usize, buffer: &mut Buffer) {
        buffer.reuse(self.bytes(pattern));
        self.route.deliver(pattern, &self.sources, buffer.as_mut());
    }

    /// What `tile` receives, and no more.
    pub(super) fn receive<'b>(&'b self, tile: TileId, inbox: &'b mut Inbox) -> &'b [u8] {
        let Some(pattern) = self.route.wanted.pattern_on(tile) else {
            return bytemuck::cast_slice::<u64, _>(&[]);
        };
        if let Some(shared) = self.shared.get(pattern) {
            return shared.as_ref();
        }
        let is_long = self.bytes(pattern) >= WORTH_BORROWING;
        if let Some(bytes) = is_long.then(|| self.route.in_place(pattern, &self.sources)).flatten()
        {
            return bytes;
        }
        if inbox.pattern.replace(pattern) != Some(pattern) {
            self.deliver(pattern, &mut inbox.buffer);
        }
        inbox.buffer.as_ref()
    }
}
