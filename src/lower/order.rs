//! The order in which tensors are lowered.

use super::choices::Choices;
use crate::dependencies::{Cycle, dependency_order};
use crate::error::{Result, invalid};
use crate::graph::{Network, Node, Source};
use crate::ops::ValueId;

/// The live inputs and each live node's first output, in the model's order,
/// except that a tensor waits for any that it is laid out like.
pub(super) fn order(network: &Network, choices: &Choices) -> Result<Vec<ValueId>> {
    // All of a node's outputs come at once, so the first stands for them.
    let made_with = |id: ValueId| match network.tensor(id).source {
        Source::Node(node) => &network.node(node).outputs[..],
        _ => &[],
    };
    let first = |id: ValueId| made_with(id).first().copied().unwrap_or(id);
    let needs = |id: ValueId| -> Vec<ValueId> {
        let Source::Node(node) = network.tensor(id).source else {
            return choices.waits_for(network, id).map(first).into_iter().collect::<Vec<_>>();
        };
        let Node { op, outputs, .. } = network.node(node);
        let models = outputs.iter().filter_map(|&output| choices.waits_for(network, output));
        // A sibling is made by the same op, and is no obstacle unless it leads back here.
        let is_circle = |model: ValueId| choices.steps_among(network, model, outputs).is_none();
        let models = models.filter(|&model| first(model) != id || is_circle(model));
        op.inputs.iter().map(|input| input.id).chain(models).map(first).collect()
    };
    let cycle_error = |Cycle { waiting, start }: Cycle| {
        let culprit = (waiting.iter().rev().map(|&index| ValueId(index)))
            .flat_map(|id| made_with(id).iter().copied().chain([id]))
            .find(|&id| choices.waits_for(network, id).is_some())
            .unwrap_or(ValueId(waiting[start]));
        let name = &network.tensor(culprit).name;
        invalid!("`{name}` cannot be laid out like a tensor that depends on it")
    };
    // Inputs are visited when an op needs them, so that one laid out like a later op can wait for it.
    let is_given = |&id: &ValueId| network.tensor(id).is_live && made_with(id).is_empty();
    let computed = network.live_nodes().map(|(_, node)| node.outputs[0]);
    let roots = computed.chain(network.ids().filter(is_given)).map(|id| id.0);
    let needs = |index| needs(ValueId(index)).into_iter().map(|id| Ok(id.0));
    let order = dependency_order(network.tensors.len(), roots, needs, cycle_error)?;
    Ok(order.into_iter().map(ValueId).collect())
}
