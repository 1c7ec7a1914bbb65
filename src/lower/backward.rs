//! The backward pass: more nodes of the same network, built from each op's gradient.

use std::collections::HashMap;

use super::network::{Network, NodeId, Source};
use crate::error::{Result, ensure, unsupported};
use crate::ops::{self, Backward, Op, Value, ValueId};
use crate::tensor::Array;

/// Adds an input `grad:Y` for each floating-point output, and an output `grad:NAME` for each name.
pub(super) fn extend(network: &mut Network, names: &[String]) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let wanted =
        names.iter().map(|name| differentiable(network, name)).collect::<Result<Vec<_>>>()?;
    let varies = downstream(network, &wanted);
    let taken = network.nodes.iter().map(|node| (node.name.clone(), 1)).collect();
    let mut pass =
        Pass { network, taken, parts: HashMap::new(), node: NodeId(0), incoming: Vec::new() };
    for (name, id) in pass.network.outputs.clone() {
        let (kind, name) = (pass.network.tensor(id).kind.clone(), format!("grad:{name}"));
        if kind.dtype.is_float() {
            ensure!(
                !pass.network.ids.contains_key(&name),
                "--grad needs the name `{name}`, which the model uses"
            );
            let ones = Source::Input(Some(Array::scalar(kind.dtype, 1.0)));
            let seed = pass.network.add_tensor(&name, kind, ones);
            pass.parts.entry(id).or_default().push(pass.network.value(seed));
        }
    }
    for node in (0..pass.network.nodes.len()).rev() {
        pass.differentiate(NodeId(node), &varies)?;
    }
    for (name, id) in names.iter().zip(wanted) {
        let name = format!("grad:{name}");
        if pass.network.outputs.iter().all(|output| output.0 != name) {
            let gradient = pass.total(id).unwrap_or_else(|| {
                pass.network
                    .notes
                    .push(format!("`{name}` is all zeros: no floating-point output depends on it"));
                pass.add(
                    format!("{name}/zeros"),
                    "Zeros",
                    ops::zeros(pass.network.tensor(id).kind.clone()),
                )
            });
            pass.network.name_gradient(&name, gradient.id);
            pass.network.outputs.push((name, gradient.id));
        }
    }
    Ok(())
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
    /// Each node's name, and the last number that was put after it to make another.
    taken: HashMap<String, usize>,
    /// For each tensor, a gradient from each of its readers.
    parts: HashMap<ValueId, Vec<Value>>,
    /// The forward node in hand, and the gradients of its outputs.
    node: NodeId,
    incoming: Vec<Option<Value>>,
}

impl Pass<'_> {
    fn differentiate(&mut self, node: NodeId, varies: &[bool]) -> Result<()> {
        let (inputs, outputs) =
            (self.network.node(node).op.inputs.clone(), self.network.node(node).outputs.clone());
        if !inputs.iter().any(|input| varies[input.id.0])
            || !outputs.iter().any(|id| self.parts.contains_key(id))
        {
            return Ok(());
        }
        self.incoming = outputs.iter().map(|&id| self.total(id)).collect();
        self.node = node;
        let Some(gradient) = self.network.nodes[node.0].op.gradient.take() else {
            return Err(self
                .network
                .node(node)
                .blame(unsupported!("it has no gradient, but lies on the path of --grad")));
        };
        for (index, input) in inputs.iter().enumerate().filter(|input| varies[input.1.id.0]) {
            let shape = self.network.tensor(input.id).kind.shape.clone();
            let part =
                gradient(self, index).map_err(|error| self.network.node(node).blame(error))?;
            debug_assert_eq!((part.dtype(), part.kind.len()), (input.dtype(), input.kind.len()));
            let is_reshaped = self.network.tensor(part.id).kind.shape != shape;
            let part = if is_reshaped {
                self.emit(ops::reshaped(&part, shape)?)
            } else {
                part.seen_as(shape)
            };
            self.parts.entry(input.id).or_default().push(part);
        }
        Ok(())
    }

    /// A tensor's whole gradient, summed over its readers.
    fn total(&mut self, id: ValueId) -> Option<Value> {
        let parts = self.parts.get(&id)?.clone();
        let total = match &parts[..] {
            [only] => only.clone(),
            _ => self.add(
                format!("{}/grad-sum", self.network.tensor(id).name),
                "Sum",
                ops::sum_of(&parts),
            ),
        };
        self.parts.insert(id, vec![total.clone()]);
        Some(total)
    }

    fn add(&mut self, stem: String, op_type: &str, op: Op) -> Value {
        let mut name = stem.clone();
        while self.taken.contains_key(&name) {
            let number = self.taken.entry(stem.clone()).or_insert(1);
            *number += 1;
            name = format!("{stem}.{number}");
        }
        self.taken.insert(name.clone(), 1);
        let outputs = self.network.add_node(name, op_type.to_owned(), op, &[], None);
        self.network.value(outputs[0])
    }
}

impl Backward for Pass<'_> {
    fn output(&self, slot: usize) -> Value {
        self.network.value(self.network.node(self.node).outputs[slot])
    }

    fn incoming(&self, slot: usize) -> Option<Value> {
        self.incoming[slot].clone()
    }

    fn emit(&mut self, op: Op) -> Value {
        let forward = self.network.node(self.node);
        self.add(format!("{}/grad", forward.name), &format!("{}Grad", forward.op_type), op)
    }
}
