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
/// NumPy's kind and size in bytes for each type but bf16, which it lacks, and its other names.
const CODES: [(DType, &str, [&str; 2]); 12] = [
    (DType::F16, "f2", ["e", "float16"]),
    (DType::F32, "f4", ["f", "float32"]),
    (DType::F64, "f8", ["d", "float64"]),
    (DType::I8, "i1", ["b", "int8"]),
    (DType::I16, "i2", ["h", "int16"]),
    (DType::I32, "i4", ["i", "int32"]),
    (DType::I64, "i8", ["q", "int64"]),
    (DType::U8, "u1", ["B", "uint8"]),
    (DType::U16, "u2", ["H", "uint16"]),
    (DType::U32, "u4", ["I", "uint32"]),
    (DType::U64, "u8", ["Q", "uint64"]),
    (DType::Bool, "b1", ["?", "bool"]),
];

/// The array shares `file`, unless its axes or bytes have to be reordered.
pub(super) fn decode(file: Bytes) -> Result<Array> {
    let (text, rest) = split_header(&file)?;
    vet_header(&text)?;
    let header = NpyHeader::from_reader(&with_preamble(&text)[..])
        .map_err(|cause| invalid!("the header cannot be read: {cause}"))?;
    let mut data = file.slice_ref(rest);

    let unknown_type =
        || unsupported!("the element type {} is not supported", header.dtype().descr());
    let npyz::DType::Plain(stored) = header.dtype() else { return Err(unknown_type()) };
    let code = format!("{}{}", stored.type_char(), stored.size_field());
    let dtype = CODES.iter().find(|known| known.1 == code).ok_or_else(unknown_type)?.0;
    let shape: Vec<usize> =
        header.shape().iter().map(|&size| size.try_into().unwrap_or(usize::MAX)).collect();
    let size = dtype.host_bytes();
    let promised = checked_len(&shape)? * size;
    let held = data.len();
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

/// The header's text as today's NumPy spells it, and the bytes after it.
fn split_header(file: &[u8]) -> Result<(String, &[u8])> {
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
    Ok((respelled(&String::from_utf8_lossy(text)), data))
}

/// Undoes what Python 2 and other writers do, and NumPy reads: `2L`, `u'shape'`, any padding, and other
/// names for a type.
fn respelled(header: &str) -> String {
    let header = header.trim_matches(|c: char| c.is_whitespace() || c == '\0');
    let parts: Vec<_> = header.split(['\'', '"']).collect();
    let respell = |(at, &part): (usize, &&str)| match at % 2 {
        0 => {
            let before = std::iter::once(' ').chain(part.chars());
            let part = part.strip_suffix('u').unwrap_or(part).chars().zip(before);
            let is_suffix = |&(c, before): &(char, char)| c == 'L' && before.is_ascii_digit();
            let kept = part.filter(|it| !is_suffix(it));
            kept.map(|(c, _)| if c.is_whitespace() { ' ' } else { c }).collect()
        }
        _ if at >= 2 && parts[at - 2] == "descr" => descr(part).unwrap_or_else(|| part.to_owned()),
        _ => part.to_owned(),
    };
    parts.iter().enumerate().map(respell).collect::<Vec<_>>().join("'")
}

/// The usual spelling of a type that is supported. As in NumPy, `=`, `|` and no mark mean this machine's
/// byte order.
fn descr(spelled: &str) -> Option<String> {
    let name = spelled.strip_prefix(['<', '>', '=', '|']).unwrap_or(spelled);
    let (_, code, _) = CODES.iter().find(|it| it.1 == name || it.2.contains(&name))?;
    let is_big =
        spelled.starts_with('>') || (cfg!(target_endian = "big") && !spelled.starts_with('<'));
    Some(format!("{}{code}", if is_big { '>' } else { '<' }))
}

/// Refuses what `npyz` would trust: it recurses into each bracket, and multiplies the sizes unchecked.
fn vet_header(text: &str) -> Result<()> {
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

/// What comes before the array's bytes in a file.
pub(super) fn header(array: &Array) -> Vec<u8> {
    let code = CODES.iter().find(|entry| entry.0 == array.dtype()).expect("each type has a code").1;
    let sizes: String = array.shape().iter().map(|size| format!("{size},")).collect();
    with_preamble(&format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({sizes}), }}"))
}

fn with_preamble(text: &str) -> Vec<u8> {
    const VERSION: &[u8] = &[1, 0];
    const ALIGNMENT: usize = 64;
    let start = MAGIC.len() + VERSION.len() + size_of::<u16>();
    let length = (start + text.len() + 1).next_multiple_of(ALIGNMENT) - start;
    let padded = format!("{text}{}\n", " ".repeat(length - 1 - text.len()));
    [MAGIC, VERSION, &(length as u16).to_le_bytes(), padded.as_bytes()].concat()
}
