//! Arrays from the bytes that NumPy and ONNX store.

use bytes::Bytes;

use crate::error::{Result, unsupported};
use crate::tensor::{Array, DType};

/// Keeps the file's bytes, unless they hold booleans other than the 0 and 1 that kernels rely on.
pub(super) fn from_stored_bytes(dtype: DType, shape: &[usize], bytes: Bytes) -> Result<Array> {
    if dtype == DType::Bool && bytes.iter().any(|&byte| byte > 1) {
        return Array::from_bytes(dtype, shape, bytes.iter().map(|&byte| byte.min(1)).collect());
    }
    Array::from_bytes(dtype, shape, bytes)
}

/// Checks that uint64 values that were read as i64 kept their meaning.
pub(super) fn unsigned_as_i64(array: Array) -> Result<Array> {
    let mut values = array.bytes().as_chunks().0.iter().map(|&bytes| u64::from_le_bytes(bytes));
    match values.find(|&value| i64::try_from(value).is_err()) {
        Some(value) => Err(unsupported!("uint64 is read as i64, which cannot hold {value}")),
        None => Ok(array),
    }
}
