//! The IPUs of the ops that the user has not placed.

use std::collections::BTreeMap;

use crate::graph::Network;
use crate::tiles::{RowId, Target};

/// They go by the file's rows, which are the same in every network of one model. A row that has no IPU
/// goes with the op before it, so by default all are on the first.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Places(BTreeMap<RowId, usize>);

impl Places {
    /// From the IPU of each unit of a forward pass.
    pub(crate) fn of_units(forward: &Network, ipu_of: impl Fn(usize) -> usize) -> Self {
        Self(forward.nodes().map(|(_, node)| (node.row.id, ipu_of(node.slot.unit))).collect())
    }

    /// Those of the file's nodes, of which it has so many.
    pub(crate) fn of_first_rows(&self, count: usize) -> Self {
        Self(self.0.range(..RowId(count)).map(|(&row, &ipu)| (row, ipu)).collect())
    }

    /// The IPU of each unit of a forward pass.
    pub(crate) fn by_unit(&self, forward: &Network) -> Vec<usize> {
        let mut ipus = Vec::new();
        let mut ipu = 0;
        for (_, node) in forward.nodes() {
            ipu = self.0.get(&node.row.id).copied().unwrap_or(ipu);
            ipus.resize(node.slot.unit + 1, ipu);
        }
        ipus
    }

    pub(crate) fn applied_to(&self, forward: &Network, target: &Target) -> Network {
        let ipus = self.by_unit(forward);
        forward.placed(|unit| target.tiles_of(ipus[unit]))
    }
}
