//! Folding: running the ops' own kernels on one scratch tile while the model is loaded.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::network::{Label, Network, Source};
use crate::error::{Result, invalid, limit};
use crate::ops::{Constants, Known, MAX_LITERAL, Net, Op, Role, Value, ValueId};
use crate::program::{Origin, ProgramBuilder};
use crate::tensor::{Array, Mapping, TensorType, TileId};
use crate::tiles::Target;

/// The largest tensor that a shape or an attribute may be computed from.
const MAX_FOLDED: usize = 1 << 22;
/// Some exporters write axes, indices and exponents as weights, of at most this many elements.
const MAX_ATTRIBUTE_WEIGHT: usize = 16;

/// Adds the ops of one of a file's nodes, and folds those that it can.
pub(super) struct Folder<'a> {
    pub(super) network: &'a mut Network,
    pub(super) label: Label,
    /// Tensors whose gradients are wanted, which must therefore stay tensors.
    pub(super) differentiated: &'a [String],
    /// Whether an output of the node is among them.
    pub(super) is_differentiated: bool,
}

impl Net for Folder<'_> {
    fn add(&mut self, op: Op) -> Result<Vec<Value>> {
        let kinds = op.inputs.iter().map(|input| &input.kind).chain(&op.outputs);
        let is_small = kinds.map(TensorType::len).all(|len| len <= MAX_LITERAL);
        let inputs = || op.inputs.iter().map(|input| self.network.tensor(input.id));
        let folds = is_small
            && !self.is_differentiated
            && inputs().all(|input| matches!(input.source, Source::Literal(_)));
        let is_constant = inputs().all(|input| input.is_constant)
            && (is_small || op.inputs.is_empty() || op.role(0) == Role::Unwinds);
        let outputs = self.network.add_node(&self.label, op);
        outputs
            .iter()
            .for_each(|output| self.network.tensors[output.id.0].is_constant = is_constant);
        if folds {
            let ids: Vec<ValueId> = outputs.iter().map(|output| output.id).collect();
            for (id, values) in ids.iter().zip(self.network.evaluate(&ids)?) {
                self.network.tensors[id.0].source = Source::Literal(values);
            }
            self.network.nodes.pop();
        }
        Ok(outputs)
    }

    fn constant(&mut self, kind: TensorType, values: Known) -> Value {
        let source = match values {
            Known::Literal(values) if !self.is_differentiated => Source::Literal(values),
            Known::Literal(values) | Known::Weight(values) => Source::Weight(values),
        };
        self.network.add_unnamed(&self.label, 0, kind, source)
    }
}

impl Constants for Folder<'_> {
    fn fold(&mut self, value: ValueId) -> Result<Array> {
        if !self.network.tensor(value).is_constant {
            self.network.shape_sources.push(value);
        }
        self.literal(value).map_or_else(|| Ok(self.network.evaluate(&[value])?.remove(0)), Ok)
    }

    fn known(&mut self, value: ValueId) -> Option<Array> {
        self.network.tensor(value).is_constant.then(|| self.fold(value).ok())?
    }

    fn literal(&self, value: ValueId) -> Option<Array> {
        let tensor = self.network.tensor(value);
        match &tensor.source {
            Source::Literal(values) => Some(values),
            Source::Weight(values) if tensor.kind.len() <= MAX_ATTRIBUTE_WEIGHT => Some(values),
            _ => None,
        }
        .filter(|values| {
            *values.kind() == tensor.kind && !self.differentiated.contains(&tensor.name)
        })
        .cloned()
    }
}

impl Network {
    /// The values of tensors that depend only on literals, weights and given inputs.
    pub(super) fn evaluate(&self, wanted: &[ValueId]) -> Result<Vec<Array>> {
        let mut builder = ProgramBuilder::new(Target::default().with_tiles(1)?);
        let (mut tensors, mut nodes, mut unseen) =
            (HashMap::new(), BTreeSet::new(), wanted.to_vec());
        while let Some(id) = unseen.pop() {
            let (tensor, name) = (self.tensor(id), &self.tensor(id).name);
            let values = match &tensor.source {
                Source::Input(None) => {
                    return Err(invalid!(
                        "it depends on the input `{name}`; give its values with --input"
                    ));
                }
                _ if tensor.kind.len() > MAX_FOLDED => {
                    return Err(limit!(
                        "it depends on `{name}`, which is over the limit of {MAX_FOLDED} elements to fold; \
                         write the result as a constant"
                    ));
                }
                &Source::Node(node) => {
                    if nodes.insert(node) {
                        unseen.extend(self.node(node).op.inputs.iter().map(|input| input.id));
                    }
                    continue;
                }
                Source::Input(Some(values)) | Source::Weight(values) | Source::Literal(values) => {
                    values.clone()
                }
            };
            let (mapping, origin) = (
                on_scratch_tile(&tensor.kind.shape),
                Origin::Weight(Arc::new(move || values.clone())),
            );
            tensors.insert(id, builder.declare(name.clone(), tensor.kind.dtype, &mapping, origin));
        }
        for node in nodes.into_iter().map(|node| self.node(node)) {
            let inputs: Vec<_> =
                node.op.inputs.iter().map(|input| tensors[&input.id].clone()).collect();
            let created: Vec<_> =
                node.op.outputs.iter().map(|kind| Some(on_scratch_tile(&kind.shape))).collect();
            let plan = node.op.plans(builder.site(), 1)?.swap_remove(0);
            builder.begin(&node.name, &node.op_type, None);
            let outputs =
                node.op.lower(&mut builder, &plan, &inputs, &vec![true; created.len()], &created);
            tensors.extend(
                node.outputs.iter().copied().zip(outputs.map_err(|error| node.blame(error))?),
            );
        }
        wanted.iter().for_each(|id| builder.add_output("", &tensors[id]));
        Ok(builder.finish().evaluate()?.into_iter().map(|output| output.1).collect())
    }
}

fn on_scratch_tile(shape: &[usize]) -> Mapping {
    Mapping::on_tile(shape, TileId::default())
}
