//! Computing a tensor again where it is read, in place of keeping it or sending it there.

use std::collections::{BTreeMap, HashMap};

use super::network::{Label, Network, Node, NodeId};
use crate::ops::{LoopEnd, LoopStart, Op};

/// The name that a node's copy has in the backward pass, after the node's own.
pub(crate) const AGAIN: &str = "/again";

impl Network {
    /// `rule` is given a node, and a label of one that needs its outputs, directly or through other
    /// copies. It gives the label of the copy to read instead, if there is to be one. Copies come just
    /// before their first reader, and readers in one stage share them. Loops are never copied.
    pub(super) fn remake(&mut self, rule: impl Fn(&Node, &Label) -> Option<Label>) {
        let mut copies = HashMap::<(NodeId, usize), NodeId>::new();
        let mut order = Vec::new();
        for span in self.spans() {
            let reader = self.nodes[span.start].label.clone();
            let is_live = |node: &&Node| self.is_live(node);
            let read =
                self.nodes[span.clone()].iter().filter(is_live).flat_map(|node| &node.op.inputs);
            let mut unseen: Vec<_> = read.map(|input| input.id).collect();
            let mut wanted = BTreeMap::new();
            while let Some(id) = unseen.pop() {
                let Some(at) =
                    self.maker_id(id).filter(|at| at.0 < span.start && !wanted.contains_key(at))
                else {
                    continue;
                };
                let maker = self.node(at);
                let is_in_loop = maker.op.is::<LoopStart>()
                    || maker.op.is::<LoopEnd>()
                    || self.tensor(id).varies_with.is_some();
                if let Some(label) = rule(maker, &reader).filter(|_| !is_in_loop) {
                    wanted.insert(at, label);
                    if !copies.contains_key(&(at, reader.stage)) {
                        unseen.extend(maker.op.inputs.iter().map(|input| input.id));
                    }
                }
            }
            let redirected = |network: &Self, copies: &HashMap<_, NodeId>, node: usize| -> Op {
                let mut op = network.nodes[node].op.clone();
                for input in &mut op.inputs {
                    if let Some(at) =
                        network.maker_id(input.id).filter(|at| wanted.contains_key(at))
                    {
                        let slot = network.node(at).outputs.iter().position(|&id| id == input.id);
                        input.id = network.node(copies[&(at, reader.stage)]).outputs
                            [slot.expect("it is its maker's")];
                    }
                }
                op
            };
            for (&at, label) in &wanted {
                if !copies.contains_key(&(at, reader.stage)) {
                    let op = redirected(self, &copies, at.0);
                    let copy = NodeId(self.nodes.len());
                    self.add_node(label, op);
                    for (old, new) in self
                        .node(at)
                        .outputs
                        .clone()
                        .into_iter()
                        .zip(self.node(copy).outputs.clone())
                    {
                        let suffix = &label.name[self.node(at).name.len()..];
                        self.offer_name(new, &format!("{}{suffix}", self.tensor(old).name));
                    }
                    copies.insert((at, reader.stage), copy);
                    order.push(copy.0);
                }
            }
            for node in span {
                self.nodes[node].op = redirected(self, &copies, node);
                order.push(node);
            }
        }
        self.arrange(&order);
        self.mark_live();
    }
}
