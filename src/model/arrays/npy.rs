//! NumPy's format for one array.

use bytes::Bytes;

use super::npy_header::NpyHeader;

use crate::error::{Result, ensure, invalid, unsupported};
use crate::model::stored::from_stored_bytes;
use crate::tensor::shape::{checked_len, strides};
use crate::tensor::{Array, TensorType};

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const MAX_HEADER_BYTES: usize = 10_000;

/// The array shares `file`, unless its axes or bytes have to be reordered.
pub(super) fn decode(file: Bytes) -> Result<Array> {
    let (text, rest) = split_header(&file)?;
    let NpyHeader { dtype, shape, is_big_endian, is_column_major } =
        NpyHeader::parse(&String::from_utf8_lossy(text))?;
    let mut data = file.slice_ref(rest);
    let size = dtype.host_bytes();
    let promised = checked_len(&shape)? * size;
    let held = data.len();
    ensure!(
        promised == held,
        "the header promises {} in {promised} bytes, but the file holds {held}",
        TensorType::new(dtype, shape)
    );

    let swap_bytes = is_big_endian && size > 1;
    let swap_axes = is_column_major && shape.len() > 1;
    if swap_bytes || swap_axes {
        let mut copy = if swap_axes { row_major(&data, &shape, size) } else { data.to_vec() };
        if swap_bytes {
            for element in copy.chunks_exact_mut(size) {
                element.reverse();
            }
        }
        data = copy.into();
    }
    from_stored_bytes(dtype, &shape, data)
}

/// Splits a file into its header and the bytes after it.
fn split_header(file: &[u8]) -> Result<(&[u8], &[u8])> {
    let cut_short = || invalid!("the header is cut short");
    let (length, rest) = match file.strip_prefix(MAGIC) {
        None => return Err(invalid!("this is not a .npy file")),
        Some(&[1, _, a, b, ref rest @ ..]) => (u32::from_le_bytes([a, b, 0, 0]), rest),
        Some(&[2 | 3, _, a, b, c, d, ref rest @ ..]) => (u32::from_le_bytes([a, b, c, d]), rest),
        Some(&[version @ (0 | 4..), ..]) => {
            return Err(unsupported!("version {version} of the .npy format is not supported"));
        }
        Some(_) => return Err(cut_short()),
    };
    let (text, data) = rest.split_at_checked(length as usize).ok_or_else(cut_short)?;
    ensure!(text.len() <= MAX_HEADER_BYTES, "the header is over {MAX_HEADER_BYTES} bytes long");
    Ok((text, data))
}

/// Reorders elements of `size` bytes that are stored with the first axis fastest.
fn row_major(column_major: &[u8], shape: &[usize], size: usize) -> Vec<u8> {
    let strides = strides(shape);
    let mut reordered = vec![0; column_major.len()];
    let mut coordinates = vec![0; shape.len()];
    let mut position = 0;
    for element in column_major.chunks_exact(size) {
        reordered[position * size..][..size].copy_from_slice(element);
        for axis in 0..shape.len() {
            coordinates[axis] += 1;
            position += strides[axis];
            if coordinates[axis] < shape[axis] {
                break;
            }
            coordinates[axis] = 0;
            position -= strides[axis] * shape[axis];
        }
    }
    reordered
}

/// Gives what comes before the array's bytes in a file.
pub(super) fn header(array: &Array) -> Vec<u8> {
    const VERSION: &[u8] = &[1, 0];
    const ALIGNMENT: usize = 64;
    let text = NpyHeader::text(array.dtype(), array.shape());
    let start = MAGIC.len() + VERSION.len() + size_of::<u16>();
    let length = (start + text.len() + 1).next_multiple_of(ALIGNMENT) - start;
    let padded = format!("{text}{}\n", " ".repeat(length - 1 - text.len()));
    [MAGIC, VERSION, &(length as u16).to_le_bytes(), padded.as_bytes()].concat()
}
