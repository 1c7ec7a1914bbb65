//! Plans and costs that are made once and shared, within a run and between runs.

use std::any::{Any, TypeId};

use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::tensor::Fingerprint;
use crate::tiles::Target;

/// Entries kept in each of two generations, which bounds the memory of a long search. An entry's size
/// follows the tiles, so a machine of over one chip keeps fewer.
const GENERATION: usize = 8192;
const CHIP_TILES: usize = 1472;

/// Locked while it is being made, so that no two threads do the same work.
type Entry = Arc<Mutex<Option<Arc<dyn Any + Send + Sync>>>>;
type Entries = FxHashMap<(TypeId, Fingerprint), Entry>;

/// Keys describe structure, never variables.
pub(crate) struct Cache {
    /// The one that all its plans are for.
    pub(crate) target: Target,
    generations: Mutex<[Entries; 2]>,
}

impl Cache {
    pub(crate) fn new(target: Target) -> Self {
        Self { target, generations: Mutex::default() }
    }

    /// The `T` for `key`, made by `make` unless it is known.
    pub(crate) fn get_or_make<T: Any + Send + Sync>(
        &self,
        key: impl Hash,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let entry = self.entry((TypeId::of::<T>(), Fingerprint::of(key)));
        let mut entry = entry.lock();
        if let Some(known) = entry.clone().and_then(|value| value.downcast().ok()) {
            return Ok(known);
        }
        let value = Arc::new(make()?);
        *entry = Some(value.clone());
        Ok(value)
    }

    fn entry(&self, key: (TypeId, Fingerprint)) -> Entry {
        let [young, old] = &mut *self.generations.lock();
        let entry =
            young.entry(key).or_insert_with(|| old.remove(&key).unwrap_or_default()).clone();
        if young.len() > GENERATION / self.target.total_tiles().div_ceil(CHIP_TILES) {
            *old = std::mem::take(young);
        }
        entry
    }
}
