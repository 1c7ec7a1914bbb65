//! Computing a tensor again where it is read, in place of keeping it or sending it there.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::draft::{Draft, NewRow};
use super::network::Network;
use super::node::{Item, Label, Node, NodeId, Period, Slot};
use crate::ops::{Boundary, Op};
use crate::tiles::{Phase, Purpose, Row, RowId};

/// Why a node is copied.
#[derive(Clone, Copy)]
pub(super) enum Reason {
    /// The backward pass needs its results, which are then not kept.
    Recompute,
    /// Another stage needs its results, which are then not sent.
    OtherStage,
}

/// `rule` is given a node, and the slot of one that needs its outputs, directly or through other copies.
/// It says whether that reader is to get a copy. Copies come just before their first reader, and the
/// readers in one stage share them.
pub(super) fn remake(
    network: Network,
    reason: Reason,
    rule: impl Fn(&Node, Slot) -> bool,
) -> Network {
    let can_be_copied = network.nodes().map(|(_, node)| can_be_copied(&network, node)).collect();
    let mut remaker = Remaker {
        draft: network.into_draft(),
        reason,
        can_be_copied,
        copies: HashMap::new(),
        rows: HashMap::new(),
    };
    for item in std::mem::take(&mut remaker.draft.body) {
        remaker.serve(&item, &rule);
        remaker.draft.body.push(item);
    }
    remaker.draft.finish()
}

/// Loops and branches are never copied, and nor is work that only some of their runs do.
fn can_be_copied(network: &Network, node: &Node) -> bool {
    let mut openers = std::iter::successors(node.within, |&opener| network.node(opener).within);
    let is_conditional = openers
        .any(|opener| network.node(opener).op.operator.boundary() != Some(Boundary::LoopStart));
    node.op.can_be_repeated()
        && network.tensor(node.outputs[0]).varies_with.is_none()
        && (!is_conditional || node.op.is_view())
}

struct Remaker {
    draft: Draft,
    reason: Reason,
    /// For each of the original nodes.
    can_be_copied: Vec<bool>,
    /// By the original and the stage.
    copies: HashMap<(NodeId, usize), NodeId>,
    /// The copies' rows, by the originals' row and the stage.
    rows: HashMap<(RowId, usize), Arc<Row>>,
}

impl Remaker {
    /// Adds the copies that an item needs and that its stage lacks, and has the item read them.
    fn serve(&mut self, item: &Item, rule: impl Fn(&Node, Slot) -> bool) {
        let reader = self.draft.node(item.first()).slot;
        let nodes = item.nodes();
        let mut worklist: Vec<_> =
            nodes.iter().flat_map(|&node| self.draft.node(node).inputs()).collect();
        // Each original that is wanted, with its copy once there is one.
        let mut wanted = BTreeMap::new();
        while let Some(id) = worklist.pop() {
            let Some(maker) = self.draft.maker_id(id) else { continue };
            let is_candidate = maker < item.first() && self.can_be_copied[maker.0];
            if is_candidate && !wanted.contains_key(&maker) && rule(self.draft.node(maker), reader)
            {
                let copy = self.copies.get(&(maker, reader.stage)).copied();
                if copy.is_none() {
                    worklist.extend(self.draft.node(maker).inputs());
                }
                wanted.insert(maker, copy);
            }
        }
        for original in wanted.keys().copied().collect::<Vec<_>>() {
            if wanted[&original].is_none() {
                let op = self.redirected(original, &wanted);
                wanted.insert(original, Some(self.copy(original, op, reader)));
            }
        }
        if !wanted.is_empty() {
            for node in nodes {
                self.draft.node_mut(node).op = self.redirected(node, &wanted);
            }
        }
    }

    /// A node's op, reading the outputs of copies in place of those of their originals.
    fn redirected(&self, node: NodeId, copies: &BTreeMap<NodeId, Option<NodeId>>) -> Op {
        let mut op = self.draft.node(node).op.clone();
        for input in &mut op.inputs {
            if let Some((maker, slot)) = self.draft.made_as(input.id)
                && let Some(&Some(copy)) = copies.get(&maker)
            {
                input.id = self.draft.node(copy).outputs[slot];
            }
        }
        op
    }

    fn copy(&mut self, original: NodeId, op: Op, reader: Slot) -> NodeId {
        let Node { label: Label { row, slot, .. }, outputs, .. } =
            self.draft.node(original).clone();
        let (suffix, slot, phase, purpose) = match self.reason {
            Reason::Recompute => (
                "/again".to_owned(),
                slot.during(Period::Backward),
                Phase::Backward,
                Purpose::Recompute(row.id),
            ),
            Reason::OtherStage => (
                format!("/stage{}", reader.stage),
                reader.during(Period::Forward),
                Phase::Forward,
                Purpose::Repeat(row.id),
            ),
        };
        let own_row = self.rows.entry((row.id, reader.stage)).or_insert_with(|| {
            let name = format!("{}{suffix}", row.name);
            let new = NewRow { name, op_type: &row.op_type, phase, purpose, module: &row.module };
            self.draft.label(new, slot).row
        });
        let copy = NodeId(self.draft.node_count());
        let copied = self.draft.add_node(&Label::new(own_row.clone(), slot), op);
        for (old, new) in outputs.into_iter().zip(copied) {
            let name = format!("{}{suffix}", self.draft.tensor(old).name);
            self.draft.offer_name(new.id, &name);
        }
        self.copies.insert((original, reader.stage), copy);
        copy
    }
}
