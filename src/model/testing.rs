//! Files for the readers' tests.

use std::fmt::Debug;
use std::path::PathBuf;

use crate::error::Result;

pub(super) struct Folder(tempfile::TempDir);

impl Folder {
    pub(super) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(super) fn save(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }
}

#[track_caller]
pub(super) fn assert_says(result: Result<impl Debug>, wording: &str) {
    let message = result.expect_err(wording).to_string();
    assert!(message.contains(wording) && message.len() < 500, "wanted {wording:?} in {message:?}");
}
