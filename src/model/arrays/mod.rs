//! Arrays in files: NumPy's `.npy` and `.npz`, and ONNX's `.pb`.

mod npy;
mod npy_header;
mod npz;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) use self::npz::write_npz;
use super::given::{Given, holds_one_array};
use super::onnx::read_tensor;
use crate::error::{Error, Result};
use crate::files::{has_extension, read_bytes, write_whole};
use crate::tensor::Array;

/// Reads a `.npy` file, or an ONNX tensor from a `.pb` file.
pub(crate) fn read(path: &Path) -> Result<Array> {
    if has_extension(path, "npy") {
        npy::decode(read_bytes(path)?).map_err(|error| error.read_from(path))
    } else if has_extension(path, "pb") {
        read_tensor(path)
    } else {
        Err(Error::malformed(path, "expected one array, in a .npy or .pb file"))
    }
}

pub(super) fn write_npy(path: &Path, array: &Array) -> Result<()> {
    write_whole(path, &[&npy::header(array)[..], array.bytes()].concat())
}

/// Reads the arrays of an `.npz` file, or those of each `NAME.npy`, `NAME.pb` and `.npz` of a folder.
pub(crate) fn read_all(path: &Path) -> Result<BTreeMap<String, Given>> {
    if path.is_dir() { read_folder(path) } else { npz::read(path) }
}

/// Lists the files that [`read_all`] reads.
pub(crate) fn files_of(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let mut files: Vec<PathBuf> = std::fs::read_dir(path)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect())
        .map_err(|source| Error::io(path, source))?;
    // Archives made on macOS have a hidden `._NAME.npy` beside each file.
    let is_sidecar = |file: &Path| {
        file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"._"))
    };
    files.retain(|file| (holds_one_array(file) || has_extension(file, "npz")) && !is_sidecar(file));
    files.sort();
    Ok(files)
}

fn read_folder(folder: &Path) -> Result<BTreeMap<String, Given>> {
    let mut arrays = BTreeMap::new();
    for file in files_of(folder)? {
        let held = if holds_one_array(&file) {
            let name = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            [(name, Given { array: read(&file)?, file: Some(file) })].into()
        } else {
            npz::read(&file)?
        };
        for (name, given) in held {
            if arrays.insert(name.clone(), given).is_some() {
                return Err(Error::malformed(
                    folder,
                    format!("two files hold `{name}`; remove one"),
                ));
            }
        }
    }
    Ok(arrays)
}

/// Names what was read from `path` as a model's inputs or outputs, which `role` says and `names` lists. One of ONNX's
/// `test_data_set_N` folders holds both, as `input_N.pb` and `output_N.pb` in the model's order.
pub(crate) fn named_as(
    arrays: BTreeMap<String, Given>,
    path: &Path,
    role: &str,
    names: &[&str],
) -> Result<BTreeMap<String, Given>> {
    let first = format!("{role}_0");
    let is_called_so =
        path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"test_data_set"));
    if !path.join(format!("{first}.pb")).is_file() || (names.contains(&&*first) && !is_called_so) {
        return Ok(arrays);
    }
    let mut named = BTreeMap::new();
    for (stem, given) in arrays {
        let digits = stem.strip_prefix(&format!("{role}_"));
        let Some(number) = digits.and_then(|digits| digits.parse::<usize>().ok()) else { continue };
        let Some(&name) = names.get(number) else {
            let last = names.len().max(1) - 1;
            let cause = format!("it holds {stem}, but the model's {role}s end at {role}_{last}");
            return Err(Error::malformed(path, cause));
        };
        named.insert(name.to_owned(), given);
    }
    Ok(named)
}
