//! Dividing each product among the IPUs that its stage spans. Other ops work where their inputs lie.
//!
//! A weight's columns are divided, unless what it multiplies is divided already, and then its rows are. So a
//! product by columns feeds one by rows with nothing crossing between, and a transformer's layer sums over
//! its IPUs twice (Shoeybi and others, 2019).

use std::sync::Arc;

use super::network::Network;
use super::node::NodeId;
use crate::ops::{Along, Product};
use crate::tiles::Target;

pub(super) fn pass(network: Network, target: &Target) -> Network {
    let ipus = target.stage_ipus;
    if ipus == 1 {
        return network;
    }
    let invariant = network.invariant_tensors();
    let mut is_divided = vec![false; network.tensors.len()];
    let mut draft = network.into_draft();
    for id in (0..draft.node_count()).map(NodeId) {
        let node = draft.node(id);
        let tiles = node.slot.tiles.unwrap_or(target.all_tiles());
        let mut stays_divided = node.inputs().any(|input| is_divided[input.0]);
        if let Some(product) = node.op.as_a::<Product>()
            && tiles == target.tiles_of(tiles.start / target.tiles)
        {
            let [left, right] = [0, 1].map(|nth| node.op.inputs[nth].id);
            let wishes = match [left, right].map(|id| invariant.contains(id)) {
                [false, true] if is_divided[left.0] => {
                    [Along::Groups, Along::Inner, Along::Columns]
                }
                [true, false] if is_divided[right.0] => [Along::Groups, Along::Inner, Along::Rows],
                [_, true] => [Along::Groups, Along::Columns, Along::Inner],
                [true, false] => [Along::Groups, Along::Rows, Along::Inner],
                [false, false] => [Along::Groups, Along::Rows, Along::Columns],
            };
            let divided = product.divided_among(ipus, wishes);
            stays_divided = divided.along() != Some(Along::Inner);
            draft.node_mut(id).op.operator = Arc::new(divided);
        }
        for output in &draft.node(id).outputs {
            is_divided[output.0] = stays_divided;
        }
    }
    draft.finish()
}
