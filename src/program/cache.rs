//! Plans and costs that are made once and shared, within a run and between runs.

use std::any::{Any, TypeId};
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::error::Result;
use crate::tensor::Fingerprint;
use crate::tiles::Target;

/// What is kept in each of two generations, which bounds the memory of a long search. An entry's size
/// follows its tiles, so it counts once for each chip of them.
const PLANS: usize = 16_384;
const SCHEDULES: usize = 8192;
const CHIP_TILES: usize = 1472;

/// It is locked while it is being made, so that no two threads do the same work.
type Entry = Arc<Mutex<Option<Arc<dyn Any + Send + Sync>>>>;
type Entries = FxHashMap<(TypeId, Fingerprint), Entry>;

/// Says that some work is equal to other work, which may be on other IPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PlacedKey {
    /// It counts tiles from that IPU's first.
    pub(crate) form: Fingerprint,
    pub(crate) first_ipu: usize,
}

/// Keys describe structure, never variables.
pub(crate) struct Cache {
    /// The one that all its plans are for.
    pub(crate) target: Target,
    plans: Arc<Store>,
    schedules: Arc<Store>,
}

impl Cache {
    pub(crate) fn new(target: Target) -> Self {
        Self {
            target,
            plans: Arc::new(Store::new(PLANS)),
            schedules: Arc::new(Store::new(SCHEDULES)),
        }
    }

    /// It shares all that is known if the targets differ only in how ops are placed and planned.
    pub(crate) fn for_another(&self, target: Target) -> Self {
        let Target { ipus, stage_ipus, io_tiles, memory_share, has_half_partials, .. } = target;
        let own = Target {
            ipus,
            stage_ipus,
            io_tiles,
            memory_share,
            has_half_partials,
            ..self.target.clone()
        };
        if own == target {
            Self { target, plans: self.plans.clone(), schedules: self.schedules.clone() }
        } else {
            Self::new(target)
        }
    }

    /// The `T` for `key`, which is about so many tiles, made by `make` unless it is known. If it depends on
    /// the number of IPUs or on the memory share, the key must say so.
    pub(crate) fn get_or_make<T: Any + Send + Sync>(
        &self,
        key: impl Hash,
        tiles: usize,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let Target { stage_ipus, io_tiles, has_half_partials, .. } = self.target;
        self.plans.get_or_make(
            Fingerprint::of((key, stage_ipus, io_tiles, has_half_partials)),
            tiles,
            make,
        )
    }

    /// The same for the cost of an exchange, which no setting changes.
    pub(crate) fn get_or_schedule<T: Any + Send + Sync>(
        &self,
        key: Fingerprint,
        tiles: usize,
        schedule: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        self.schedules.get_or_make(key, tiles, schedule)
    }
}

struct Store {
    /// That of one generation.
    capacity: usize,
    generations: Mutex<Generations>,
}

#[derive(Default)]
struct Generations {
    young: Entries,
    old: Entries,
    /// How much of the capacity the young take.
    used: usize,
}

impl Store {
    fn new(capacity: usize) -> Self {
        Self { capacity, generations: Mutex::default() }
    }

    fn get_or_make<T: Any + Send + Sync>(
        &self,
        key: Fingerprint,
        tiles: usize,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<Arc<T>> {
        let entry = self.entry((TypeId::of::<T>(), key), tiles);
        let mut entry = entry.lock();
        if let Some(known) = entry.clone().and_then(|value| value.downcast().ok()) {
            return Ok(known);
        }
        let value = Arc::new(make()?);
        *entry = Some(value.clone());
        Ok(value)
    }

    fn entry(&self, key: (TypeId, Fingerprint), tiles: usize) -> Entry {
        let Generations { young, old, used } = &mut *self.generations.lock();
        if let Some(entry) = young.get(&key) {
            return entry.clone();
        }
        let entry = old.remove(&key).unwrap_or_default();
        young.insert(key, entry.clone());
        *used += tiles.div_ceil(CHIP_TILES).max(1);
        if *used > self.capacity {
            *old = std::mem::take(young);
            *used = 0;
        }
        entry
    }
}
