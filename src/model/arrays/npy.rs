//! NumPy's format for one array.

use bytes::Bytes;
use npyz::{Endianness, NpyHeader, Order};

use crate::error::{Result, ensure, invalid, unsupported};
use crate::model::stored::from_stored_bytes;
use crate::tensor::shape::{checked_len, strides};
use crate::tensor::{Array, DType, TensorType};

const MAGIC: &[u8] = b"\x93NUMPY";
/// NumPy's own limit.
const MAX_HEADER_BYTES: usize = 10_000;
/// NumPy's kind and size in bytes for each type but bf16, which it lacks.
const CODES: [(DType, &str); 12] = [
    (DType::F16, "f2"),
    (DType::F32, "f4"),
    (DType::F64, "f8"),
    (DType::I8, "i1"),
    (DType::I16, "i2"),
    (DType::I32, "i4"),
    (DType::I64, "i8"),
    (DType::U8, "u1"),
    (DType::U16, "u2"),
    (DType::U32, "u4"),
    (DType::U64, "u8"),
    (DType::Bool, "b1"),
];

/// The array shares `file`, unless its axes or bytes have to be reordered.
pub(super) fn decode(file: Bytes) -> Result<Array> {
    vet_header(&file)?;
    let mut rest = &file[..];
    let header = NpyHeader::from_reader(&mut rest)
        .map_err(|cause| invalid!("the header cannot be read: {cause}"))?;
    let mut data = file.slice_ref(rest);

    let unknown_type =
        || unsupported!("the element type {} is not supported", header.dtype().descr());
    let npyz::DType::Plain(stored) = header.dtype() else { return Err(unknown_type()) };
    let code = format!("{}{}", stored.type_char(), stored.size_field());
    let dtype = CODES.iter().find(|(_, known)| *known == code).ok_or_else(unknown_type)?.0;
    let shape: Vec<usize> =
        header.shape().iter().map(|&size| size.try_into().unwrap_or(usize::MAX)).collect();
    let size = dtype.host_bytes();
    let (promised, held) = (checked_len(&shape)? * size, data.len());
    ensure!(
        promised == held,
        "the header promises {} in {promised} bytes, but the file holds {held}",
        TensorType::new(dtype, shape)
    );

    let swap_bytes = stored.endianness() == Endianness::Big && size > 1;
    let swap_axes = header.order() == Order::Fortran && shape.len() > 1;
    if swap_bytes || swap_axes {
        let mut copy = if swap_axes { row_major(&data, &shape, size) } else { data.to_vec() };
        if swap_bytes {
            copy.chunks_exact_mut(size).for_each(<[u8]>::reverse);
        }
        data = copy.into();
    }
    from_stored_bytes(dtype, &shape, data)
}

/// Refuses what `npyz` would trust: it allocates the length that the header claims, recurses into
/// each bracket, and multiplies the sizes unchecked.
fn vet_header(file: &[u8]) -> Result<()> {
    let cut_short = || invalid!("the header is cut short");
    let (length, rest) = match file.strip_prefix(MAGIC) {
        None => return Err(invalid!("this is not a .npy file")),
        Some(&[1, _, a, b, ref rest @ ..]) => (u32::from_le_bytes([a, b, 0, 0]), rest),
        Some(&[_, _, a, b, c, d, ref rest @ ..]) => (u32::from_le_bytes([a, b, c, d]), rest),
        Some(_) => return Err(cut_short()),
    };
    let text = String::from_utf8_lossy(rest.get(..length as usize).ok_or_else(cut_short)?);
    ensure!(text.len() <= MAX_HEADER_BYTES, "the header is over {MAX_HEADER_BYTES} bytes long");
    // A plain array's header has one dictionary and one tuple.
    if text.matches(['{', '(', '[']).count() > 2 {
        return Err(unsupported!("arrays of records are not supported"));
    }
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let mut sizes = words.filter(|word| word.starts_with(|c: char| c.is_ascii_digit()));
    let bound = sizes.try_fold(1, |bound: u64, size| {
        bound.checked_mul(size.parse::<u64>().ok()?.checked_add(1)?)
    });
    ensure!(bound.is_some(), "the header promises an impossible shape");
    Ok(())
}

/// Reorders elements of `size` bytes that are stored with the first axis fastest.
fn row_major(column_major: &[u8], shape: &[usize], size: usize) -> Vec<u8> {
    let strides = strides(shape);
    let mut reordered = vec![0; column_major.len()];
    let (mut coordinates, mut position) = (vec![0; shape.len()], 0);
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

/// What comes before the array's bytes in a file.
pub(super) fn header(array: &Array) -> Vec<u8> {
    const VERSION: &[u8] = &[1, 0];
    const ALIGNMENT: usize = 64;
    let code = CODES.iter().find(|entry| entry.0 == array.dtype()).expect("each type has a code").1;
    let sizes: String = array.shape().iter().map(|size| format!("{size},")).collect();
    let text = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({sizes}), }}");
    let start = MAGIC.len() + VERSION.len() + size_of::<u16>();
    let length = (start + text.len() + 1).next_multiple_of(ALIGNMENT) - start;
    let padded = format!("{text:width$}\n", width = length - 1);
    [MAGIC, VERSION, &(length as u16).to_le_bytes(), padded.as_bytes()].concat()
}
