//! A weight's values. Those in a file of their own are read only when they are needed.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use super::stored::from_stored_bytes;
use crate::error::{Error, Result};
use crate::tensor::{Array, TensorType};

/// Clones share the values.
#[derive(Clone, Debug)]
pub(crate) enum Weights {
    Held(Array),
    External(Arc<External>),
}

#[derive(Debug)]
pub(crate) struct External {
    kind: TensorType,
    /// The file and the offset in it, or the error that says that the file is absent.
    place: Result<(PathBuf, u64)>,
    values: OnceLock<Array>,
}

impl Weights {
    pub(super) fn external(kind: TensorType, place: Result<(PathBuf, u64)>) -> Self {
        Self::External(Arc::new(External { kind, place, values: OnceLock::new() }))
    }

    pub(crate) fn kind(&self) -> &TensorType {
        match self {
            Self::Held(values) => values.kind(),
            Self::External(external) => &external.kind,
        }
    }

    /// Once it has succeeded, it cannot fail.
    pub(crate) fn read(&self) -> Result<&Array> {
        let External { kind, place, values } = match self {
            Self::Held(values) => return Ok(values),
            Self::External(external) => &**external,
        };
        if let Some(values) = values.get() {
            return Ok(values);
        }
        let (path, offset) = place.clone()?;
        let mut bytes = vec![0; kind.len() * kind.dtype.host_bytes()];
        File::open(&path)
            .and_then(|mut file| {
                file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(&mut bytes))
            })
            .map_err(|source| Error::io(&path, source))?;
        let array = from_stored_bytes(kind.dtype, &kind.shape, bytes.into())?;
        Ok(values.get_or_init(|| array))
    }
}
