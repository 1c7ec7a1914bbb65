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

/// It is locked while it is being made, so that no two threads do the same work.
type Entry = Arc<Mutex<Option<Arc<dyn Any + Send + Sync>>>>;
type Entries = FxHashMap<(TypeId, Fingerprint), Entry>;

/// Keys describe structure, never variables.
pub(crate) struct Cache {
    /// The one that all its plans are for.
    pub(crate) target: Target,
    plans: Store,
    schedules: Arc<Store>,
}

impl Cache {
    pub(crate) fn new(target: Target) -> Self {
        let capacity = GENERATION / target.total_tiles().div_ceil(CHIP_TILES);
        Self { target, plans: Store::new(capacity), schedules: Arc::new(Store::new(capacity / 2)) }
    }

    /// It keeps the schedules if the targets differ only in how ops are planned.
    pub(crate) fn for_another(&self, target: Target) -> Self {
        let Target { memory_share, has_half_partials, .. } = target;
        let is_same_machine =
            Target { memory_share, has_half_partials, ..self.target.clone() } == target;
        let new = Self::new(target);
        if is_same_machine { Self { schedules: self.schedules.clone(), ..new } } else { new }
    }

    /// The `T` for `key`, made by `make` unless it is known.
    pub(crate) fn get_or_make<T: Any + Send + Sync>(
        &self,
        key: impl Hash,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        self.plans.get_or_make(Fingerprint::of(key), make)
    }

    /// The same for the cost of an exchange, which no setting changes.
    pub(crate) fn get_or_schedule<T: Any + Send + Sync>(
        &self,
        key: Fingerprint,
        schedule: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        self.schedules.get_or_make(key, schedule)
    }
}

struct Store {
    /// That of one generation.
    capacity: usize,
    generations: Mutex<[Entries; 2]>,
}

impl Store {
    fn new(capacity: usize) -> Self {
        Self { capacity, generations: Mutex::default() }
    }

    fn get_or_make<T: Any + Send + Sync>(
        &self,
        key: Fingerprint,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let entry = self.entry((TypeId::of::<T>(), key));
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
        if young.len() > self.capacity {
            *old = std::mem::take(young);
        }
        entry
    }
}
