//! Plans and costs that are made once and shared, within a run and between runs.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::Result;
use crate::tensor::Fingerprint;

/// Entries kept in each of two generations, which bounds the memory of a long search.
const GENERATION: usize = 4096;

type Entries = HashMap<(TypeId, Fingerprint), Arc<dyn Any + Send + Sync>>;

/// Keys describe structure, never variables. One cache serves one target.
#[derive(Default)]
pub(crate) struct Cache {
    generations: Mutex<[Entries; 2]>,
}

impl Cache {
    /// The `T` for `key`, made by `make` unless it is known.
    pub(crate) fn get_or_make<T: Any + Send + Sync>(
        &self,
        key: impl Hash,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let key = (TypeId::of::<T>(), Fingerprint::of(key));
        let known = self.generations.lock().iter().find_map(|entries| entries.get(&key).cloned());
        // Not made under the lock: two threads may then do the same work, but none waits.
        let value = match known.and_then(|value| value.downcast().ok()) {
            Some(value) => value,
            None => Arc::new(make()?),
        };
        let [young, old] = &mut *self.generations.lock();
        young.insert(key, value.clone());
        if young.len() > GENERATION {
            *old = std::mem::take(young);
        }
        Ok(value)
    }
}
