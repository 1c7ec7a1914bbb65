//! Values that a user gives.

use std::path::{Path, PathBuf};

use crate::files::has_extension;
use crate::tensor::Array;

/// An input's values and the file that held them, if any.
#[derive(Clone, Debug)]
pub(crate) struct Given {
    pub(crate) array: Array,
    pub(crate) file: Option<PathBuf>,
}

impl Given {
    /// The file that holds these values and no others.
    pub(crate) fn own_file(&self) -> Option<&Path> {
        self.file.as_deref().filter(|file| holds_one_array(file))
    }
}

/// Whether a file of this name is a `.npy` or an ONNX tensor.
pub(super) fn holds_one_array(path: &Path) -> bool {
    has_extension(path, "npy") || has_extension(path, "pb")
}
