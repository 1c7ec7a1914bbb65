//! Running statistics, which are state that the forward pass of a training step changes.

use super::Reader;
use crate::error::Result;
use crate::graph::tensor::{Output, Seed};
use crate::graph::trainable::Learning;
use crate::names::NEW_PREFIX;
use crate::ops::deployment::Assign;
use crate::ops::{Expr, Map, Net, Op, Value, ValueId, View};
use crate::program::Sent;

/// The state that one input of one of the file's nodes stands for.
pub(super) struct Statistic<'a> {
    node: &'a str,
    input: usize,
    /// Its name as an output.
    name: String,
    state: ValueId,
}

impl Reader<'_> {
    pub(super) fn statistic_of(&mut self, input: usize, given: &Value) -> Option<Value> {
        if let Some(known) = self.known_statistic(input) {
            return Some(self.draft.value(known.state).seen_as(given.shape()));
        }
        let mut state = given.id;
        while let Some(maker) = self.draft.maker(state) {
            let is_cast =
                maker.op.as_a::<Map>().is_some_and(|map| matches!(map.expr, Expr::Input(_)));
            let is_alias = matches!(maker.op.as_a(), Some(View::Reshape(_)));
            state = (is_cast || is_alias).then(|| maker.op.inputs[0].id)?;
        }
        let weight = self.draft.tensor(state).clone();
        let Learning::Statistic { is_shared } = weight.learning else { return None };
        let node = self.node();
        let mut names = vec![weight.name.clone()];
        // Statistics that only start equal were saved as one, and part here.
        if is_shared {
            names.insert(0, node.inputs[input].clone());
            names.push(format!("{}:{input}", node.name));
            state = self
                .draft
                .add_unnamed(&weight.name, 0, weight.kind.clone(), weight.source.clone())
                .id;
            self.draft.tensor_mut(state).declared = weight.declared;
        }
        let is_free = |name: &String| {
            !self.draft.has_name(name) && self.statistics.iter().all(|other| other.name != *name)
        };
        let name = names.iter().map(|name| format!("{NEW_PREFIX}{name}")).find(is_free)?;
        self.statistics.push(Statistic { node: &node.name, input, name, state });
        Some(self.draft.value(state).seen_as(given.shape()))
    }

    fn known_statistic(&self, input: usize) -> Option<&Statistic<'_>> {
        self.statistics.iter().rfind(|known| known.node == self.node().name && known.input == input)
    }

    pub(super) fn assign_statistic(&mut self, input: usize, values: &Value) -> Result<()> {
        let Some(Statistic { name, state, .. }) = self.known_statistic(input) else {
            return Ok(());
        };
        let name = name.clone();
        let dtype = self.draft.tensor(*state).declared;
        let state = self.draft.value(*state);
        let id = self.add(Op::new(Assign, &[&state, &values.seen_as(state.shape())])?)?[0].id;
        self.draft.offer_name(id, &name);
        // A loop that is unrolled assigns on each trip, and every one of those must run.
        self.draft.kept.push(id);
        self.draft.outputs.retain(|output| output.name != name);
        self.draft.outputs.push(Output { name, id, sent: Sent::Never, dtype, seed: Seed::None });
        Ok(())
    }

    /// Forgets those whose state is no longer in the draft.
    pub(super) fn forget_rewound_statistics(&mut self) {
        let tensors = self.draft.tensors.len();
        self.statistics.retain(|known| known.state.0 < tensors);
        self.draft.outputs.retain(|output| output.id.0 < tensors);
    }
}
