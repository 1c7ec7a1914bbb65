//! What may differ between two lowerings of one network.

use std::collections::{BTreeMap, BTreeSet};

use super::places::Places;
use crate::error::Result;
use crate::graph::{Network, NodeId};
use crate::ops::{Algorithm, Plan, ValueId};
use crate::program::Site;
use crate::tensor::{Layout, Mapping, Rule};

/// Whatever these leave open has its default.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Choices {
    /// The network has these already, since they decide what a schedule adds to it.
    pub(crate) places: Option<Places>,

    /// Never `auto`.
    pub(crate) layouts: BTreeMap<ValueId, Layout>,
    /// The tensors that the user has given `auto`, which a search must leave so.
    pub(crate) left_alone: BTreeSet<ValueId>,
    pub(crate) algorithms: BTreeMap<NodeId, Algorithm>,
    /// With no algorithm.
    pub(crate) plans: BTreeMap<NodeId, Plan>,
    /// The weights and the state that another program has laid out already.
    pub(crate) inherited: BTreeMap<ValueId, Mapping>,
}

impl Choices {
    pub(crate) fn algorithm(&self, network: &Network, node: NodeId) -> Option<Algorithm> {
        let known = network.node(node).op.operator.algorithms();
        self.algorithms.get(&node).or(known.first()).copied()
    }

    pub(crate) fn plan(&self, network: &Network, node: NodeId, site: Site<'_>) -> Result<Plan> {
        let asked = self.plans.get(&node);
        let algorithm = self.algorithm(network, node);
        network.node(node).op.plan(Plan { algorithm, ..asked.cloned().unwrap_or_default() }, site)
    }

    /// The tensor that must be lowered before this one's layout is known.
    pub(super) fn waits_for(&self, network: &Network, id: ValueId) -> Option<ValueId> {
        let is_known =
            |model: ValueId| network.is_created(model) && self.model_of(network, model).is_none();
        self.model_of(network, id).filter(|&model| !is_known(model))
    }

    /// The tensor whose layout this one's is to follow.
    pub(super) fn model_of(&self, network: &Network, id: ValueId) -> Option<ValueId> {
        match &self.layouts.get(&id)?.rule {
            Rule::Like(name) => network.find(name).ok(),
            _ => None,
        }
    }

    /// Through how many of `siblings` a tensor's layout follows another's, unless they go in a circle.
    pub(super) fn steps_among(
        &self,
        network: &Network,
        id: ValueId,
        siblings: &[ValueId],
    ) -> Option<usize> {
        let model =
            |&id: &ValueId| self.model_of(network, id).filter(|model| siblings.contains(model));
        let steps = std::iter::successors(model(&id), model).take(siblings.len()).count();
        (steps < siblings.len()).then_some(steps)
    }
}
