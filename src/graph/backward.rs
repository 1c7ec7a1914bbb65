//! The backward pass: more nodes of the same network, built from each op's gradient.

use std::collections::HashMap;

use super::network::{Label, Network, NodeId, Source};
use crate::error::{Result, ensure};
use crate::ops::{Backward, Known, Net, Op, Value, ValueId, filled, reshaped, sum_of};
use crate::profile::Note;
use crate::tensor::{Array, TensorType};

/// Adds an input `grad:Y` for each floating-point output, and an output `grad:NAME` for each name.
pub(super) fn pass(mut network: Network, names: &[String]) -> Result<Network> {
    if names.is_empty() {
        return Ok(network);
    }
    let wanted =
        names.iter().map(|name| differentiable(&network, name)).collect::<Result<Vec<_>>>()?;
    let mut pass = Pass::new(&mut network, &wanted);
    pass.seed()?;
    for node in (0..pass.network.nodes.len()).rev() {
        pass.differentiate(NodeId(node))?;
    }
    for (name, id) in names.iter().zip(wanted) {
        let name = format!("grad:{name}");
        if pass.network.outputs.iter().all(|output| output.0 != name) {
            let gradient = pass.total(id)?.map_or_else(|| pass.zeros(&name, id), Ok)?;
            pass.network.name_gradient(&name, gradient.id);
            pass.network.outputs.push((name, gradient.id));
        }
    }
    Ok(network)
}

fn differentiable(network: &Network, name: &str) -> Result<ValueId> {
    let id = network.find(name).map_err(|error| error.about("--grad"))?;
    let kind = &network.tensor(id).kind;
    ensure!(kind.dtype.is_float(), "--grad: `{name}` is {kind}, and only floats have gradients");
    Ok(id)
}

/// For each tensor, whether it varies with any of `sources`. Integers and booleans do not.
fn downstream(network: &Network, sources: &[ValueId]) -> Vec<bool> {
    let mut varies = vec![false; network.tensors.len()];
    sources.iter().for_each(|id| varies[id.0] = true);
    for node in &network.nodes {
        if node.op.inputs.iter().any(|input| varies[input.id.0]) {
            node.outputs
                .iter()
                .for_each(|&id| varies[id.0] |= network.tensor(id).kind.dtype.is_float());
        }
    }
    varies
}

impl Network {
    /// Lets layouts and `explain` find a gradient by its output's name.
    fn name_gradient(&mut self, name: &str, id: ValueId) {
        let tensor = &mut self.tensors[id.0];
        if !self.ids.contains_key(name) && !tensor.name.starts_with("grad:") {
            name.clone_into(&mut tensor.name);
        }
        self.ids.entry(name.to_owned()).or_insert(id);
    }
}

struct Pass<'a> {
    network: &'a mut Network,
    varies: Vec<bool>,
    /// For each tensor, the node that makes it or else the first that reads it.
    homes: Vec<Option<NodeId>>,
    /// Each node's name, and the last number that was put after it to make another.
    taken: HashMap<String, usize>,
    /// For each tensor, a gradient from each of its readers.
    parts: HashMap<ValueId, Vec<Value>>,
    /// The forward node in hand, and the gradients of its outputs.
    node: NodeId,
    incoming: Vec<Option<Value>>,
    /// Of the nodes that are being added. Each gets a name of its own, unless it is an expansion's.
    label: Label,
}

impl<'a> Pass<'a> {
    fn new(network: &'a mut Network, wanted: &[ValueId]) -> Self {
        let mut homes = vec![None; network.tensors.len()];
        for (index, node) in network.nodes.iter().enumerate().rev() {
            let used =
                node.op.inputs.iter().map(|input| input.id).chain(node.outputs.iter().copied());
            used.for_each(|id| homes[id.0] = Some(NodeId(index)));
        }
        Self {
            varies: downstream(network, wanted),
            taken: network.nodes.iter().map(|node| (node.name.clone(), 1)).collect(),
            homes,
            network,
            parts: HashMap::new(),
            node: NodeId(0),
            incoming: Vec::new(),
            label: Label::default(),
        }
    }

    fn seed(&mut self) -> Result<()> {
        for (name, id) in self.network.outputs.clone() {
            let (kind, name) = (self.network.tensor(id).kind.clone(), format!("grad:{name}"));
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

    fn differentiate(&mut self, id: NodeId) -> Result<()> {
        let node = self.network.node(id).clone();
        let varying: Vec<_> =
            node.op.inputs.iter().enumerate().filter(|input| self.varies[input.1.id.0]).collect();
        if varying.is_empty() || !node.outputs.iter().any(|id| self.parts.contains_key(id)) {
            return Ok(());
        }
        self.incoming = node.outputs.iter().map(|&id| self.total(id)).collect::<Result<_>>()?;
        let (name, op_type) = (format!("{}/grad", node.name), format!("{}Grad", node.op_type));
        (self.node, self.label) =
            (id, Label { name, op_type, written_at: None, ..node.label.clone() });
        for (index, input) in varying {
            let part = node
                .op
                .operator
                .gradient(&node.op, index, self)
                .map_err(|error| node.blame(error))?;
            debug_assert_eq!((part.dtype(), part.kind.len()), (input.dtype(), input.kind.len()));
            let shape = self.network.tensor(input.id).kind.shape.clone();
            let is_reshaped = self.network.tensor(part.id).kind.shape != shape;
            let part =
                if is_reshaped { reshaped(self, &part, shape)? } else { part.seen_as(shape) };
            self.parts.entry(input.id).or_default().push(part);
        }
        Ok(())
    }

    /// A tensor's whole gradient, summed over its readers.
    fn total(&mut self, id: ValueId) -> Result<Option<Value>> {
        let Some(parts) = self.parts.get(&id).cloned() else { return Ok(None) };
        if let [only] = &parts[..] {
            return Ok(Some(only.clone()));
        }
        self.label = self.beside(id, format!("{}/grad-sum", self.network.tensor(id).name), "Sum");
        let total = sum_of(self, &parts)?;
        self.parts.insert(id, vec![total.clone()]);
        Ok(Some(total))
    }

    fn zeros(&mut self, name: &str, id: ValueId) -> Result<Value> {
        self.network.notes.push(Note::ZeroGradient(name.to_owned()));
        self.label = self.beside(id, format!("{name}/zeros"), "Zeros");
        let kind = self.network.tensor(id).kind.clone();
        filled(self, &kind, 0.0)
    }

    /// For a node that runs where a tensor lies. Within an expansion, it joins that gradient's row.
    fn beside(&self, id: ValueId, name: String, op_type: &str) -> Label {
        let home =
            self.homes[id.0].map(|node| self.network.node(node).label.clone()).unwrap_or_default();
        let is_inside = home.is_expansion
            && self.network.tensor(id).name.starts_with(&format!("{}:", home.name));
        let (name, op_type) = match is_inside {
            true => (format!("{}/grad", home.name), format!("{}Grad", home.op_type)),
            false => (name, op_type.to_owned()),
        };
        Label { name, op_type, is_expansion: is_inside, written_at: None, ..home }
    }
}

impl Net for Pass<'_> {
    fn add(&mut self, op: Op) -> Result<Vec<Value>> {
        let (mut label, stem) = (self.label.clone(), &self.label.name);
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
