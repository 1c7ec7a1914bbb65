//! Element types.

use std::fmt;
use std::str::FromStr;

use half::{bf16, f16};
use serde::{Serialize, Serializer};

use super::fp8::Fp8;
use crate::error::{Error, invalid, unsupported};
use crate::names::{keyword, suggest};

/// The type of a tensor's elements. It parses from its own name or from NumPy's.
///
/// ```
/// let dtype: ipusim::DType = "float32".parse()?;
/// assert_eq!(dtype.to_string(), "f32");
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// 16-bit float.
    F16,
    /// 32-bit float.
    F32,
    /// 64-bit float, costed as `F32`.
    F64,
    /// 8-bit signed integer.
    I8,
    /// 16-bit signed integer.
    I16,
    /// 32-bit signed integer.
    I32,
    /// 64-bit signed integer, costed as `I32`.
    I64,
    /// 8-bit unsigned integer.
    U8,
    /// 16-bit unsigned integer.
    U16,
    /// 32-bit unsigned integer.
    U32,
    /// One byte that is 0 or 1.
    Bool,
    /// 16-bit float with the range of `F32`, costed as `F16`.
    BF16,
    /// 64-bit unsigned integer, costed as `U32`.
    U64,
    /// 4-bit signed integer. Two share a byte of a tile's memory.
    I4,
    /// 4-bit unsigned integer. Two share a byte of a tile's memory.
    U4,
    /// 8-bit float that reaches 448, with no infinities.
    F8E4M3FN,
    /// 8-bit float that reaches 240, with no infinities and no negative zero.
    F8E4M3FNUZ,
    /// 8-bit float that reaches 57,344.
    F8E5M2,
    /// 8-bit float that reaches 57,344, with no infinities and no negative zero.
    F8E5M2FNUZ,
}

/// The bits that an element takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Width {
    pub(crate) bits: u64,
}

impl Width {
    /// The whole bytes that hold `len` neighbouring elements.
    #[inline]
    pub(crate) fn bytes(self, len: u64) -> u64 {
        (len * self.bits).div_ceil(8)
    }
}

/// Each type with our name for it and that of NumPy or ml_dtypes.
const NAMES: [(DType, &str, &str); 19] = [
    (DType::F16, "f16", "float16"),
    (DType::F32, "f32", "float32"),
    (DType::F64, "f64", "float64"),
    (DType::I8, "i8", "int8"),
    (DType::I16, "i16", "int16"),
    (DType::I32, "i32", "int32"),
    (DType::I64, "i64", "int64"),
    (DType::U8, "u8", "uint8"),
    (DType::U16, "u16", "uint16"),
    (DType::U32, "u32", "uint32"),
    (DType::Bool, "bool", "bool"),
    (DType::BF16, "bf16", "bfloat16"),
    (DType::U64, "u64", "uint64"),
    (DType::I4, "i4", "int4"),
    (DType::U4, "u4", "uint4"),
    (DType::F8E4M3FN, "f8e4m3fn", "float8_e4m3fn"),
    (DType::F8E4M3FNUZ, "f8e4m3fnuz", "float8_e4m3fnuz"),
    (DType::F8E5M2, "f8e5m2", "float8_e5m2"),
    (DType::F8E5M2FNUZ, "f8e5m2fnuz", "float8_e5m2fnuz"),
];

/// The names of ONNX's other types, by their numbers.
const REFUSED: [(i64, &str); 10] = [
    (0, "undefined"),
    (8, "string"),
    (14, "complex64"),
    (15, "complex128"),
    (23, "float4e2m1"),
    (24, "float8e8m0"),
    (25, "uint2"),
    (26, "int2"),
    (27, "float6e2m3"),
    (28, "float6e3m2"),
];

impl DType {
    /// The type with this number in ONNX's `TensorProto.DataType`.
    pub(crate) fn from_onnx(code: i64) -> Result<Self, Error> {
        Ok(match code {
            1 => Self::F32,
            2 => Self::U8,
            3 => Self::I8,
            4 => Self::U16,
            5 => Self::I16,
            6 => Self::I32,
            7 => Self::I64,
            9 => Self::Bool,
            10 => Self::F16,
            11 => Self::F64,
            12 => Self::U32,
            13 => Self::U64,
            16 => Self::BF16,
            17 => Self::F8E4M3FN,
            18 => Self::F8E4M3FNUZ,
            19 => Self::F8E5M2,
            20 => Self::F8E5M2FNUZ,
            21 => Self::U4,
            22 => Self::I4,
            _ => {
                return Err(match REFUSED.iter().find(|&&(number, _)| number == code) {
                    Some((_, name)) => {
                        unsupported!("the ONNX element type {name} is not supported")
                    }
                    None => {
                        unsupported!("ONNX element type {code} is unknown, and so not supported")
                    }
                });
            }
        })
    }

    /// Bytes an element takes on the host, where a 4-bit one is the low half of a byte of its own.
    pub(crate) fn host_bytes(self) -> usize {
        match self {
            Self::I4 | Self::U4 | Self::I8 | Self::U8 | Self::Bool => 1,
            Self::F8E4M3FN | Self::F8E4M3FNUZ | Self::F8E5M2 | Self::F8E5M2FNUZ => 1,
            Self::F16 | Self::BF16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    /// The whole bytes that an element needs on a tile, which has no 64-bit types. Planners and kernels'
    /// estimates go by this, and memory and transfers by [`Self::tile_width`].
    pub(crate) fn tile_bytes(self) -> usize {
        self.host_bytes().min(4)
    }

    /// An element's width in ONNX.
    pub(crate) fn width(self) -> Width {
        Width { bits: if self.is_packed() { 4 } else { 8 * self.host_bytes() as u64 } }
    }

    /// The width that an element is charged on a tile.
    pub(crate) fn tile_width(self) -> Width {
        Width { bits: self.width().bits.min(32) }
    }

    /// Whether elements share bytes.
    pub(crate) fn is_packed(self) -> bool {
        matches!(self, Self::I4 | Self::U4)
    }

    pub(crate) fn fp8(self) -> Option<Fp8> {
        match self {
            Self::F8E4M3FN => Some(Fp8::E4M3FN),
            Self::F8E4M3FNUZ => Some(Fp8::E4M3FNUZ),
            Self::F8E5M2 => Some(Fp8::E5M2),
            Self::F8E5M2FNUZ => Some(Fp8::E5M2FNUZ),
            _ => None,
        }
    }

    pub(crate) fn is_fp8(self) -> bool {
        self.fp8().is_some()
    }

    /// Whether it is only stored, moved and cast, and has no arithmetic.
    pub(crate) fn is_narrow(self) -> bool {
        self.is_packed() || self.is_fp8()
    }

    /// The type of NumPy's that stands for it, and holds each of its values exactly.
    pub(crate) fn in_numpy(self) -> Self {
        match self {
            Self::I4 => Self::I8,
            Self::U4 => Self::U8,
            _ if self == Self::BF16 || self.is_fp8() => Self::F32,
            _ => self,
        }
    }

    /// Whether it is a float of any width.
    pub(crate) fn has_fractions(self) -> bool {
        self.is_float() || self.is_fp8()
    }

    /// Whether it is a float with arithmetic and gradients, as an 8-bit one is not.
    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether it is a 16-bit float, and so runs at the rates of f16.
    pub(crate) fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    pub(crate) fn is_unsigned(self) -> bool {
        matches!(self, Self::U4 | Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// The type that intermediate results are kept in, where this one would overflow or lose digits.
    pub(crate) fn widened(self) -> Self {
        if self.is_half() { Self::F32 } else { self }
    }

    pub(crate) fn is_integer(self) -> bool {
        !self.has_fractions() && self != Self::Bool
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (_, name, _) = NAMES[*self as usize];
        f.pad(name)
    }
}

impl Serialize for DType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self, Error> {
        let name = keyword(typed);
        let found = NAMES.iter().find(|(_, ours, numpy)| name == *ours || name == keyword(numpy));
        found.map(|&(dtype, ..)| dtype).ok_or_else(|| {
            invalid!(
                "unknown element type `{typed}`; {}",
                suggest(typed, NAMES.map(|(_, ours, _)| ours))
            )
        })
    }
}

mod sealed {
    /// These are methods and not bounds, so that no other crate's traits become part of this one's interface.
    pub trait Sealed: Sized {
        fn to_bytes(elements: &[Self]) -> &[u8];
        fn read_unaligned(bytes: &[u8]) -> Self;
        fn from_bytes(aligned: &[u8]) -> &[Self];
        fn from_bytes_mut(aligned: &mut [u8]) -> &mut [Self];
    }
}

/// A Rust type that holds one element: that of a [`DType`], and no other.
///
/// ```
/// use ipusim::{DType, Element, f16};
///
/// assert_eq!(f16::DTYPE, DType::F16);
/// assert_eq!(bool::DTYPE, "bool".parse()?);
/// # Ok::<(), ipusim::Error>(())
/// ```
pub trait Element: Copy + Send + Sync + 'static + sealed::Sealed {
    /// The element type that it stands for.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),+) => {$(
        impl sealed::Sealed for $rust {
            fn to_bytes(elements: &[Self]) -> &[u8] {
                bytemuck::cast_slice(elements)
            }
            fn read_unaligned(bytes: &[u8]) -> Self {
                bytemuck::checked::pod_read_unaligned(bytes)
            }
            fn from_bytes(aligned: &[u8]) -> &[Self] {
                bytemuck::checked::cast_slice(aligned)
            }
            fn from_bytes_mut(aligned: &mut [u8]) -> &mut [Self] {
                bytemuck::checked::cast_slice_mut(aligned)
            }
        }
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )+};
}

elements!(f16 => F16, f32 => F32, f64 => F64, i8 => I8, i16 => I16, i32 => I32, i64 => I64);
elements!(u8 => U8, u16 => U16, u32 => U32, u64 => U64, bool => Bool, bf16 => BF16);
