//! What the whole run would cost under each of an op's other plans.

use serde::Serialize;

use super::prepared::Prepared;
use crate::engine::Host;
use crate::error::Result;
use crate::lower::{Handles, frugal_plans, plans_to_try, spelled};
use crate::ops::Plan;
use crate::tiles::RowId;

/// For each of an op's parts that has a choice, and of those parts.
const MAX_PLANS: usize = 10;
const MAX_PARTS: usize = 3;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct PlanCost {
    /// What `--plan` takes, before and after its `=`.
    pub(crate) op: String,
    pub(crate) plan: String,
    pub(crate) is_default: bool,
    pub(crate) is_in_use: bool,
    /// Of the op.
    pub(crate) cycles: u64,
    pub(crate) bytes_received: u64,
    /// Of the run, where the ops after it pay for the layout that it leaves.
    pub(crate) elapsed_cycles: u64,
    pub(crate) max_tile_bytes: u64,
    pub(crate) fits: bool,
}

impl Prepared {
    /// The plan in use first. It is empty if the op has no choice, or a costing would need values.
    pub(crate) fn plan_costs(&self, row: RowId, host: &Host) -> Result<Vec<PlanCost>> {
        let network = &self.network;
        let sites = self.sites();
        let handles = Handles::of(network);
        let constants = network.constant_views();
        let op = &network.rows.get(row).name;
        let nodes = network
            .nodes()
            .filter(|it| it.1.row.id == row && self.op_that_needs_values().is_none());
        let mut parts: Vec<_> = nodes.into_iter().collect();
        // An expansion's small parts would crowd out its products.
        if parts.iter().any(|it| it.1.op.planner().is_some()) {
            parts.retain(|it| it.1.op.planner().is_some());
        }
        let mut costs = Vec::new();
        for &(id, node) in parts.iter().take(MAX_PARTS) {
            let in_full = |plan: Plan| {
                Ok(Plan { algorithm: None, ..node.op.plan(plan, sites.of_node(node))? })
            };
            let in_use = self.choices.plans.get(&id).cloned().unwrap_or_default();
            let (resident, plain): (Vec<_>, _) =
                plans_to_try(&sites, node, &constants)?.into_iter().partition(|it| it.is_resident);
            let frugal = frugal_plans(&sites, node)?.into_iter().find(|it| it.split.is_some());
            let listed =
                [in_use].into_iter().chain(plain.into_iter().take(MAX_PLANS / 2)).chain(frugal);
            let mut plans = Vec::new();
            for plan in listed.chain(resident).map(in_full).collect::<Result<Vec<_>>>()? {
                plans.extend((plans.len() < MAX_PLANS && !plans.contains(&plan)).then_some(plan));
            }
            for plan in plans.iter().filter(|_| plans.len() > 1) {
                host.report("costing plans of", op, costs.len(), MAX_PLANS);
                let mut choices = self.choices.clone();
                let quiet = host.quiet();
                choices.plans.insert(id, plan.clone());
                // A plan that passes a limit is no alternative.
                let Ok(profile) =
                    self.lower_with(&choices, &quiet).and_then(|it| self.cost(&it, &quiet))
                else {
                    host.go_on()?;
                    continue;
                };
                let counts = profile.of_row(row).map(|it| it.counts).unwrap_or_default();
                costs.push(PlanCost {
                    op: handles.name(id).to_owned(),
                    plan: spelled(node, plan),
                    is_default: *plan == in_full(Plan::default())?,
                    is_in_use: *plan == plans[0],
                    cycles: counts.cycles,
                    bytes_received: counts.bytes_received,
                    elapsed_cycles: profile.schedule.elapsed_cycles,
                    max_tile_bytes: profile.memory.max_tile_bytes,
                    fits: profile.memory.fits,
                });
            }
        }
        Ok(costs)
    }
}
