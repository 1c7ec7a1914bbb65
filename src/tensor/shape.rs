//! Shapes: their limits, and the arithmetic that every op needs.

use std::fmt;

use smallvec::{SmallVec, smallvec};

use super::dtype::DType;
use crate::error::{Result, ensure, invalid, limit, within_limit};

/// The most elements in one tensor. It keeps all index arithmetic within 32 bits.
pub(crate) const MAX_ELEMENTS: usize = 1 << 30;
/// The most axes of one tensor.
pub(crate) const MAX_RANK: usize = 16;

/// One number for each axis. Planners make these for every tile, so few axes need no allocation.
pub(crate) type Coordinates = SmallVec<[usize; 8]>;

/// The number of elements in `shape`, if the shape is within the limits.
pub(crate) fn checked_len(shape: &[usize]) -> Result<usize> {
    if shape.len() > MAX_RANK {
        let rank = shape.len();
        return Err(limit!("{rank} axes is over the limit of {MAX_RANK}; merge neighbouring axes"));
    }
    // Empty axes are left out, so that no part of an empty shape can overflow either.
    let size = shape.iter().fold(1, |size: usize, &axis| size.saturating_mul(axis.max(1)));
    within_limit!(
        size <= MAX_ELEMENTS,
        "the shape {shape:?} is over the limit of {MAX_ELEMENTS} elements in a tensor; \
             use a smaller batch, or split the tensor"
    );
    Ok(shape.iter().product())
}

/// Row-major strides.
pub(crate) fn strides(shape: &[usize]) -> Coordinates {
    let mut strides: Coordinates = smallvec![1; shape.len()];
    for axis in (1..shape.len()).rev() {
        strides[axis - 1] = strides[axis] * shape[axis];
    }
    strides
}

/// The coordinates of the element at a row-major position.
pub(crate) fn coordinates(mut position: usize, shape: &[usize]) -> Coordinates {
    let mut coordinates = smallvec![0; shape.len()];
    for (coordinate, &size) in coordinates.iter_mut().zip(shape).rev() {
        *coordinate = position % size;
        position /= size;
    }
    coordinates
}

/// `Σ coordinate·stride` for every position of `shape`, in row-major order.
pub(crate) fn offsets(shape: &[usize], strides: &[usize]) -> Vec<usize> {
    sums(shape.iter().zip(strides).map(|(&size, &stride)| (0..size).map(move |at| at * stride)))
}

/// Every sum of one term from each list, with the last list's changing fastest.
pub(crate) fn sums(lists: impl Iterator<Item = impl Iterator<Item = usize>>) -> Vec<usize> {
    lists.fold(vec![0], |outer, terms| {
        let terms: Vec<_> = terms.collect();
        let mut sums = Vec::with_capacity(outer.len() * terms.len());
        for sum in outer {
            sums.extend(terms.iter().map(|term| sum + term));
        }
        sums
    })
}

/// An axis counted from the front, given one that may count from the back.
pub(crate) fn resolve_axis(axis: i64, rank: usize) -> Result<usize> {
    let resolved = if axis < 0 { axis.saturating_add(rank as i64) } else { axis };
    ensure!((0..rank as i64).contains(&resolved), "axis {axis} is out of range for {rank} axes");
    Ok(resolved as usize)
}

/// Whether `order` names each of `rank` axes once.
pub(crate) fn is_permutation(order: &[usize], rank: usize) -> bool {
    order.len() == rank && (0..rank).all(|axis| order.contains(&axis))
}

/// The permutation that undoes `order`.
pub(crate) fn inverse(order: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; order.len()];
    for (position, &axis) in order.iter().enumerate() {
        inverse[axis] = position;
    }
    inverse
}

/// The entries of `values` that `order` names.
pub(crate) fn pick<T: Clone>(values: &[T], order: &[usize]) -> Vec<T> {
    order.iter().map(|&axis| values[axis].clone()).collect()
}

/// The shape that both shapes stretch to, aligned on the right as in NumPy.
pub(crate) fn broadcast(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let rank = a.len().max(b.len());
    let size = |shape: &[usize], axis: usize| {
        (axis + shape.len()).checked_sub(rank).map_or(1, |axis| shape[axis])
    };
    (0..rank)
        .map(|axis| match (size(a, axis), size(b, axis)) {
            (1, size) | (size, 1) => Ok(size),
            (x, y) if x == y => Ok(x),
            _ => Err(invalid!("the shapes {a:?} and {b:?} do not broadcast together")),
        })
        .collect()
}

/// Cut points that make `parts` nearly equal parts of `len`.
pub(crate) fn even_cuts(len: usize, parts: usize) -> Vec<usize> {
    (0..=parts).map(|part| fraction_of(len, part, parts)).collect()
}

/// `len` × `part` / `parts`, rounded down. The product may be too large for a 32-bit machine.
pub(crate) fn fraction_of(len: usize, part: usize, parts: usize) -> usize {
    (len as u64 * part as u64 / parts as u64) as usize
}

/// Multiplies counts whose product may be too large for a 32-bit machine's `usize`.
#[inline]
pub(crate) fn wide_product<const N: usize>(factors: [usize; N]) -> u64 {
    factors.into_iter().map(|factor| factor as u64).product()
}

/// The fewest parts of `len` that are no larger than `most` parts would be. Neither may be 0.
pub(crate) fn fewest_parts(len: usize, most: usize) -> usize {
    len.div_ceil(len.div_ceil(most))
}

/// An element type and a shape.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    pub(crate) dtype: DType,
    pub(crate) shape: Vec<usize>,
}

impl TensorType {
    /// A tensor of `dtype`, with these sizes of its axes.
    pub fn new(dtype: DType, shape: impl Into<Vec<usize>>) -> Self {
        Self { dtype, shape: shape.into() }
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn size(&self) -> usize {
        self.len()
    }

    pub(crate) fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub(crate) fn rank(&self) -> usize {
        self.shape.len()
    }

    /// The type of `parts` laid end to end along `axis`.
    pub(crate) fn joined<'a>(
        mut parts: impl Iterator<Item = &'a Self>,
        axis: usize,
    ) -> Result<Self> {
        let first = parts.next().ok_or_else(|| invalid!("there is nothing to concatenate"))?;
        ensure!(axis < first.rank(), "{first} has no axis {axis}");
        let mut joined = first.clone();
        for part in parts {
            let agrees = |i: usize| i == axis || part.shape[i] == first.shape[i];
            ensure!(
                part.dtype == first.dtype
                    && part.rank() == first.rank()
                    && (0..part.rank()).all(agrees),
                "{first} and {part} cannot be joined along axis {axis}"
            );
            joined.shape[axis] += part.shape[axis];
        }
        checked_len(&joined.shape)?;
        Ok(joined)
    }
}

impl fmt::Display for TensorType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizes: Vec<String> = self.shape.iter().map(usize::to_string).collect();
        write!(f, "{}[{}]", self.dtype, sizes.join(","))
    }
}

/// The `nth` of so many nearly equal parts of a length. The first are the longest.
pub(crate) fn even_part(len: usize, parts: usize, nth: usize) -> std::ops::Range<usize> {
    let start = |nth: usize| nth * (len / parts) + nth.min(len % parts);
    start(nth)..start(nth + 1)
}
