//! Arrays in files: NumPy's `.npy` and `.npz`, and ONNX's `.pb`.

mod npy;
mod npz;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) use self::npz::write_npz;
use super::given::{Given, holds_one_array};
use super::onnx::read_tensor;
use crate::error::{Error, Result};
use crate::files::{has_extension, read_bytes};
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

/// Reads the arrays of an `.npz` file, or each `NAME.npy` and `NAME.pb` of a folder.
pub(crate) fn read_all(path: &Path) -> Result<BTreeMap<String, Given>> {
    if path.is_dir() { read_folder(path) } else { npz::read(path) }
}

/// The files that [`read_all`] reads.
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
    files.retain(|file| holds_one_array(file) && !is_sidecar(file));
    files.sort();
    Ok(files)
}

fn read_folder(folder: &Path) -> Result<BTreeMap<String, Given>> {
    let mut arrays = BTreeMap::new();
    for file in files_of(folder)? {
        let name = file.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if arrays.contains_key(&name) {
            return Err(Error::malformed(folder, format!("two files hold `{name}`; remove one")));
        }
        arrays.insert(name, Given { array: read(&file)?, file: Some(file) });
    }
    Ok(arrays)
}
