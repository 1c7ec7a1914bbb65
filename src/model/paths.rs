//! Paths that are relative to the file that holds them.

use std::path::{Component, Path, PathBuf};

use crate::error::{Error, Result};
use crate::files::folder_of;

/// Gives the [`folder_of`] a file, absolute and free of links.
pub(super) fn real_folder_of(file: &Path) -> Result<PathBuf> {
    folder_of(file).join(".").canonicalize().map_err(|source| Error::io(file, source))
}

/// Finds the way from `real_folder` to `file`. A link stays a link, because the paths inside a file are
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
