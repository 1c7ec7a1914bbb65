//! The header of a `.npy` file, which is a Python dictionary of three entries.

use crate::error::{Result, ensure, invalid, unsupported};
use crate::tensor::DType;

/// NumPy's names for each type that it has. The first is the kind and the size in bytes.
const NAMES: [(DType, [&str; 3]); 12] = [
    (DType::F16, ["f2", "e", "float16"]),
    (DType::F32, ["f4", "f", "float32"]),
    (DType::F64, ["f8", "d", "float64"]),
    (DType::I8, ["i1", "b", "int8"]),
    (DType::I16, ["i2", "h", "int16"]),
    (DType::I32, ["i4", "i", "int32"]),
    (DType::I64, ["i8", "q", "int64"]),
    (DType::U8, ["u1", "B", "uint8"]),
    (DType::U16, ["u2", "H", "uint16"]),
    (DType::U32, ["u4", "I", "uint32"]),
    (DType::U64, ["u8", "Q", "uint64"]),
    (DType::Bool, ["b1", "?", "bool"]),
];

pub(super) struct NpyHeader {
    pub(super) dtype: DType,
    pub(super) shape: Vec<usize>,
    pub(super) is_big_endian: bool,
    pub(super) is_column_major: bool,
}

impl NpyHeader {
    /// As NumPy does, it takes either kind of quote, any order of keys, and Python 2's `2L` and `u'shape'`.
    pub(super) fn parse(text: &str) -> Result<Self> {
        let text = text.replace('"', "'").replace(|c: char| c.is_whitespace() || c == '\0', "");
        ensure!(
            text.starts_with('{') && text.ends_with('}'),
            "the header cannot be read: it is no dictionary"
        );
        let unreadable = |key: &str| invalid!("the header cannot be read: it has no valid `{key}`");
        let after = |key: &str| {
            text.split_once(&format!("'{key}':"))
                .map(|(_, rest)| rest)
                .ok_or_else(|| unreadable(key))
        };

        let descr = after("descr")?.trim_start_matches('u');
        if descr.starts_with(['[', '(']) {
            return Err(unsupported!("arrays of records are not supported"));
        }
        let descr = enclosed(descr, '\'', '\'').ok_or_else(|| unreadable("descr"))?;
        let name = descr.strip_prefix(['<', '>', '=', '|']).unwrap_or(descr);
        // This is how NumPy saves the types of ml_dtypes.
        if ["V1", "V2", "f1"].contains(&name) {
            return Err(unsupported!(
                "the element type '{descr}' is not supported; save bf16, 8-bit floats and 4-bit integers as \
                 float32 or int8, which are converted"
            ));
        }
        let known = NAMES.iter().find(|(_, names)| names.contains(&name));
        let &(dtype, _) =
            known.ok_or_else(|| unsupported!("the element type '{descr}' is not supported"))?;

        let is_column_major = match after("fortran_order")?.split([',', '}']).next() {
            Some("True") => true,
            Some("False") => false,
            _ => return Err(unreadable("fortran_order")),
        };
        let sizes = after("shape")?;
        let sizes = enclosed(sizes, '(', ')')
            .or(enclosed(sizes, '[', ']'))
            .ok_or_else(|| unreadable("shape"))?;
        let size = |size: &str| {
            size.trim_end_matches('L')
                .parse()
                .map_err(|_| invalid!("the header promises an impossible shape"))
        };
        let shape = sizes.split_terminator(',').map(size).collect::<Result<_>>()?;
        // With any other mark, or none, the order is this machine's.
        let is_big_endian =
            descr.starts_with('>') || (cfg!(target_endian = "big") && !descr.starts_with('<'));
        Ok(Self { dtype, shape, is_big_endian, is_column_major })
    }

    /// Writes the header of a little-endian array in row-major order.
    pub(super) fn text(dtype: DType, shape: &[usize]) -> String {
        let (_, [code, ..]) =
            NAMES.iter().find(|&&(known, _)| known == dtype).expect("each type has a code");
        let sizes: String = shape.iter().map(|size| format!("{size},")).collect();
        format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({sizes}), }}")
    }
}

/// Gives what lies between the `open` mark that a text begins with and the next `close`.
fn enclosed(text: &str, open: char, close: char) -> Option<&str> {
    let (inside, _) = text.strip_prefix(open)?.split_once(close)?;
    Some(inside)
}
