//! Turns a `TensorProto` into an array.

use std::path::Path;

use bytes::Bytes;
use prost::Message;

use super::external::ExternalFiles;
use super::proto::Tensor;
use crate::error::{Result, ensure, invalid};
use crate::files::read_bytes;
use crate::model::stored::from_stored_bytes;
use crate::model::weights::Weights;
use crate::tensor::shape::{TensorType, checked_len};
use crate::tensor::{Array, DType};

/// Reads a file that holds one tensor.
pub(in crate::model) fn read_tensor(path: &Path) -> Result<Array> {
    let bytes = read_bytes(path)?;
    let decode = || {
        let not_a_tensor = "this is not an ONNX tensor, or it is cut short";
        let tensor = Tensor::decode(bytes).map_err(|sign| invalid!("{not_a_tensor} ({sign})"))?;
        ensure!(tensor.data_type != Tensor::UNDEFINED, "{not_a_tensor} (it has no element type)");
        array(&tensor, &mut ExternalFiles::beside(path))
    };
    decode().map_err(|error| error.read_from(path))
}

pub(super) fn array(tensor: &Tensor, external: &mut ExternalFiles) -> Result<Array> {
    weights(tensor, external)?.read().cloned()
}

pub(super) fn weights(tensor: &Tensor, external: &mut ExternalFiles) -> Result<Weights> {
    let dtype = DType::from_onnx(tensor.data_type.into())?;
    let size = |&size| usize::try_from(size).map_err(|_| invalid!("an axis has the size {size}"));
    let shape: Vec<usize> = tensor.dims.iter().map(size).collect::<Result<_>>()?;
    checked_len(&shape)?;
    if tensor.data_location == Tensor::EXTERNAL {
        return external.weights(&tensor.external_data, TensorType::new(dtype, shape));
    }
    if let [offset, len] = tensor.left_at[..] {
        return external.left_in_model(offset, len, TensorType::new(dtype, shape));
    }
    held(tensor, dtype, shape).map(Weights::Held)
}

fn held(tensor: &Tensor, dtype: DType, shape: Vec<usize>) -> Result<Array> {
    if !tensor.raw_data.is_empty() {
        return from_stored_bytes(dtype, &shape, tensor.raw_data.clone());
    }
    match dtype {
        DType::F32 => Array::new(&shape, &tensor.float_data),
        DType::F64 => Array::new(&shape, &tensor.double_data),
        DType::I64 => Array::new(&shape, &tensor.int64_data),
        DType::U64 => Array::new(&shape, &tensor.uint64_data),
        DType::U32 => {
            let numbers: Vec<i64> = tensor.uint64_data.iter().map(|&value| value as i64).collect();
            Array::from_numbers(dtype, &shape, &numbers)
        }
        DType::F16 | DType::BF16 => {
            // These are the values' bits, not the values.
            let bits = tensor.int32_data.iter().flat_map(|&bits| (bits as u16).to_le_bytes());
            Array::from_bytes(dtype, &shape, bits.collect::<Bytes>())
        }
        DType::I4
        | DType::U4
        | DType::F8E4M3FN
        | DType::F8E4M3FNUZ
        | DType::F8E5M2
        | DType::F8E5M2FNUZ => {
            // Each of these is a byte as `raw_data` would have it.
            from_stored_bytes(
                dtype,
                &shape,
                tensor.int32_data.iter().map(|&bits| bits as u8).collect(),
            )
        }
        DType::I8 | DType::I16 | DType::I32 | DType::U8 | DType::U16 | DType::Bool => {
            let numbers: Vec<i64> = tensor.int32_data.iter().map(|&value| value.into()).collect();
            Array::from_numbers(dtype, &shape, &numbers)
        }
    }
}
