//! Element types.

use std::fmt;
use std::str::FromStr;

use half::{bf16, f16};
use serde::{Serialize, Serializer};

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
}

/// Each type with our name for it and NumPy's.
const NAMES: [(DType, &str, &str); 13] = [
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
            _ => {
                let name = if code == 8 { " (string)" } else { "" };
                return Err(unsupported!("ONNX element type {code}{name} is not supported"));
            }
        })
    }

    /// Bytes an element takes on the host.
    pub(crate) fn host_bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::Bool => 1,
            Self::F16 | Self::BF16 | Self::I16 | Self::U16 => 2,
            Self::F32 | Self::I32 | Self::U32 => 4,
            Self::F64 | Self::I64 | Self::U64 => 8,
        }
    }

    /// Bytes an element is charged on a tile, which has no 64-bit types.
    pub(crate) fn tile_bytes(self) -> usize {
        self.host_bytes().min(4)
    }

    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// Whether it is a 16-bit float, and so runs at the rates of f16.
    pub(crate) fn is_half(self) -> bool {
        matches!(self, Self::F16 | Self::BF16)
    }

    pub(crate) fn is_unsigned(self) -> bool {
        matches!(self, Self::U8 | Self::U16 | Self::U32 | Self::U64)
    }

    /// The type that intermediate results are kept in, where this one would overflow or lose digits.
    pub(crate) fn widened(self) -> Self {
        if self.is_half() { Self::F32 } else { self }
    }

    pub(crate) fn is_integer(self) -> bool {
        !self.is_float() && self != Self::Bool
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
        let found = NAMES.iter().find(|(_, ours, numpy)| name == *ours || name == *numpy);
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
