//! The host's copying of a transfer's elements.

use crate::tensor::nest::{Loop, Nest, Point};

/// A transfer of so few elements is quicker to move one element at a time.
pub(super) const TINY: usize = 8;

/// Copies elements of `size` bytes from the nest's `from` positions to its `to` positions.
pub(crate) fn move_elements(size: usize, nest: &Nest, source: &[u8], destination: &mut [u8]) {
    match size {
        1 => move_sized::<1>(nest.base, nest, source, destination),
        2 => move_sized::<2>(nest.base, nest, source, destination),
        4 => move_sized::<4>(nest.base, nest, source, destination),
        _ => move_sized::<8>(nest.base, nest, source, destination),
    }
}

/// Copies as [`move_elements`] does, with `base` in place of the nest's own.
pub(super) fn move_sized<const SIZE: usize>(
    base: Point,
    nest: &Nest,
    source: &[u8],
    destination: &mut [u8],
) {
    /// Below this many elements a loop is not worth running innermost for its locality.
    const SHORT: i32 = 4;
    let (source, _) = source.as_chunks::<SIZE>();
    let (destination, _) = destination.as_chunks_mut::<SIZE>();
    let is_run = |level: &Loop| {
        (level.step.from, level.step.to) == (1, 1)
            && (level.count >= SHORT || level.count as usize * SIZE == 8)
    };
    // Most transfers are of these forms, and too small to repay a copy of the nest.
    match *nest.loops() {
        [run] if is_run(&run) => return move_runs(base, run, Loop::ONCE, source, destination),
        [run, rows] | [rows, run] if is_run(&run) => {
            return move_runs(base, run, rows, source, destination);
        }
        _ => {}
    }
    let mut outer = *nest;
    outer.base = base;
    let inner =
        outer.take_inner(|level| (level.count < SHORT && !is_run(level), level.step.to.abs()));
    match (inner.step.from, inner.step.to) {
        _ if is_run(&inner) => {
            let rows = outer.take_inner(|level| -level.count);
            outer.for_each(|point| move_runs(point, inner, rows, source, destination));
        }
        (0, 1) => outer.for_each(|point| {
            destination[point.to as usize..][..inner.count as usize]
                .fill(source[point.from as usize])
        }),
        (from, to) => outer.for_each(|point| {
            for trip in 0..inner.count {
                destination[(point.to + trip * to) as usize] =
                    source[(point.from + trip * from) as usize];
            }
        }),
    }
}

/// Copies a run of neighbours for each trip of `rows`.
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
