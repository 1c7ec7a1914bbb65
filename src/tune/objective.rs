//! What a search aims at, and why it ends.

use std::fmt;

use serde::Serialize;

use crate::profile::Profile;

/// What a search makes as small as it can. A program that fits always beats one that does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub(crate) enum Objective {
    /// Estimated cycles on the clock
    Cycles,
    /// Estimated cycles of exchange and sync
    Exchange,
    /// Bytes on the fullest tile
    Memory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub(crate) struct Figures {
    /// On the clock.
    pub(crate) cycles: u64,
    #[serde(rename = "exchange_and_sync_cycles")]
    pub(crate) exchange_cycles: u64,
    pub(crate) max_tile_bytes: u64,
    /// Of the fullest tile, over its memory.
    pub(crate) excess_bytes: u64,
}

impl Figures {
    pub(crate) fn of(Profile { totals, schedule, memory, target, .. }: &Profile) -> Self {
        Self {
            cycles: schedule.elapsed_cycles,
            exchange_cycles: totals.exchange_cycles + totals.sync_cycles,
            max_tile_bytes: memory.max_tile_bytes,
            excess_bytes: memory.max_tile_bytes.saturating_sub(target.tile_bytes),
        }
    }
}

impl Objective {
    pub(crate) fn figure(self, figures: &Figures) -> u64 {
        match self {
            Self::Cycles => figures.cycles,
            Self::Exchange => figures.exchange_cycles,
            Self::Memory => figures.max_tile_bytes,
        }
    }

    pub(super) fn score(self, figures: &Figures) -> (u64, u64, u64) {
        (figures.excess_bytes, self.figure(figures), figures.cycles)
    }
}

/// Why a search ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stop {
    NothingOpen,
    Exhausted,
    Settled,
    Limit,
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NothingOpen => f.write_str("every layout and algorithm is fixed"),
            Self::Exhausted => f.write_str("every combination was tried"),
            Self::Settled => f.write_str("no single change does better"),
            Self::Limit => f.write_str("that is the limit, which --evaluations raises"),
        }
    }
}
