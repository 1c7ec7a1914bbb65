//! A route: the transfers that bring each tile what it wants of one tensor.

use std::ops::ControlFlow;
use std::sync::{Arc, OnceLock};

use crate::tensor::nest::{Flow, GO_ON, Loop, Nest, Point};
use crate::tensor::{Regions, Tensor, TileId};

/// How the receiver needs its elements, which decides what it pays to put them in place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Delivery {
    /// In a variable. Elements already on the tile are copied.
    Copy,
    /// As a kernel's operand. Long runs already on the tile are read where they lie.
    Operand,
    /// As the operand of a kernel that repeats elements by itself, and so needs each only once.
    Broadcast,
    /// In a variable, from a kernel that writes long runs on its own tile where they belong.
    Result,
}

/// Why the tiles already have what a route wants. Nothing then travels, and it takes memory for longer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stay {
    /// Its source never changes, and each tile was loaded with its own copy.
    Always,
    /// The step of this number had the same operand, and it has been kept since.
    Since(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Route {
    pub(crate) source: Tensor,
    pub(crate) wanted: Arc<Regions>,
    pub(crate) delivery: Delivery,
    pub(crate) stay: Option<Stay>,
    /// For each pattern, once [`Self::list_if_tiny`] has made it.
    listing: OnceLock<Vec<Vec<Move>>>,
}

/// One element: a slot of the source, an address there, and a place in the receiver's buffer.
type Move = [u32; 3];

/// A transfer of so few elements takes longer to find than to move.
const TINY: usize = 8;

impl Route {
    pub(crate) fn new(source: Tensor, wanted: Arc<Regions>, delivery: Delivery) -> Self {
        Self { source, wanted, delivery, stay: None, listing: OnceLock::new() }
    }

    /// Makes later deliveries quick, if no tile wants more than a few elements.
    pub(crate) fn list_if_tiny(&self) {
        let patterns = 0..self.wanted.pattern_count();
        let list = |pattern| {
            let mut moves = Vec::new();
            let _ = self.transfers(pattern, &mut |slot, _, nest| {
                nest.for_each(|p| moves.push([slot as u32, p.from as u32, p.to as u32]));
                GO_ON
            });
            moves
        };
        if patterns.clone().all(|pattern| self.wanted.len(pattern) <= TINY) {
            self.listing.get_or_init(|| patterns.map(list).collect());
        }
    }

    /// Streams the transfers to the tiles that want `pattern`: a slot of the source, the sending
    /// tile, and a nest from addresses to places in the receiver's buffer. Costing and moving both
    /// read this stream, and neither stores it.
    pub(super) fn transfers(
        &self,
        pattern: usize,
        visit: &mut dyn FnMut(usize, TileId, &Nest) -> Flow,
    ) -> Flow {
        self.wanted.nests(pattern).try_for_each(|nest| self.source.locate(&nest, visit))
    }

    /// The storage that holds a pattern just as its tiles want it, if there is such.
    pub(crate) fn in_place<'a>(&self, pattern: usize, sources: &[&'a [u8]]) -> Option<&'a [u8]> {
        let (len, size, mut found) =
            (self.wanted.len(pattern), self.source.dtype().host_bytes(), None);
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
            let buffer = buffer.as_chunks_mut::<SIZE>().0;
            for [slot, from, to] in listing[pattern].iter().map(|it| it.map(|at| at as usize)) {
                buffer[to] = sources[slot].as_chunks::<SIZE>().0[from];
            }
            return;
        }
        let mut batch: Vec<(&[u8; SIZE], i32)> = Vec::new();
        let flush = |batch: &mut Vec<(&[u8; SIZE], i32)>, buffer: &mut [u8]| {
            let buffer = buffer.as_chunks_mut::<SIZE>().0;
            batch.drain(..).for_each(|(element, to)| buffer[to as usize] = *element);
        };
        let _ = self.transfers(pattern, &mut |slot, _, nest| {
            if nest.len() > TINY {
                move_sized::<SIZE>(nest, sources[slot], buffer);
                return GO_ON;
            }
            let source = sources[slot].as_chunks::<SIZE>().0;
            nest.for_each(|p| batch.push((&source[p.from as usize], p.to)));
            if batch.len() >= BATCH {
                flush(&mut batch, buffer);
            }
            GO_ON
        });
        flush(&mut batch, buffer);
    }
}

/// Copies elements of `size` bytes from the nest's `from` positions to its `to` positions.
pub(crate) fn move_elements(size: usize, nest: &Nest, source: &[u8], destination: &mut [u8]) {
    match size {
        1 => move_sized::<1>(nest, source, destination),
        2 => move_sized::<2>(nest, source, destination),
        4 => move_sized::<4>(nest, source, destination),
        _ => move_sized::<8>(nest, source, destination),
    }
}

fn move_sized<const SIZE: usize>(nest: &Nest, source: &[u8], destination: &mut [u8]) {
    /// Below this many elements a loop is not worth running innermost for its locality.
    const SHORT: i32 = 4;
    let (source, destination) =
        (source.as_chunks::<SIZE>().0, destination.as_chunks_mut::<SIZE>().0);
    let is_run = |l: &Loop| {
        (l.step.from, l.step.to) == (1, 1) && (l.count >= SHORT || l.count as usize * SIZE == 8)
    };
    // Most transfers are of these forms, and too small to repay a copy of the nest.
    match *nest.loops() {
        [run] if is_run(&run) => return move_runs(nest.base, run, Loop::ONCE, source, destination),
        [run, rows] | [rows, run] if is_run(&run) => {
            return move_runs(nest.base, run, rows, source, destination);
        }
        _ => {}
    }
    let mut outer = *nest;
    let inner = outer.take_inner(|l| (l.count < SHORT && !is_run(l), l.step.to.abs()));
    match (inner.step.from, inner.step.to) {
        _ if is_run(&inner) => {
            let rows = outer.take_inner(|l| -l.count);
            outer.for_each(|p| move_runs(p, inner, rows, source, destination));
        }
        (0, 1) => outer.for_each(|p| {
            destination[p.to as usize..][..inner.count as usize].fill(source[p.from as usize])
        }),
        (from, to) => outer.for_each(|p| {
            for trip in 0..inner.count {
                destination[(p.to + trip * to) as usize] = source[(p.from + trip * from) as usize];
            }
        }),
    }
}

/// A run of neighbours for each trip of `rows`.
#[inline(always)]
fn move_runs<const SIZE: usize>(
    base: Point,
    run: Loop,
    rows: Loop,
    source: &[[u8; SIZE]],
    destination: &mut [[u8; SIZE]],
) {
    #[inline(always)]
    fn each<T: Copy>(base: Point, len: usize, rows: Loop, source: &[T], destination: &mut [T]) {
        for Point { from, to, .. } in (0..rows.count).map(|trip| base + rows.step * trip) {
            destination[to as usize..][..len].copy_from_slice(&source[from as usize..][..len]);
        }
    }
    // With a known length, a copy of a few bytes needs no call.
    match run.count as usize * SIZE {
        8 => each(base, 8 / SIZE, rows, source, destination),
        16 => each(base, 16 / SIZE, rows, source, destination),
        32 => each(base, 32 / SIZE, rows, source, destination),
        64 => each(base, 64 / SIZE, rows, source, destination),
        _ => each(base, run.count as usize, rows, source, destination),
    }
}
