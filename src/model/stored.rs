//! Arrays from the bytes that NumPy and ONNX store.

use bytes::Bytes;

use crate::error::{Result, ensure};
use crate::tensor::{Array, DType, TensorType};

/// How many bytes a file takes for a tensor.
pub(super) fn stored_len(kind: &TensorType) -> u64 {
    kind.dtype.width().bytes(kind.len() as u64)
}

/// Whether a file's bytes are always those of the array.
pub(super) fn is_stored_as_held(dtype: DType) -> bool {
    dtype != DType::Bool && !dtype.is_packed()
}

/// Keeps the file's bytes, unless they hold 4-bit pairs, low half first, or booleans other than the 0 and 1
/// that kernels rely on.
pub(super) fn from_stored_bytes(dtype: DType, shape: &[usize], bytes: Bytes) -> Result<Array> {
    if dtype.is_packed() {
        let kind = TensorType::new(dtype, shape);
        let needed = stored_len(&kind);
        ensure!(bytes.len() as u64 == needed, "{kind} needs {needed} bytes, not {}", bytes.len());
        let halves = bytes.iter().flat_map(|byte| [byte & 0xf, byte >> 4]);
        return Array::from_bytes(dtype, shape, halves.take(kind.len()).collect());
    }
    if dtype == DType::Bool && bytes.iter().any(|&byte| byte > 1) {
        return Array::from_bytes(dtype, shape, bytes.iter().map(|&byte| byte.min(1)).collect());
    }
    Array::from_bytes(dtype, shape, bytes)
}
