//! The order in which a network is lowered.

use super::choices::Choices;
use crate::dependencies::{Cycle, dependency_order};
use crate::error::{Error, Result, invalid};
use crate::graph::{Item, Network, NodeId};
use crate::ops::ValueId;

#[derive(Clone, Copy)]
pub(super) enum Task<'a> {
    /// Declaring a tensor that no node makes.
    Declare(ValueId),
    Lower(&'a Item),
}

/// The network's own order, except that a tensor waits for any that it is laid out like. An input comes
/// just before the first item that needs it, so that one laid out like a later op can wait for that.
pub(super) fn order<'a>(network: &'a Network, choices: &Choices) -> Result<Vec<Task<'a>>> {
    let tasks = Tasks { network, choices };
    let items = network.body.len();
    let is_given = |&id: &ValueId| network.tensor(id).is_live && network.maker(id).is_none();
    let roots = (0..items).chain(network.ids().filter(is_given).map(|id| tasks.number_of(id)));
    let needs = |number| tasks.needs(number).into_iter().map(Ok);
    let order = dependency_order(items + network.tensors.len(), roots, needs, |cycle| {
        tasks.refusal(&cycle)
    })?;
    Ok(order.into_iter().map(|number| tasks.task(number)).collect())
}

/// The outermost items are numbered first, and then the tensors.
struct Tasks<'a, 'b> {
    network: &'a Network,
    choices: &'b Choices,
}

impl<'a> Tasks<'a, '_> {
    fn task(&self, number: usize) -> Task<'a> {
        let items = &self.network.body;
        items.get(number).map_or_else(|| Task::Declare(ValueId(number - items.len())), Task::Lower)
    }

    /// That of the task that gives a tensor its view.
    fn number_of(&self, id: ValueId) -> usize {
        let items = &self.network.body;
        match self.network.maker_id(id) {
            Some(maker) => items.partition_point(|item| item.last() < maker),
            None => items.len() + id.0,
        }
    }

    fn needs(&self, number: usize) -> Vec<usize> {
        let waited_for = |id| self.choices.waits_for(self.network, id);
        let item = match self.task(number) {
            Task::Declare(id) => {
                return waited_for(id).map(|model| self.number_of(model)).into_iter().collect();
            }
            Task::Lower(item) => item,
        };
        let mut needs = Vec::new();
        for id in item.nodes() {
            let node = self.network.node(id);
            let models = node.outputs.iter().filter_map(|&output| waited_for(output));
            for needed in node.inputs().chain(models) {
                if self.number_of(needed) != number || !self.is_ready_for(id, needed) {
                    needs.push(self.number_of(needed));
                }
            }
        }
        needs
    }

    /// Whether a tensor of a node's own item has its view by the time that the node needs it.
    fn is_ready_for(&self, node: NodeId, id: ValueId) -> bool {
        let siblings = &self.network.node(node).outputs;
        if siblings.contains(&id) {
            self.choices.steps_among(self.network, id, siblings).is_some()
        } else {
            self.network.maker_id(id) < Some(node)
        }
    }

    fn refusal(&self, cycle: &Cycle<'_>) -> Error {
        let network = self.network;
        let tensors_of = |&number: &usize| match self.task(number) {
            Task::Declare(id) => vec![id],
            Task::Lower(item) => {
                item.nodes().into_iter().flat_map(|id| network.node(id).outputs.clone()).collect()
            }
        };
        let mut waiting = cycle.waiting.iter().rev().flat_map(tensors_of);
        let culprit = waiting.find(|&id| self.choices.waits_for(network, id).is_some());
        let name = &network.tensor(culprit.expect("only a layout can close a cycle")).name;
        invalid!("`{name}` cannot be laid out like a tensor that depends on it")
    }
}
