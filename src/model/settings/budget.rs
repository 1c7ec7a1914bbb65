//! Ceilings on the figures of a run.

use std::collections::BTreeMap;

/// Ceilings for `check`, by the figure's name in a profile.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Budget {
    /// On fields of `totals` and `memory`.
    pub(crate) totals: BTreeMap<String, u64>,
    /// On the counts of one op, by its name.
    pub(crate) ops: BTreeMap<String, BTreeMap<String, u64>>,
}

impl Budget {
    /// Its ceilings and those of `overrides`, which win.
    pub(crate) fn merged(&self, overrides: &Self) -> Self {
        let mut budget = self.clone();
        budget.totals.extend(overrides.totals.clone());
        for (op, ceilings) in &overrides.ops {
            budget.ops.entry(op.clone()).or_default().extend(ceilings.clone());
        }
        budget
    }
}

/// The counts that a profile has in total and for each op, which a budget may name.
pub(crate) const COUNT_NAMES: [&str; 13] = [
    "cycles",
    "compute_cycles",
    "copy_cycles",
    "exchange_cycles",
    "exchange_bound_cycles",
    "sync_cycles",
    "bytes_sent",
    "bytes_received",
    "bytes_between_ipus",
    "messages",
    "supersteps",
    "stream_cycles",
    "bytes_streamed",
];

/// The memory figures that a budget may name, in total only.
pub(crate) const MEMORY_NAMES: [&str; 2] = ["max_tile_bytes", "total_bytes"];
