//! Folding: running the ops' own kernels on one scratch tile while the model is loaded.

use std::collections::{BTreeSet, HashMap};

use super::arena::Arena;
use super::tensor::{Source, TensorInfo};
use crate::error::{Result, ensure, invalid, within_limit};
use crate::ops::{Plan, ValueId};
use crate::program::{ProgramBuilder, Sent, Storage, Values};
use crate::tensor::{Array, Mapping, TileId};
use crate::tiles::Target;

/// The largest tensor that a shape or an attribute may be computed from.
const MAX_FOLDED: usize = 1 << 22;

impl Arena {
    /// The values of tensors that depend only on literals, weights and given inputs.
    pub(super) fn evaluate(&self, wanted: &[ValueId]) -> Result<Vec<Array>> {
        let mut builder = ProgramBuilder::new(Target::default().with_tiles(1)?);
        let mut views = HashMap::new();
        let mut nodes = BTreeSet::new();
        let mut worklist = wanted.to_vec();
        while let Some(id) = worklist.pop() {
            let tensor = self.tensor(id);
            check_foldable(tensor)?;
            if let Source::Node(node) = tensor.source {
                if nodes.insert(node) {
                    worklist.extend(self.node(node).inputs());
                }
                continue;
            }
            let values = Values::known(given_values(tensor)?);
            let mapping = on_scratch_tile(&tensor.kind.shape);
            let view = builder.declare(
                tensor.name.clone(),
                tensor.kind.dtype,
                &mapping,
                Storage::Constant,
                values,
            );
            views.insert(id, view);
        }
        for node in nodes.into_iter().map(|node| self.node(node)) {
            let inputs: Vec<_> = node.inputs().map(|input| views[&input].clone()).collect();
            let created: Vec<_> =
                node.op.outputs.iter().map(|kind| Some(on_scratch_tile(&kind.shape))).collect();
            let plan = node.op.plan(Plan::default(), builder.site())?;
            builder.begin(&node.row, None);
            let outputs =
                node.op.lower(&mut builder, &plan, &inputs, &vec![true; created.len()], &created);
            views.extend(
                node.outputs.iter().copied().zip(outputs.map_err(|error| node.blame(error))?),
            );
        }
        for id in wanted {
            builder.add_output("", &views[id], Sent::Once);
        }
        Ok(builder.finish().evaluate()?.into_iter().map(|(_, values)| values).collect())
    }
}

fn check_foldable(tensor: &TensorInfo) -> Result<()> {
    let name = &tensor.name;
    ensure!(
        !matches!(tensor.source, Source::Input(None)),
        "it depends on the input `{name}`; give its values with --input"
    );
    within_limit!(
        tensor.kind.len() <= MAX_FOLDED,
        "it depends on `{name}`, which is over the limit of {MAX_FOLDED} elements to fold; \
         write the result as a constant"
    );
    Ok(())
}

/// The values of a tensor that no node makes.
fn given_values(tensor: &TensorInfo) -> Result<Array> {
    let name = &tensor.name;
    match &tensor.source {
        Source::Input(Some(batches)) if batches.shape().len() > tensor.kind.shape.len() => {
            let first = batches.slice(0);
            ensure!(
                (1..batches.shape()[0]).all(|batch| batches.slice(batch) == first),
                "it depends on the input `{name}`, which differs between micro-batches"
            );
            Ok(first)
        }
        Source::Input(Some(values)) | Source::Literal(values) => Ok(values.clone()),
        Source::Weight(values) => {
            values.read().cloned().map_err(|error| error.about(format_args!("the weight `{name}`")))
        }
        Source::Position(_) => Err(invalid!("it depends on a token's position")),
        Source::Seed(_) => Err(invalid!("it depends on a random draw")),
        Source::Input(None) | Source::Node(_) | Source::Pruned => {
            Err(invalid!("`{name}` has no values"))
        }
    }
}

fn on_scratch_tile(shape: &[usize]) -> Mapping {
    Mapping::on_tile(shape, TileId::default())
}
