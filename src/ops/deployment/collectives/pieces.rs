//! How a tile cuts what it holds into a piece for each replica of its pod.

use std::ops::Range;
use std::sync::Arc;

use crate::error::Result;
use crate::ops::mechanisms::counted_loop::slice_estimate;
use crate::program::{Operand, ProgramBuilder, Rings};
use crate::tensor::{Mapping, Tensor};
use crate::tiles::{Kernel, TileMemory};

#[derive(Clone, Copy)]
pub(super) struct Cut {
    pub(super) rings: Rings,
    /// Whether a tile's variables are joined before they are cut. Otherwise a piece has a part of each.
    is_joined: bool,
}

/// Neighbouring elements of a piece, which are neighbours in one of the tile's variables too.
pub(super) struct Segment {
    pub(super) variable: usize,
    pub(super) in_variable: Range<usize>,
    /// It counts from the start of the window that was asked for.
    pub(super) in_window: Range<usize>,
}

impl Cut {
    /// Joining wastes least on padding.
    pub(super) fn of_all(builder: &ProgramBuilder) -> Self {
        Self { rings: builder.rings(), is_joined: true }
    }

    /// A variable's pieces are then the same, whichever others go with it.
    pub(super) fn of_each(builder: &ProgramBuilder) -> Self {
        Self { rings: builder.rings(), is_joined: false }
    }

    fn count(self) -> usize {
        self.rings.within_pods.size
    }

    /// The elements in a piece, padding included. `held` has the tile's share of each variable.
    pub(super) fn wide_len(self, held: &[usize]) -> u64 {
        let count = self.count() as u64;
        let lens = held.iter().map(|&len| len as u64);
        if self.is_joined {
            lens.sum::<u64>().div_ceil(count)
        } else {
            lens.map(|len| len.div_ceil(count)).sum()
        }
    }

    /// The same for one variable, or for values that the host holds.
    fn len(self, held: &[usize]) -> usize {
        self.wide_len(held) as usize
    }

    /// Where a window of a piece lies. Its padding lies nowhere.
    pub(super) fn segments(
        self,
        held: &[usize],
        piece: usize,
        window: Range<usize>,
    ) -> Vec<Segment> {
        let piece_start = (piece * self.len(held)) as isize;
        let mut segments = Vec::new();
        let mut before = 0;
        for (variable, &len) in held.iter().enumerate() {
            let part = if self.is_joined { len } else { len.div_ceil(self.count()) } as isize;
            // The variable's first element would lie at `origin` in the piece, which shows only `shown`.
            let (origin, shown) = if self.is_joined {
                (before - piece_start, 0..isize::MAX)
            } else {
                (before - piece as isize * part, before..before + part)
            };
            let start = (window.start as isize).max(shown.start).max(origin);
            let end = (window.end as isize).min(shown.end).min(origin + len as isize);
            if start < end {
                let from = |first: isize| (start - first) as usize..(end - first) as usize;
                let in_window = from(window.start as isize);
                segments.push(Segment { variable, in_variable: from(origin), in_window });
            }
            before += part;
        }
        segments
    }
}

/// The bytes of some elements of this size.
pub(super) fn bytes(elements: &Range<usize>, size: usize) -> Range<usize> {
    elements.start * size..elements.end * size
}

/// A copy of the replica's own piece of a whole variable, padded with zeros.
pub(crate) fn own_piece(builder: &mut ProgramBuilder, whole: &Tensor) -> Result<Tensor> {
    let cut = Cut::of_each(builder);
    let mapping = whole.mapping()?;
    let lens: Vec<_> =
        mapping.footprint().shares().map(|(tile, len)| (cut.len(&[len]), tile)).collect();
    let mapping = Mapping::runs(&[lens.iter().map(|&(len, _)| len).sum()], lens);
    let piece = builder.allocate("this replica's piece", whole.dtype(), &mapping);
    move_own_piece(builder, whole, &piece, false)?;
    Ok(piece)
}

/// Puts back what [`own_piece`] gave.
pub(crate) fn put_own_piece(
    builder: &mut ProgramBuilder,
    piece: &Tensor,
    whole: &Tensor,
) -> Result<()> {
    move_own_piece(builder, whole, piece, true)
}

fn move_own_piece(
    builder: &mut ProgramBuilder,
    whole: &Tensor,
    piece: &Tensor,
    is_putting: bool,
) -> Result<()> {
    let cut = Cut::of_each(builder);
    let dtype = whole.dtype();
    let size = dtype.host_bytes();
    let footprint = whole.mapping()?.footprint().clone();
    let replica = builder.replica_number(footprint.tiles());
    let kernel = Kernel::by_size(
        Arc::clone(&footprint),
        move |footprint, site| cut.len(&[footprint.share(site)]),
        move |_, len, target| slice_estimate(target, len, dtype),
        move |footprint, site, memory: &mut TileMemory<'_>| {
            let own = cut.rings.within_pods.place_of(memory.load::<i64>(0)[0] as usize);
            let held = [footprint.share(site)];
            let source = memory.input_bytes(1);
            for segment in cut.segments(&held, own, 0..cut.len(&held)) {
                let in_whole = bytes(&segment.in_variable, size);
                let in_piece = bytes(&segment.in_window, size);
                let (from, to) =
                    if is_putting { (in_piece, in_whole) } else { (in_whole, in_piece) };
                memory.output_bytes(0)[to].copy_from_slice(&source[from]);
            }
            Ok(())
        },
    );
    let (cause, source, destination) = if is_putting {
        ("put this replica's piece back", piece, whole)
    } else {
        ("take this replica's piece", whole, piece)
    };
    let operands = vec![Operand::own(&replica), Operand::own(source)];
    builder.compute(cause, footprint.tiles(), operands, &[destination], kernel);
    Ok(())
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_windows_of_all_pieces_cover_each_element_once() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
        for _ in 0..300 {
            let replicas = rng.random_range(1..7);
            let cut = Cut { rings: Rings::of(replicas, 1), is_joined: rng.random() };
            let held: Vec<usize> = (0..4).map(|_| rng.random_range(0..20)).collect();
            let len = cut.len(&held);
            let middle = rng.random_range(0..=len);
            let mut seen: Vec<_> = held.iter().map(|&len| vec![0; len]).collect();
            for piece in 0..replicas {
                for window in [0..middle, middle..len] {
                    for segment in cut.segments(&held, piece, window.clone()) {
                        assert!(segment.in_window.end <= window.len());
                        for element in segment.in_variable {
                            seen[segment.variable][element] += 1;
                        }
                    }
                }
            }
            assert!(seen.iter().flatten().all(|&times| times == 1), "{held:?} among {replicas}");
        }
    }
}
