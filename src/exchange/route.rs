//! A route: the transfers that bring each tile what it wants of one tensor.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};

use super::listing::Listing;
use super::moves::{TINY, move_sized};
use crate::tensor::nest::{Flow, GO_ON, Nest};
use crate::tensor::{Regions, Tensor, TileId};

/// How the receiver needs its elements, which decides what it pays to put them in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Delivery {
    /// They go into a variable. Elements already on the tile are copied.
    Copy,
    /// They are a kernel's operand. Long runs already on the tile are read where they lie.
    Operand,
    /// They are the operand of a kernel that repeats elements by itself, and so needs each only once.
    Broadcast,
    /// They go into a variable, from a kernel that writes long runs on its own tile where they belong.
    Result,
}

#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub(crate) source: Tensor,
    pub(crate) wanted: Arc<Regions>,
    pub(crate) delivery: Delivery,

    /// The engine may give it one, which makes deliveries quicker and changes none.
    pub(crate) listing: OnceLock<Arc<Listing>>,
}

impl Route {
    pub(crate) fn new(source: Tensor, wanted: Arc<Regions>, delivery: Delivery) -> Self {
        Self { source, wanted, delivery, listing: OnceLock::new() }
    }

    /// Its transfers, unless they would take over `room` bytes.
    pub(crate) fn list(&self, room: usize) -> Option<Listing> {
        let mut listing = Listing::default();
        for pattern in 0..self.wanted.pattern_count() {
            let walk = self.transfers(pattern, &mut |slot, _, nest| {
                listing.add(slot, nest);
                if listing.bytes() > room { ControlFlow::Break(()) } else { GO_ON }
            });
            walk.continue_value()?;
            listing.end_pattern();
        }
        Some(listing)
    }

    /// Streams the transfers to the tiles that want `pattern`: a slot of the source, the sending
    /// tile, and a nest from addresses to places in the receiver's buffer. Costing and moving both
    /// read this stream.
    pub(super) fn transfers(
        &self,
        pattern: usize,
        visit: &mut dyn FnMut(usize, TileId, &Nest) -> Flow,
    ) -> Flow {
        for nest in self.wanted.nests(pattern) {
            self.source.locate(&nest, visit)?;
        }
        Flow::Continue(())
    }

    /// The storage that holds a pattern just as its tiles want it, if there is such.
    pub(crate) fn in_place<'a>(&self, pattern: usize, sources: &[&'a [u8]]) -> Option<&'a [u8]> {
        let len = self.wanted.len(pattern);
        let size = self.source.dtype().host_bytes();
        let mut found = None;
        let _ = self.transfers(pattern, &mut |slot, _, nest| {
            if nest.is_run() && nest.len() == len {
                found = Some(&sources[slot][nest.base.from as usize * size..][..len * size]);
            }
            ControlFlow::Break(())
        });
        found
    }

    /// Fills one tile's buffer, given the storage of each of the source's variables.
    pub(crate) fn deliver(&self, pattern: usize, sources: &[&[u8]], buffer: &mut [u8]) {
        match self.source.dtype().host_bytes() {
            1 => self.deliver_sized::<1>(pattern, sources, buffer),
            2 => self.deliver_sized::<2>(pattern, sources, buffer),
            4 => self.deliver_sized::<4>(pattern, sources, buffer),
            _ => self.deliver_sized::<8>(pattern, sources, buffer),
        }
    }

    /// Tiny transfers miss the host's cache once each. Moved in a batch, their misses overlap.
    fn deliver_sized<const SIZE: usize>(
        &self,
        pattern: usize,
        sources: &[&[u8]],
        buffer: &mut [u8],
    ) {
        const BATCH: usize = 512;
        if let Some(listing) = self.listing.get() {
            return listing.deliver::<SIZE>(pattern, sources, buffer);
        }
        let mut batch: Vec<(&[u8; SIZE], i32)> = Vec::new();
        let flush = |batch: &mut Vec<(&[u8; SIZE], i32)>, buffer: &mut [u8]| {
            let (buffer, _) = buffer.as_chunks_mut::<SIZE>();
            for (element, to) in batch.drain(..) {
                buffer[to as usize] = *element;
            }
        };
        let _ = self.transfers(pattern, &mut |slot, _, nest| {
            if nest.len() > TINY {
                move_sized::<SIZE>(nest.base, nest, sources[slot], buffer);
                return GO_ON;
            }
            let (source, _) = sources[slot].as_chunks::<SIZE>();
            nest.for_each(|point| batch.push((&source[point.from as usize], point.to)));
            if batch.len() >= BATCH {
                flush(&mut batch, buffer);
            }
            GO_ON
        });
        flush(&mut batch, buffer);
    }
}
