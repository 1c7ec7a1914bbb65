//! The four host types that all arithmetic runs in, and conversion to and from stored elements.
//!
//! `f32` serves itself and the narrower floats, `f64` and `u64` serve themselves, and `i64` serves the other
//! integers and bool. A kernel is therefore written once and compiled only four times.

use std::borrow::Cow;
use std::cmp::Ordering;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

use super::dtype::{DType, Element};

/// A type that kernels compute in.
pub(crate) trait Number: Element + Pod + PartialOrd + Default {
    const ZERO: Self;
    const ONE: Self;
    const LOWEST: Self;
    const HIGHEST: Self;

    fn from_f32(value: f32) -> Self;
    fn from_f64(value: f64) -> Self;
    fn from_i64(value: i64) -> Self;
    fn from_u64(value: u64) -> Self;
    fn to_f32(self) -> f32;
    fn to_f64(self) -> f64;
    fn to_i64(self) -> i64;
    /// This is exact for every integer type.
    fn to_i128(self) -> i128;
    /// The sum. Integers wrap.
    fn plus(self, other: Self) -> Self;
    /// The product. Integers wrap.
    fn times(self, other: Self) -> Self;
    /// `self * factor + term`. Floats round once.
    fn times_plus(self, factor: Self, term: Self) -> Self;

    fn is_nan(self) -> bool {
        self.partial_cmp(&self).is_none()
    }

    /// The greater of the two, or a NaN if either is one.
    fn greater(self, other: Self) -> Self {
        if other > self || other.is_nan() { other } else { self }
    }

    /// The lesser of the two, or a NaN if either is one.
    fn lesser(self, other: Self) -> Self {
        if other < self || other.is_nan() { other } else { self }
    }
}

macro_rules! number {
    ($type:ty, $lowest:expr, $highest:expr, $plus:expr, $times:expr, $fused:expr) => {
        impl Number for $type {
            const ZERO: Self = 0 as Self;
            const ONE: Self = 1 as Self;
            const LOWEST: Self = $lowest;
            const HIGHEST: Self = $highest;

            fn from_f32(value: f32) -> Self {
                value as Self
            }
            fn from_f64(value: f64) -> Self {
                value as Self
            }
            fn from_i64(value: i64) -> Self {
                value as Self
            }
            fn from_u64(value: u64) -> Self {
                value as Self
            }
            fn to_i128(self) -> i128 {
                self as i128
            }
            fn to_f32(self) -> f32 {
                self as f32
            }
            fn to_f64(self) -> f64 {
                self as f64
            }
            fn to_i64(self) -> i64 {
                self as i64
            }
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
            #[inline(always)]
            fn times_plus(self, factor: Self, term: Self) -> Self {
                $fused(self, factor, term)
            }
        }
    };
}

number!(
    f32,
    f32::NEG_INFINITY,
    f32::INFINITY,
    std::ops::Add::add,
    std::ops::Mul::mul,
    f32::mul_add
);
number!(
    f64,
    f64::NEG_INFINITY,
    f64::INFINITY,
    std::ops::Add::add,
    std::ops::Mul::mul,
    f64::mul_add
);
number!(i64, i64::MIN, i64::MAX, i64::wrapping_add, i64::wrapping_mul, |a: i64, b, c| a
    .times(b)
    .plus(c));
number!(u64, 0, u64::MAX, u64::wrapping_add, u64::wrapping_mul, |a: u64, b, c| a.times(b).plus(c));

/// Evaluates `$body` with `$n` standing for the [`Number`] that serves `$dtype`.
macro_rules! with_number {
    ($dtype:expr, $n:ident => $body:expr) => {
        match $dtype {
            $crate::tensor::DType::F16
            | $crate::tensor::DType::BF16
            | $crate::tensor::DType::F8E4M3FN
            | $crate::tensor::DType::F8E4M3FNUZ
            | $crate::tensor::DType::F8E5M2
            | $crate::tensor::DType::F8E5M2FNUZ
            | $crate::tensor::DType::F32 => {
                type $n = f32;
                $body
            }
            $crate::tensor::DType::F64 => {
                type $n = f64;
                $body
            }
            $crate::tensor::DType::U64 => {
                type $n = u64;
                $body
            }
            _ => {
                type $n = i64;
                $body
            }
        }
    };
}
pub(crate) use with_number;

/// Reads aligned elements of `dtype` as numbers.
pub(crate) fn load<N: Number>(dtype: DType, bytes: &[u8]) -> Cow<'_, [N]> {
    fn each<E: Pod, N>(bytes: &[u8], convert: impl Fn(E) -> N) -> Vec<N> {
        cast_slice::<u8, E>(bytes).iter().map(|&element| convert(element)).collect()
    }
    if dtype == N::DTYPE {
        return Cow::Borrowed(cast_slice(bytes));
    }
    Cow::Owned(match dtype {
        DType::F16 => {
            cast_slice::<u8, f16>(bytes).to_f32_vec().into_iter().map(N::from_f32).collect()
        }
        DType::BF16 => each(bytes, |e: bf16| N::from_f32(e.to_f32())),
        DType::F32 => each(bytes, N::from_f32),
        DType::F64 => each(bytes, N::from_f64),
        DType::I8 => each(bytes, |e: i8| N::from_i64(e.into())),
        DType::I16 => each(bytes, |e: i16| N::from_i64(e.into())),
        DType::I32 => each(bytes, |e: i32| N::from_i64(e.into())),
        DType::I64 => each(bytes, N::from_i64),
        DType::U4 | DType::U8 | DType::Bool => each(bytes, |e: u8| N::from_i64(e.into())),
        DType::U16 => each(bytes, |e: u16| N::from_i64(e.into())),
        DType::U32 => each(bytes, |e: u32| N::from_i64(e.into())),
        DType::U64 => each(bytes, N::from_u64),
        DType::I4 => each(bytes, |e: i8| N::from_i64((e << 4 >> 4).into())),
        DType::F8E4M3FN | DType::F8E4M3FNUZ | DType::F8E5M2 | DType::F8E5M2FNUZ => {
            let format = dtype.fp8().expect("it is an 8-bit float");
            each(bytes, |e: u8| N::from_f64(format.decode(e)))
        }
    })
}

/// Writes numbers as aligned elements of `dtype`: floats round, and integers truncate and wrap.
pub(crate) fn store<N: Number>(dtype: DType, numbers: &[N], bytes: &mut [u8]) {
    fn each<N: Copy, E: Pod>(numbers: &[N], bytes: &mut [u8], convert: impl Fn(N) -> E) {
        let elements = cast_slice_mut::<u8, E>(bytes);
        assert_eq!(elements.len(), numbers.len(), "a kernel writes its whole output");
        for (element, &number) in elements.iter_mut().zip(numbers) {
            *element = convert(number);
        }
    }
    match dtype {
        DType::F16 if N::DTYPE == DType::F32 => {
            cast_slice_mut::<u8, f16>(bytes).convert_from_f32_slice(cast_slice(numbers));
        }
        DType::F16 => each(numbers, bytes, |n| f16::from_f32(rounded_to_odd(n))),
        DType::BF16 => each(numbers, bytes, |n| bf16::from_f32(rounded_to_odd(n))),
        DType::F32 => each(numbers, bytes, N::to_f32),
        DType::F64 => each(numbers, bytes, N::to_f64),
        DType::I8 | DType::U8 => each(numbers, bytes, |n| n.to_i64() as u8),
        DType::I16 | DType::U16 => each(numbers, bytes, |n| n.to_i64() as u16),
        DType::I32 | DType::U32 => each(numbers, bytes, |n| n.to_i64() as u32),
        DType::I64 => each(numbers, bytes, N::to_i64),
        DType::U64 => each(numbers, bytes, |n| n.to_i128().min(u64::MAX.into()) as u64),
        DType::Bool => each(numbers, bytes, |n| u8::from(n != N::ZERO)),
        DType::I4 | DType::U4 => each(numbers, bytes, |n| n.to_i64() as u8 & 0xf),
        DType::F8E4M3FN | DType::F8E4M3FNUZ | DType::F8E5M2 | DType::F8E5M2FNUZ => {
            let format = dtype.fp8().expect("it is an 8-bit float");
            each(numbers, bytes, |n| format.encode(n.to_f64()));
        }
    }
}

/// Whether any of the numbers is finite, but rounds to infinity in f16.
pub(crate) fn overflows_half<N: Number>(numbers: &[N]) -> bool {
    const ROUNDS_TO_INFINITY: f32 = 65_520.0;
    // A fold has no early exit, and so is vectorised.
    numbers.iter().fold(false, |found, number| {
        found | (ROUNDS_TO_INFINITY..f32::INFINITY).contains(&number.to_f32().abs())
    })
}

/// The number as an f32 whose last bit is set if any digits were lost. Rounding that to a narrower
/// float gives what rounding the number itself would, where the nearest f32 could fall on a tie.
fn rounded_to_odd<N: Number>(number: N) -> f32 {
    let nearest = number.to_f32();
    let size = if N::DTYPE.is_float() {
        f64::from(nearest).abs().partial_cmp(&number.to_f64().abs())
    } else {
        nearest.to_i128().abs().partial_cmp(&number.to_i128().abs())
    };
    match size {
        Some(Ordering::Less) => f32::from_bits(nearest.to_bits() | 1),
        Some(Ordering::Greater) => f32::from_bits((nearest.to_bits() - 1) | 1),
        _ => nearest,
    }
}
