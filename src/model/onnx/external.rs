//! Weights that a model keeps in other files.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;

use super::proto::Entry;
use crate::error::{Result, ensure, invalid};
use crate::files::read_bytes;
use crate::model::paths::real_folder_of;

/// Reads each file once, and only from the model's folder: a model from a stranger must not be
/// able to copy any other file into its outputs.
pub(super) struct ExternalFiles<'a> {
    model: &'a Path,
    contents: HashMap<PathBuf, Bytes>,
}

impl<'a> ExternalFiles<'a> {
    pub(super) fn beside(model: &'a Path) -> Self {
        Self { model, contents: HashMap::new() }
    }

    /// The files that have been read.
    pub(super) fn into_paths(self) -> Vec<PathBuf> {
        self.contents.into_keys().collect()
    }

    /// The `byte_len` bytes that a tensor's `external_data` points to.
    pub(super) fn slice(&mut self, entries: &[Entry], byte_len: usize) -> Result<Bytes> {
        let location = find(entries, "location");
        let location = location.ok_or_else(|| invalid!("its external data has no location"))?;
        self.slice_of(Path::new(location), entries, byte_len)
            .map_err(|cause| invalid!("external data `{location}`: {cause}"))
    }

    fn slice_of(&mut self, location: &Path, entries: &[Entry], byte_len: usize) -> Result<Bytes> {
        let file = self.resolve(location)?;
        let file_len = file.metadata().map_err(|cause| invalid!("{cause}"))?.len();
        let offset = byte_count(entries, "offset")?.unwrap_or(0);
        let length = byte_count(entries, "length")?.unwrap_or(file_len.saturating_sub(offset));
        ensure!(length == byte_len as u64, "the shape needs {byte_len} bytes, not {length}");
        let past_end =
            || invalid!("{length} bytes from {offset} pass the file's end at {file_len}");
        let end = offset.checked_add(length).filter(|&end| end <= file_len).ok_or_else(past_end)?;
        if !self.contents.contains_key(&file) {
            self.contents.insert(file.clone(), read_bytes(&file)?);
        }
        let contents = &self.contents[&file];
        let range = contents.get(offset as usize..end as usize).ok_or_else(past_end)?;
        Ok(contents.slice_ref(range))
    }

    fn resolve(&self, location: &Path) -> Result<PathBuf> {
        let goes_down = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        ensure!(
            location.components().all(goes_down),
            "weights must be inside the model's folder, at a relative path with no `..`"
        );
        let folder = real_folder_of(self.model)?;
        let file = folder.join(location).canonicalize().map_err(|cause| invalid!("{cause}"))?;
        ensure!(file.starts_with(&folder), "a link leads outside the model's folder");
        Ok(file)
    }
}

fn find<'a>(entries: &'a [Entry], key: &str) -> Option<&'a str> {
    entries.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str())
}

fn byte_count(entries: &[Entry], key: &str) -> Result<Option<u64>> {
    let parse =
        |text: &str| text.parse().map_err(|_| invalid!("the {key} `{text}` is not a count"));
    find(entries, key).map(parse).transpose()
}
