//! Finding the weights that a model keeps in other files.

use std::collections::BTreeSet;
use std::io::ErrorKind::{NotFound, Unsupported};
use std::path::{Component, Path, PathBuf};

use super::proto::Entry;
use crate::error::{Error, ErrorKind, Result, ensure, invalid};
use crate::files::FilePosition;
use crate::model::paths::real_folder_of;
use crate::model::stored::stored_len;
use crate::model::weights::Weights;
use crate::tensor::TensorType;

/// Files are looked for only in the model's folder: a model from a stranger must not be able to copy
/// any other file into its outputs.
pub(super) struct ExternalFiles<'a> {
    model: &'a Path,
    found: BTreeSet<PathBuf>,
}

impl<'a> ExternalFiles<'a> {
    pub(super) fn beside(model: &'a Path) -> Self {
        Self { model, found: BTreeSet::new() }
    }

    pub(super) fn into_paths(self) -> Vec<PathBuf> {
        self.found.into_iter().collect()
    }

    /// Finds what a tensor's `external_data` points to. An absent file is an error only once it is
    /// read.
    pub(super) fn weights(&mut self, entries: &[Entry], kind: TensorType) -> Result<Weights> {
        let location = find(entries, "location");
        let location = location.ok_or_else(|| invalid!("its external data has no location"))?;
        let byte_len = stored_len(&kind);
        match self.place_of(Path::new(location), entries, byte_len) {
            Err(error) if !matches!(error.kind(), ErrorKind::Io(NotFound | Unsupported)) => {
                Err(invalid!("external data `{location}`: {error}"))
            }
            place => Ok(Weights::external(kind, place)),
        }
    }

    pub(super) fn left_in_model(&self, offset: u64, len: u64, kind: TensorType) -> Result<Weights> {
        let needed = stored_len(&kind);
        ensure!(len == needed, "{kind} needs {needed} bytes, not {len}");
        let about = self.model.metadata().map_err(|source| Error::io(self.model, source))?;
        Ok(Weights::left_in_model(kind, FilePosition::new(self.model.to_owned(), offset, &about)))
    }

    fn place_of(
        &mut self,
        location: &Path,
        entries: &[Entry],
        needed: u64,
    ) -> Result<FilePosition> {
        let offset = byte_count(entries, "offset")?.unwrap_or(0);
        let length = byte_count(entries, "length")?.unwrap_or(needed);
        ensure!(length == needed, "the shape needs {needed} bytes, not {length}");
        let file = self.resolve(location)?;
        let about = file.metadata().map_err(|source| Error::io(&file, source))?;
        ensure!(about.is_file(), "this is not a regular file");
        let is_inside = offset.checked_add(length).is_some_and(|end| end <= about.len());
        ensure!(is_inside, "{length} bytes from {offset} pass the file's end at {}", about.len());
        self.found.insert(file.clone());
        Ok(FilePosition::new(file, offset, &about))
    }

    fn resolve(&self, location: &Path) -> Result<PathBuf> {
        let goes_down = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        ensure!(
            location.components().all(goes_down),
            "weights must be inside the model's folder, at a relative path with no `..`"
        );
        let folder = real_folder_of(self.model)?;
        let real = |path: &Path| path.canonicalize().map_err(|source| Error::io(path, source));
        let file = real(&folder.join(location))?;
        // In a Hugging Face cache, the model and its weights are links into one other folder.
        let is_beside_the_real_model = file.parent() == real(self.model)?.parent();
        ensure!(
            file.starts_with(&folder) || is_beside_the_real_model,
            "a link leads outside the model's folder"
        );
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
