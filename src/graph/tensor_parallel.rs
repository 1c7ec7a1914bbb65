//! Dividing each product, and each table that is looked up, among the IPUs that its stage spans. Other ops work where their inputs lie.
//!
//! A weight's columns are divided, unless what it multiplies is divided already, and then its rows are. So a
//! product by columns feeds one by rows with nothing crossing between, and a transformer's layer sums over
//! its IPUs twice (Shoeybi and others, 2019).

use std::collections::HashSet;
use std::sync::Arc;

use super::network::Network;
use super::node::NodeId;
use crate::ops::{Along, Product, SpanningLookup};
use crate::tiles::Target;

/// A table of fewer elements is not worth dividing (assumed).
const LEAST_SPANNING_TABLE: usize = 1 << 12;

pub(super) fn pass(network: Network, target: &Target) -> Network {
    let ipus = target.stage_ipus;
    if ipus == 1 {
        return network;
    }
    let invariant = network.invariant_tensors();
    let mut is_divided = vec![false; network.tensors.len()];
    // The columns of these are divided, and a product that shares one keeps to that.
    let mut tables = HashSet::new();
    let mut draft = network.into_draft();
    for id in (0..draft.node_count()).map(NodeId) {
        let node = draft.node(id);
        let tiles = node.slot.tiles.unwrap_or(target.all_tiles());
        let mut stays_divided = node.inputs().any(|input| is_divided[input.0]);
        let has_its_stage = target.is_a_whole_stage(tiles);
        let table =
            node.inputs().next().filter(|&table| draft.tensor(table).storage.is_permanent());
        if let Some(table) = table
            && has_its_stage
            && draft.tensor(table).kind.len() >= LEAST_SPANNING_TABLE
            && let Some(lookup) = SpanningLookup::of(&node.op, ipus)
        {
            draft.node_mut(id).op.operator = lookup;
            tables.insert(table);
        } else if node.op.is_view() && node.inputs().any(|input| tables.contains(&input)) {
            tables.extend(&node.outputs);
        } else if let Some(product) = node.op.as_a::<Product>()
            && has_its_stage
        {
            let [left, right] = [0, 1].map(|nth| node.op.inputs[nth].id);
            let wishes = match [left, right].map(|id| invariant.contains(id)) {
                [false, true] if is_divided[left.0] || tables.contains(&right) => {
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
