//! What the readers and the writer ask of the file system.

use std::path::{Component, Path, PathBuf};

use bytes::Bytes;

use crate::error::{Error, Result};

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found.eq_ignore_ascii_case(extension))
}

/// The folder that paths in the file are relative to; empty for a bare file name.
pub(super) fn folder_of(file: &Path) -> &Path {
    file.parent().unwrap_or(Path::new(""))
}

/// [`folder_of`], absolute and free of links.
pub(super) fn real_folder_of(file: &Path) -> Result<PathBuf> {
    folder_of(file).join(".").canonicalize().map_err(|source| Error::io(file, source))
}

pub(super) fn is_same_file(a: &Path, b: &Path) -> bool {
    matches!((a.canonicalize(), b.canonicalize()), (Ok(a), Ok(b)) if a == b)
}

/// The way from `real_folder` to `file`. A link stays a link, because the paths inside a file are
/// relative to the folder that it was opened in.
pub(super) fn relative(real_folder: &Path, file: &Path) -> Result<PathBuf> {
    let file = real_folder_of(file)?.join(file.file_name().unwrap_or_default());
    let shared = real_folder.components().zip(file.components()).take_while(|(a, b)| a == b);
    let shared = shared.count();
    if shared == 0 {
        // Another drive has no relative path.
        return Ok(file);
    }
    let up = real_folder.components().skip(shared).map(|_| Component::ParentDir);
    Ok(up.chain(file.components().skip(shared)).collect())
}

pub(super) fn read_bytes(path: &Path) -> Result<Bytes> {
    let failed = |source| Error::io(path, source);
    // A device or a pipe might never end.
    if !path.metadata().map_err(failed)?.is_file() {
        return Err(Error::malformed(path, "this is not a regular file"));
    }
    std::fs::read(path).map(Bytes::from).map_err(failed)
}
