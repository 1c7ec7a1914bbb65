//! Arrays from the bytes that NumPy and ONNX store.

use bytes::Bytes;

use crate::error::Result;
use crate::tensor::{Array, DType};

/// Keeps the file's bytes, unless they hold booleans other than the 0 and 1 that kernels rely on.
pub(super) fn from_stored_bytes(dtype: DType, shape: &[usize], bytes: Bytes) -> Result<Array> {
    if dtype == DType::Bool && bytes.iter().any(|&byte| byte > 1) {
        return Array::from_bytes(dtype, shape, bytes.iter().map(|&byte| byte.min(1)).collect());
    }
    Array::from_bytes(dtype, shape, bytes)
}
