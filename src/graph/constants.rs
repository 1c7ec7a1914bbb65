//! Which tensors do not change from one micro-batch to the next.

use super::network::Network;
use crate::ops::{Boundary, ValueId};
use crate::program::Storage;

/// Some of a network's tensors.
pub(crate) struct TensorSet(Vec<bool>);

impl TensorSet {
    pub(crate) fn contains(&self, id: ValueId) -> bool {
        self.0[id.0]
    }

    pub(crate) fn contains_all(&self, ids: impl IntoIterator<Item = ValueId>) -> bool {
        ids.into_iter().all(|id| self.contains(id))
    }
}

impl Network {
    /// The constants, and the tensors that only show constants.
    pub(crate) fn constant_views(&self) -> TensorSet {
        let is_constant = self.tensors.iter().map(|tensor| tensor.storage == Storage::Constant);
        let mut set = TensorSet(is_constant.collect());
        for (_, node) in self.nodes().filter(|(_, node)| node.op.is_view()) {
            let shows_constants = set.contains_all(node.inputs());
            for id in &node.outputs {
                set.0[id.0] = shows_constants;
            }
        }
        set
    }

    /// The tensors that depend on no streamed input, random draw or loop, and so are the same for every
    /// micro-batch.
    pub(crate) fn invariant_tensors(&self) -> TensorSet {
        let mut set = TensorSet(
            self.tensors.iter().map(|tensor| !tensor.is_streamed() && !tensor.is_seed()).collect(),
        );
        for (_, node) in self.nodes() {
            let starts_loop = node.op.operator.boundary() == Some(Boundary::LoopStart);
            let is_invariant = !starts_loop && set.contains_all(node.inputs());
            for id in &node.outputs {
                set.0[id.0] = is_invariant;
            }
        }
        set
    }
}
