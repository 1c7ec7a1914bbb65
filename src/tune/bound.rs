//! The cycles that no choice of plans or layouts can get under.

use std::collections::HashSet;

use serde::Serialize;

use crate::ops::{BatchNorm, LayerNorm, Map, Op, Softmax};
use crate::profile::Profile;
use crate::simulation::Prepared;
use crate::tensor::shape::wide_product;

/// A floor under the estimated cycles on the clock. It takes the work to be spread evenly, with no
/// exchange and no cost to start a step, so no search reaches it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct LowerBound {
    /// The sum of the two parts.
    pub cycles: u64,
    /// All multiply-adds at the matrix unit's peak.
    pub product_cycles: u64,
    /// The bytes that element-wise ops, norms and softmaxes must write, at a tile's rate of copying.
    pub byte_cycles: u64,
}

impl LowerBound {
    pub(super) fn of(prepared: &Prepared, profile: &Profile) -> Self {
        let network = &prepared.network;
        let target = prepared.target();
        let schedule = &profile.schedule;
        let products =
            profile.ops.iter().map(|op| op.peak_tile_cycles / (op.tiles[1] - op.tiles[0]) as u64);
        let writes_all = |op: &Op| {
            op.is::<Map>() || op.is::<Softmax>() || op.is::<LayerNorm>() || op.is::<BatchNorm>()
        };
        let working = profile.ops.iter().filter(|op| op.counts.cycles > 0);
        let working: HashSet<_> = working.map(|op| op.row.id).collect();
        let nodes = network.nodes().map(|(_, node)| node);
        let writers = nodes.filter(|node| writes_all(&node.op) && working.contains(&node.row.id));
        let bytes = writers.map(|node| {
            let kind = &node.op.outputs[0];
            let tiles = node.slot.tiles.unwrap_or(target.all_tiles()).len();
            let runs =
                if node.slot.period.is_for_each_batch() { schedule.micro_batches } else { 1 };
            let bytes = wide_product([kind.len(), kind.dtype.tile_bytes()]);
            schedule.iterations * runs * (bytes / tiles as u64) / target.copy_bytes
        });
        // At best, the IPUs that have ops of their own all work at once.
        let overlapping = schedule.stages.len().max(1) as u64;
        let product_cycles = products.sum::<u64>() / overlapping;
        let byte_cycles = bytes.sum::<u64>() / overlapping;
        Self { cycles: product_cycles + byte_cycles, product_cycles, byte_cycles }
    }
}
