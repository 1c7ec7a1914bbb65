//! The plans that are worth trying for a node.

use super::sites::Sites;
use crate::error::Result;
use crate::graph::{Node, TensorSet};
use crate::model::settings::Settings;
use crate::ops::{Algorithm, Plan, distinct_plans, splits_within};

pub(crate) fn spelled(node: &Node, plan: &Plan) -> String {
    plan.spelled(&node.op.planner().map(|planner| planner.dimensions()).unwrap_or_default())
}

/// What a search may offer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Repertoire {
    /// Only what Graphcore's stack can run.
    Vendors,
    /// Our own algorithms and plans too.
    All,
}

impl Repertoire {
    pub(crate) fn of(settings: &Settings) -> Self {
        if settings.vendor { Self::Vendors } else { Self::All }
    }

    /// Those that a cost-only run can try. The default is first.
    pub(crate) fn algorithms(self, node: &Node) -> Vec<Algorithm> {
        let mut algorithms = node.op.operator.algorithms().to_vec();
        algorithms.retain(|algorithm| {
            !algorithm.needs_values() && (self == Self::All || algorithm.is_vendors())
        });
        algorithms
    }

    /// The default, and then the most promising first. The `constants` could stay resident.
    pub(crate) fn plans(
        self,
        sites: &Sites<'_>,
        node: &Node,
        constants: &TensorSet,
    ) -> Result<Vec<Plan>> {
        let operator = &node.op.operator;
        let site = sites.of_node(node);
        if self == Self::Vendors {
            let plans = operator.plans(&node.op, site, None)?;
            return Ok(distinct_plans(plans.into_iter().map(Plan::into_vendors)));
        }
        let inputs = &node.op.inputs;
        let could_stay = (0..inputs.len()).filter(|&input| constants.contains(inputs[input].id));
        operator.plans(&node.op, site, could_stay.max_by_key(|&input| inputs[input].kind.len()))
    }
}

/// The best plan under each of ever lower memory shares, if the node has a planner.
pub(crate) fn frugal_plans(sites: &Sites<'_>, node: &Node) -> Result<Vec<Plan>> {
    let Some(planner) = node.op.planner() else { return Ok(Vec::new()) };
    let site = sites.of_node(node);
    let default = planner.splits(site, 1)?;
    let within = |share| {
        let split = splits_within(&*planner, site, share, 1)?[0].clone();
        Ok(Plan { split: (split != default[0]).then_some(split), ..Plan::default() })
    };
    site.target().lower_memory_shares().map(within).collect()
}
