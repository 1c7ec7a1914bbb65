//! A weight's values. Those in a file of their own, or that follow from others, are made only when
//! they are needed.

use std::fmt;
use std::io::Read;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::stored::{from_stored_bytes, is_stored_as_held, stored_len};
use crate::error::Result;
use crate::files::FilePosition;
use crate::tensor::{Array, Buffer, TensorType};

/// Clones share the values.
#[derive(Clone, Debug)]
pub(crate) enum Weights {
    Held(Array),
    External(Arc<External>),
    Derived(Arc<Derived>),
}

type Derivation = dyn Fn(&TensorType, &[&Array]) -> Result<Array> + Send + Sync;

pub(crate) struct Derived {
    kind: TensorType,
    sources: Vec<Weights>,
    derive: Box<Derivation>,
    values: OnceLock<Array>,
}

impl fmt::Debug for Derived {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} from {:?}", self.kind, self.sources)
    }
}

impl Derived {
    fn read(&self) -> Result<&Array> {
        if let Some(values) = self.values.get() {
            return Ok(values);
        }
        let sources = self.sources.iter().map(Weights::read).collect::<Result<Vec<_>>>()?;
        let array = (self.derive)(&self.kind, &sources)?;
        Ok(self.values.get_or_init(|| array))
    }
}

#[derive(Debug)]
pub(crate) struct External {
    kind: TensorType,
    /// If the file is absent, this holds the error that says so.
    place: Result<FilePosition>,
    /// Whether the file is the model's own.
    is_inline: bool,
    values: OnceLock<Array>,
}

impl Weights {
    pub(super) fn external(kind: TensorType, place: Result<FilePosition>) -> Self {
        Self::External(Arc::new(External {
            kind,
            place,
            is_inline: false,
            values: OnceLock::new(),
        }))
    }

    pub(super) fn left_in_model(kind: TensorType, place: FilePosition) -> Self {
        Self::External(Arc::new(External {
            kind,
            place: Ok(place),
            is_inline: true,
            values: OnceLock::new(),
        }))
    }

    /// Gives its values, if they are in the model's own file.
    pub(crate) fn inline(&self) -> Option<&Array> {
        match self {
            Self::External(external) if external.is_inline => self.read().ok(),
            Self::Held(values) => Some(values),
            _ => None,
        }
    }

    /// `derive` is given `kind` and the values of `sources`.
    pub(crate) fn derived(
        kind: TensorType,
        sources: Vec<Self>,
        derive: impl Fn(&TensorType, &[&Array]) -> Result<Array> + Send + Sync + 'static,
    ) -> Self {
        let derive = Box::new(derive);
        let values = OnceLock::new();
        Self::Derived(Arc::new(Derived { kind, sources, derive, values }))
    }

    /// Gives its values, if they have come from a file of their own.
    pub(crate) fn read_so_far(&self) -> Option<&Array> {
        let Self::External(external) = self else { return None };
        if external.is_inline { None } else { external.values.get() }
    }

    /// Says where it lies, if its bytes can go from there to the tiles as they are.
    pub(crate) fn place_to_stream(&self) -> Option<&FilePosition> {
        let Self::External(external) = self else { return None };
        if is_stored_as_held(external.kind.dtype) { external.place.as_ref().ok() } else { None }
    }

    pub(crate) fn kind(&self) -> &TensorType {
        match self {
            Self::Held(values) => values.kind(),
            Self::External(external) => &external.kind,
            Self::Derived(derived) => &derived.kind,
        }
    }

    /// Reads the values if need be. Once this has succeeded, it cannot fail.
    pub(crate) fn read(&self) -> Result<&Array> {
        let External { kind, place, values, .. } = match self {
            Self::Held(values) => return Ok(values),
            Self::External(external) => &**external,
            Self::Derived(derived) => return derived.read(),
        };
        if let Some(values) = values.get() {
            return Ok(values);
        }
        let place = place.clone()?;
        let mut bytes = Buffer::zeroed(stored_len(kind) as usize);
        place.read(|file| file.read_exact(bytes.as_mut()))?;
        let array = from_stored_bytes(kind.dtype, &kind.shape, Bytes::from_owner(bytes))?;
        Ok(values.get_or_init(|| array))
    }
}
