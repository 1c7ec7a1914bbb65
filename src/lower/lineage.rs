//! Following a tensor's mapping back to where it was first chosen.

use std::sync::Arc;

use super::choices::Choices;
use super::grow::Lowered;
use crate::graph::Network;
use crate::ops::ValueId;
use crate::tensor::Tensor;

impl Lowered {
    /// `id`, and then each tensor that the one before it has its mapping from.
    pub(crate) fn lineage(
        &self,
        network: &Network,
        choices: &Choices,
        id: ValueId,
    ) -> Vec<ValueId> {
        std::iter::successors(Some(id), |&id| self.mapped_after(network, choices, id)).collect()
    }

    /// The input that a tensor's maker shows, or lays it out like.
    pub(crate) fn mapped_after(
        &self,
        network: &Network,
        choices: &Choices,
        id: ValueId,
    ) -> Option<ValueId> {
        if network.is_created(id) || choices.layouts.contains_key(&id) {
            return None;
        }
        let maker = network.maker(id)?;
        let view = self.tensors[id.0].as_ref()?;
        let mut inputs =
            maker.inputs().filter_map(|input| Some((input, self.tensors[input.0].as_ref()?)));
        let shows = |input: &Tensor| input.vars().iter().any(|var| view.vars().contains(var));
        let copies = |input: &Tensor| maker.op.planner().is_none() && lie_alike(view, input);
        let shown = inputs.clone().find(|(_, input)| shows(input));
        let (source, _) = shown.or_else(|| inputs.find(|(_, input)| copies(input)))?;
        Some(source)
    }
}

fn lie_alike(a: &Tensor, b: &Tensor) -> bool {
    a.len() == b.len()
        && a.mapping().and_then(|a| Ok((a, b.mapping()?))).is_ok_and(|(a, b)| {
            a.structure() == b.structure() || Arc::ptr_eq(a.footprint(), b.footprint())
        })
}
