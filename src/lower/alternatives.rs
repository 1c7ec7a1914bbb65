//! The plans that are worth trying for a node.

use super::sites::Sites;
use crate::error::Result;
use crate::graph::{Node, TensorSet};
use crate::ops::{Plan, splits_within};

pub(crate) fn spelled(node: &Node, plan: &Plan) -> String {
    plan.spelled(&node.op.planner().map(|planner| planner.dimensions()).unwrap_or_default())
}

/// The default, and then the most promising first. The `constants` could stay resident.
pub(crate) fn plans_to_try(
    sites: &Sites<'_>,
    node: &Node,
    constants: &TensorSet,
) -> Result<Vec<Plan>> {
    let inputs = &node.op.inputs;
    let could_stay = (0..inputs.len()).filter(|&input| constants.contains(inputs[input].id));
    let largest = could_stay.max_by_key(|&input| inputs[input].kind.len());
    node.op.operator.plans(&node.op, sites.of_node(node), largest)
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
