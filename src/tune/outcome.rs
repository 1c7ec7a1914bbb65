//! What a trial cost, row by row.

use std::collections::HashMap;

use crate::graph::{Network, NodeId};
use crate::profile::Profile;
use crate::simulation::{Figures, Prepared, Trial};
use crate::tiles::RowId;

/// Each row's place in the profile, which no layout, algorithm or plan changes.
pub(super) struct RowNumbers(HashMap<RowId, usize>);

impl RowNumbers {
    pub(super) fn new(profile: &Profile) -> Self {
        Self(profile.ops.iter().map(|op| op.row.id).zip(0..).collect())
    }

    /// Ascending, and each once.
    pub(super) fn of(&self, network: &Network, nodes: impl Iterator<Item = NodeId>) -> Vec<usize> {
        let mut rows: Vec<_> =
            nodes.filter_map(|node| self.0.get(&network.node(node).row.id).copied()).collect();
        rows.sort_unstable();
        rows.dedup();
        rows
    }
}

/// What one op cost.
#[derive(Clone, Copy, Default)]
pub(super) struct RowCost {
    pub(super) cycles: u64,
    pub(super) exchange_and_sync_cycles: u64,
    pub(super) copy_cycles: u64,
    pub(super) is_product: bool,
    /// The bytes on the fullest tile while it runs.
    pub(super) peak_bytes: u64,
    pub(super) resident_bytes: u64,
    pub(super) ipu: usize,
}

/// All that the search keeps of a trial.
#[derive(Clone)]
pub(super) struct Outcome {
    pub(super) candidate: Prepared,
    pub(super) figures: Figures,
    pub(super) rows: Vec<RowCost>,
    /// The bytes that are free on each IPU's fullest tile, which are negative if it is too full.
    pub(super) room: Vec<i64>,
}

impl Outcome {
    pub(super) fn of(trial: &Trial, numbers: &RowNumbers) -> Self {
        let Trial { candidate, profile, figures } = trial;
        let target = candidate.target();
        let mut rows = vec![RowCost::default(); numbers.0.len()];
        let numbers: Vec<_> = profile.ops.iter().map(|op| numbers.0.get(&op.row.id)).collect();
        for (op, number) in profile.ops.iter().zip(&numbers) {
            let Some(&number) = *number else { continue };
            rows[number] = RowCost {
                cycles: op.counts.cycles,
                exchange_and_sync_cycles: op.counts.exchange_cycles + op.counts.sync_cycles,
                copy_cycles: op.counts.copy_cycles,
                is_product: op.counts.macs > 0,
                ipu: op.tiles[0] / target.tiles,
                ..RowCost::default()
            };
        }
        for step in &profile.steps {
            if let Some(&number) = numbers[step.op] {
                rows[number].peak_bytes = rows[number].peak_bytes.max(step.peak_bytes);
                rows[number].resident_bytes += step.resident_bytes;
            }
        }
        let ipus = profile.tiles.peak_bytes.chunks(target.tiles).take(target.ipus);
        let room =
            ipus.map(|peaks| target.tile_bytes as i64 - *peaks.iter().max().unwrap_or(&0) as i64);
        Self { candidate: candidate.clone(), figures: *figures, rows, room: room.collect() }
    }

    /// It is capped, so that differences of sums cannot overflow.
    pub(super) fn sum(&self, rows: &[usize], figure: impl Fn(&RowCost) -> u64) -> i64 {
        rows.iter().map(|&row| figure(&self.rows[row])).fold(0, u64::saturating_add).min(1 << 60)
            as i64
    }
}
