//! Adding the gradient of one node at a time.

use std::collections::HashMap;

use super::varying::downstream;
use crate::error::{Result, ensure};
use crate::graph::network::{Label, Network, NodeId, Phase, Source};
use crate::ops::{
    Backward, Known, LoopEnd, LoopStart, Net, Op, Slicing, Value, ValueId, filled, reshaped, sum_of,
};
use crate::profile::Note;
use crate::tensor::{Array, TensorType};

pub(super) struct Pass<'a> {
    pub(super) network: &'a mut Network,
    pub(super) varies: Vec<bool>,
    homes: Vec<Label>,
    /// Each node's name, and the last number that was put after it to make another.
    taken: HashMap<String, usize>,
    /// For each tensor, a gradient from each of its readers.
    pub(super) parts: HashMap<ValueId, Vec<Value>>,
    /// The forward node in hand, and the gradients of its outputs.
    node: NodeId,
    incoming: Vec<Option<Value>>,
    /// Of the nodes that are being added. Each gets a name of its own, unless it is an expansion's.
    label: Label,
    /// The loops whose gradients are being added, outermost first.
    pub(super) loops: Vec<Reversal>,
}

/// A forward loop, and the backward one that undoes its trips from the last.
pub(super) struct Reversal {
    pub(super) forward: NodeId,
    pub(super) backward: NodeId,
    /// For each of the forward body's tensors, its value on the trip that is being undone.
    pub(super) restored: HashMap<ValueId, ValueId>,
}

impl<'a> Pass<'a> {
    pub(super) fn new(network: &'a mut Network, wanted: &[ValueId]) -> Self {
        Self {
            varies: downstream(network, wanted),
            taken: network.nodes.iter().map(|node| (node.name.clone(), 1)).collect(),
            homes: network.homes(),

            network,
            parts: HashMap::new(),
            node: NodeId(0),
            incoming: Vec::new(),
            label: Label::default(),
            loops: Vec::new(),
        }
    }

    pub(super) fn seed(&mut self) -> Result<()> {
        for (name, id) in self.network.outputs.clone() {
            let kind = self.network.tensor(id).kind.clone();
            let name = format!("grad:{name}");
            if kind.dtype.is_float() {
                ensure!(
                    !self.network.ids.contains_key(&name),
                    "--grad needs the name `{name}`, which the model uses"
                );
                let ones = Source::Input(Some(Array::scalar(kind.dtype, 1.0)));
                let seed = self.network.add_tensor(&name, kind, ones);
                self.parts.entry(id).or_default().push(self.network.value(seed));
            }
        }
        Ok(())
    }

    pub(super) fn differentiate(&mut self, id: NodeId) -> Result<()> {
        let node = self.network.node(id).clone();
        let varying: Vec<_> =
            node.op.inputs.iter().enumerate().filter(|input| self.varies[input.1.id.0]).collect();
        if varying.is_empty()
            || node.phase != Phase::Forward
            || !node.outputs.iter().any(|id| self.parts.contains_key(id))
        {
            return Ok(());
        }
        self.incoming = node.outputs.iter().map(|&id| self.total(id)).collect::<Result<_>>()?;
        self.begin(id);
        for (index, input) in varying {
            let part = node
                .op
                .operator
                .gradient(&node.op, index, self)
                .map_err(|error| node.blame(error))?;
            self.add_part(input.id, part)?;
        }
        Ok(())
    }

    /// What is added from now on is the gradient of this node.
    pub(super) fn begin(&mut self, id: NodeId) {
        let label = &self.network.node(id).label;
        let name = format!("{}/grad", label.name);
        let op_type = format!("{}Grad", label.op_type);
        (self.node, self.label) = (
            id,
            Label {
                is_expansion: label.is_expansion,
                ..label.beside(name, &op_type, Phase::Backward)
            },
        );
    }

    pub(super) fn add_part(&mut self, id: ValueId, part: Value) -> Result<()> {
        let kind = self.network.tensor(id).kind.clone();
        debug_assert_eq!((part.dtype(), part.kind.len()), (kind.dtype, kind.len()));
        let is_reshaped = self.network.tensor(part.id).kind != kind;
        let part =
            if is_reshaped { reshaped(self, &part, kind.shape)? } else { part.seen_as(kind.shape) };
        self.parts.entry(id).or_default().push(part);
        Ok(())
    }

    /// A tensor as the nodes that are being added can read it. One that a forward loop makes anew on each
    /// trip is stacked there, and sliced by the backward loop.
    fn restored(&mut self, id: ValueId) -> Result<ValueId> {
        let varies_with = self.network.tensor(id).varies_with;
        let Some(depth) = self.loops.iter().position(|it| Some(it.forward) == varies_with) else {
            return Ok(id);
        };
        if let Some(&known) = self.loops[depth].restored.get(&id) {
            return Ok(known);
        }
        let Reversal { forward, backward, .. } = self.loops[depth];
        let stack =
            self.network.extend(self.network.end_of(forward), id, |end: &mut LoopEnd| {
                end.reversed.push(false)
            })?;
        let stack = self.restored(stack)?;
        let slicing = Slicing { is_reversed: true, is_stash: true };
        let slice = self
            .network
            .extend(backward, stack, |start: &mut LoopStart| start.sequences.push(slicing))?;
        self.loops[depth].restored.insert(id, slice);
        Ok(slice)
    }

    /// A tensor's whole gradient, summed over its readers.
    pub(super) fn total(&mut self, id: ValueId) -> Result<Option<Value>> {
        let Some(parts) = self.parts.get(&id).cloned() else { return Ok(None) };
        if let [only] = &parts[..] {
            return Ok(Some(only.clone()));
        }
        self.label = self.beside(id, format!("{}/grad-sum", self.network.tensor(id).name), "Sum");
        let total = sum_of(self, &parts)?;
        self.parts.insert(id, vec![total.clone()]);
        Ok(Some(total))
    }

    pub(super) fn zeros(&mut self, name: &str, id: ValueId) -> Result<Value> {
        self.network.notes.push(Note::ZeroGradient(name.to_owned()));
        self.label = self.beside(id, format!("{name}/zeros"), "Zeros");
        let kind = self.network.tensor(id).kind.clone();
        filled(self, &kind, 0.0)
    }

    /// For a node that runs where a tensor lies. Within an expansion, it joins that gradient's row.
    fn beside(&self, id: ValueId, name: String, op_type: &str) -> Label {
        let home = self.homes.get(id.0).cloned().unwrap_or_default();
        let is_inside = home.is_expansion
            && self.network.tensor(id).name.starts_with(&format!("{}:", home.name));
        let (name, op_type) = if is_inside {
            (format!("{}/grad", home.name), format!("{}Grad", home.op_type))
        } else {
            (name, op_type.to_owned())
        };
        Label { is_expansion: is_inside, ..home.beside(name, &op_type, Phase::Backward) }
    }
}

impl Net for Pass<'_> {
    fn add(&mut self, mut op: Op) -> Result<Vec<Value>> {
        for input in &mut op.inputs {
            input.id = self.restored(input.id)?;
        }
        let mut label = self.label.clone();
        let stem = &self.label.name;
        while !label.is_expansion && self.taken.contains_key(&label.name) {
            let number = self.taken.entry(stem.clone()).or_insert(1);
            *number += 1;
            label.name = format!("{stem}.{number}");
        }
        self.taken.entry(label.name.clone()).or_insert(1);
        Ok(self.network.add_node(&label, op))
    }

    fn constant(&mut self, kind: TensorType, values: Known) -> Value {
        let (Known::Literal(values) | Known::Weight(values)) = values;
        self.network.add_unnamed(&self.label, 0, kind, Source::Literal(values))
    }
}

impl Backward for Pass<'_> {
    fn output(&self, slot: usize) -> Value {
        self.network.value(self.network.node(self.node).outputs[slot])
    }

    fn incoming(&self, slot: usize) -> Option<Value> {
        self.incoming[slot].clone()
    }
}
