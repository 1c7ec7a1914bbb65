//! Values on the host.

use std::fmt;

use bytes::Bytes;

use super::buffer::Buffer;
use super::dtype::{DType, Element};
use super::number::{self, Number, with_number};
use super::shape::{TensorType, checked_len};
use crate::error::{Result, ensure};

/// A row-major array of values on the host. Cloning it shares the values.
///
/// ```
/// let array = ipusim::Array::new(&[2, 2], &[1.0f32, 2.0, 3.0, 4.0])?;
/// assert_eq!((array.dtype(), array.shape()), (ipusim::DType::F32, &[2, 2][..]));
/// assert_eq!(array.to_vec::<f32>()?[3], 4.0);
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Array {
    kind: TensorType,
    /// The bytes are little-endian and may be unaligned, so that weights can stay inside their file's bytes.
    bytes: Bytes,
}

impl Array {
    /// An array of the given values, which must fill the shape.
    pub fn new<T: Element>(shape: &[usize], values: &[T]) -> Result<Self> {
        Self::from_bytes(T::DTYPE, shape, Bytes::copy_from_slice(T::to_bytes(values)))
    }

    pub(crate) fn from_bytes(dtype: DType, shape: &[usize], bytes: Bytes) -> Result<Self> {
        let len = checked_len(shape)?;
        let size = dtype.host_bytes();
        let kind = TensorType::new(dtype, shape);
        let given = bytes.len() as f64 / size as f64;
        ensure!(bytes.len() == len * size, "{kind} needs {len} values, but there are {given}");
        Ok(Self { kind, bytes })
    }

    /// Converts numbers to `dtype` as a Cast does.
    pub(crate) fn from_numbers<N: Number>(
        dtype: DType,
        shape: &[usize],
        numbers: &[N],
    ) -> Result<Self> {
        let mut buffer = Buffer::zeroed(numbers.len() * dtype.host_bytes());
        number::store(dtype, numbers, buffer.as_mut());
        Self::from_bytes(dtype, shape, Bytes::from_owner(buffer))
    }

    /// One value, converted to `dtype`, with no axes.
    pub(crate) fn scalar<N: Number>(dtype: DType, value: N) -> Self {
        Self::from_numbers(dtype, &[], &[value]).expect("one value fills a scalar")
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.kind.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.kind.shape
    }

    /// The values in row-major order. `T` must be the element type; for one that Rust lacks, call
    /// [`Self::widened`] first.
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        let dtype = self.dtype();
        ensure!(dtype == T::DTYPE, "an array of {dtype} cannot be read as {}", T::DTYPE);
        Ok(self.bytes.chunks_exact(size_of::<T>()).map(T::read_unaligned).collect())
    }

    /// The same values in a type that NumPy has: bf16 and the 8-bit floats as f32, i4 as i8, and u4 as u8.
    /// Any other array stays as it is.
    #[must_use]
    pub fn widened(&self) -> Self {
        let dtype = self.dtype().in_numpy();
        if dtype == self.dtype() { self.clone() } else { self.cast(dtype) }
    }

    pub(crate) fn kind(&self) -> &TensorType {
        &self.kind
    }

    pub(crate) fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    pub(crate) fn numbers<N: Number>(&self) -> Vec<N> {
        let mut aligned = Buffer::zeroed(self.bytes.len());
        aligned.as_mut().copy_from_slice(&self.bytes);
        number::load(self.dtype(), aligned.as_ref()).into_owned()
    }

    /// The values of any integer type, exactly.
    pub(crate) fn integers(&self) -> Vec<i128> {
        with_number!(self.dtype(), N => self.numbers::<N>().into_iter().map(N::to_i128).collect())
    }

    /// Stacks arrays of one type along a new first axis.
    pub(crate) fn stacked(kind: &TensorType, slices: &[Self]) -> Result<Self> {
        let bytes = slices.iter().map(|slice| &slice.bytes[..]).collect::<Vec<_>>().concat();
        Self::from_bytes(kind.dtype, &[&[slices.len()], &kind.shape[..]].concat(), bytes.into())
    }

    /// What lies at one place along its first axis.
    pub(crate) fn slice(&self, index: usize) -> Self {
        let len = self.bytes.len() / self.shape()[0];
        Self {
            kind: TensorType::new(self.dtype(), &self.shape()[1..]),
            bytes: self.bytes.slice(index * len..(index + 1) * len),
        }
    }

    pub(crate) fn cast(&self, dtype: DType) -> Self {
        with_number!(self.dtype(), N => Self::from_numbers(dtype, self.shape(), &self.numbers::<N>()))
            .expect("a cast keeps the shape")
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const SHOWN: usize = 64;
        write!(f, "{}", self.kind)?;
        if self.kind.len() > SHOWN {
            return Ok(());
        }
        with_number!(self.dtype(), N => write!(f, " {:?}", self.numbers::<N>()))
    }
}
