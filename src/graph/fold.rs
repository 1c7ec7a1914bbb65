//! Folding: running the ops' own kernels on one scratch tile while the model is loaded.

use std::collections::{BTreeSet, HashMap};

use super::network::{Network, Source};
use crate::error::ensure;
use crate::error::{Result, invalid, limit};
use crate::ops::Plan;
use crate::ops::ValueId;
use crate::program::Sent;
use crate::program::{Origin, ProgramBuilder, Values};
use crate::tensor::{Array, Mapping, TileId};
use crate::tiles::Target;

/// The largest tensor that a shape or an attribute may be computed from.
const MAX_FOLDED: usize = 1 << 22;

impl Network {
    /// The values of tensors that depend only on literals, weights and given inputs.
    pub(super) fn evaluate(&self, wanted: &[ValueId]) -> Result<Vec<Array>> {
        let mut builder = ProgramBuilder::new(Target::default().with_tiles(1)?);
        let mut tensors = HashMap::new();
        let mut nodes = BTreeSet::new();
        let mut unseen = wanted.to_vec();
        while let Some(id) = unseen.pop() {
            let tensor = self.tensor(id);
            let name = &self.tensor(id).name;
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
                Source::Input(Some(values)) if values.shape().len() > tensor.kind.shape.len() => {
                    let first = values.slice(0);
                    ensure!(
                        (1..values.shape()[0]).all(|batch| values.slice(batch) == first),
                        "it depends on the input `{name}`, which differs between micro-batches"
                    );
                    first
                }
                Source::Input(Some(values)) | Source::Literal(values) => values.clone(),
                Source::Weight(values) => values
                    .read()
                    .map_err(|error| error.about(format_args!("the weight `{name}`")))?
                    .clone(),
            };
            let mapping = on_scratch_tile(&tensor.kind.shape);
            let origin = Origin::Weight(Values::known(values));
            tensors.insert(id, builder.declare(name.clone(), tensor.kind.dtype, &mapping, origin));
        }
        for node in nodes.into_iter().map(|node| self.node(node)) {
            let inputs: Vec<_> =
                node.op.inputs.iter().map(|input| tensors[&input.id].clone()).collect();
            let created: Vec<_> =
                node.op.outputs.iter().map(|kind| Some(on_scratch_tile(&kind.shape))).collect();
            let plan = node.op.plan(Plan::default(), builder.site())?;
            builder.begin(&node.name, &node.op_type, None);
            let outputs =
                node.op.lower(&mut builder, &plan, &inputs, &vec![true; created.len()], &created);
            tensors.extend(
                node.outputs.iter().copied().zip(outputs.map_err(|error| node.blame(error))?),
            );
        }
        wanted.iter().for_each(|id| builder.add_output("", &tensors[id], Sent::Once));
        Ok(builder.finish().evaluate()?.into_iter().map(|output| output.1).collect())
    }
}

fn on_scratch_tile(shape: &[usize]) -> Mapping {
    Mapping::on_tile(shape, TileId::default())
}
