//! What a search aims at, and how it ranks runs.

use serde::Serialize;

use crate::error::{Error, Result, invalid};
use crate::names::keyword;
use crate::profile::Profile;

/// What a search makes as small as it can. A program that fits always beats one that does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Objective {
    /// Estimated cycles on the clock.
    Cycles,
    /// Estimated cycles of exchange and sync.
    Exchange,
    /// Bytes on the fullest tile.
    Memory,
}

/// What a search weighs of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Figures {
    /// Estimated, on the clock.
    pub cycles: u64,
    /// Estimated cycles of exchange and sync, over all ops.
    pub exchange_and_sync_cycles: u64,
    /// The highest peak of any tile.
    pub max_tile_bytes: u64,
    /// Of the fullest tile, over its memory.
    pub excess_bytes: u64,
}

impl Figures {
    pub(crate) fn of(Profile { totals, schedule, memory, target, .. }: &Profile) -> Self {
        Self {
            cycles: schedule.elapsed_cycles,
            exchange_and_sync_cycles: totals.exchange_cycles + totals.sync_cycles,
            max_tile_bytes: memory.max_tile_bytes,
            excess_bytes: memory.max_tile_bytes.saturating_sub(target.tile_bytes),
        }
    }
}

impl std::str::FromStr for Objective {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self> {
        match &*keyword(typed) {
            "cycles" => Ok(Self::Cycles),
            "exchange" => Ok(Self::Exchange),
            "memory" => Ok(Self::Memory),
            _ => Err(invalid!("the objective is `cycles`, `exchange` or `memory`, not `{typed}`")),
        }
    }
}

impl Objective {
    pub(crate) fn figure(self, figures: &Figures) -> u64 {
        match self {
            Self::Cycles => figures.cycles,
            Self::Exchange => figures.exchange_and_sync_cycles,
            Self::Memory => figures.max_tile_bytes,
        }
    }

    pub(crate) fn score(self, figures: &Figures) -> Score {
        Score {
            excess_bytes: figures.excess_bytes,
            objective: self.figure(figures),
            cycles: figures.cycles,
        }
    }
}

/// Less is better, field by field.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Score {
    excess_bytes: u64,
    objective: u64,
    cycles: u64,
}
