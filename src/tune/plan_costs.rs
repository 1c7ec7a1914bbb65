//! What the whole run would cost under each of an op's other plans.

use serde::Serialize;

use crate::engine::Host;
use crate::error::Result;
use crate::graph::NodeId;
use crate::lower::{Handles, frugal_plans, spelled};
use crate::ops::Plan;
use crate::profile::Counts;
use crate::simulation::{Evaluator, Move, Prepared, Trial, Values};
use crate::tiles::RowId;

/// The most plans for each of an op's parts that has a choice, and the most of those parts.
const MAX_PLANS: usize = 10;
const MAX_PARTS: usize = 3;

#[derive(Clone, Debug, Serialize)]
pub(crate) struct PlanCost {
    /// What `--plan` takes before its `=`.
    pub(crate) op: String,
    pub(crate) plan: String,
    pub(crate) is_default: bool,
    pub(crate) is_in_use: bool,
    /// Those of the op.
    pub(crate) cycles: u64,
    pub(crate) bytes_received: u64,
    /// Those of the run, where the ops after it pay for the layout that it leaves.
    pub(crate) elapsed_cycles: u64,
    pub(crate) max_tile_bytes: u64,
    pub(crate) fits: bool,
}

/// The plan in use first. It is empty if the op has no choice, or a costing would need values.
pub(crate) fn plan_costs(prepared: &Prepared, row: RowId, host: &Host) -> Result<Vec<PlanCost>> {
    if prepared.op_that_needs_values().is_some() {
        return Ok(Vec::new());
    }
    let network = &prepared.network;
    let mut parts: Vec<_> = network.nodes().filter(|(_, node)| node.row.id == row).collect();
    // An expansion's small parts would crowd out its products.
    if parts.iter().any(|(_, node)| node.op.planner().is_some()) {
        parts.retain(|(_, node)| node.op.planner().is_some());
    }
    let handles = Handles::of(network);
    let mut evaluator = Evaluator::new(host, Values::Never);
    let mut costs = Vec::new();
    for (id, node) in parts.into_iter().take(MAX_PARTS) {
        let plans = plans_to_list(prepared, id)?;
        if plans.len() < 2 {
            continue;
        }
        let default = in_full(prepared, id, Plan::default())?;
        for plan in &plans {
            evaluator.report("costing plans of", &node.row.name, costs.len(), MAX_PLANS);
            let step = Move::Plan([id].into(), plan.clone());
            let Some(Trial { profile, .. }) = evaluator.try_moves(prepared, &[step])? else {
                continue;
            };
            // An op on the cheaper side of a branch has no runs, and is shown for one.
            let steps = profile.steps.iter().filter(|step| profile.ops[step.op].row.id == row);
            let counts: Counts = steps.map(|step| step.counts.times(step.runs.max(1))).sum();
            costs.push(PlanCost {
                op: handles.name(id).to_owned(),
                plan: spelled(node, plan),
                is_default: *plan == default,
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

/// The one in use, the best others, one that saves memory, and then resident ones.
fn plans_to_list(prepared: &Prepared, id: NodeId) -> Result<Vec<Plan>> {
    let node = prepared.network.node(id);
    let sites = prepared.sites();
    let offered = prepared.repertoire().plans(&sites, node, &prepared.network.constant_views())?;
    let (resident, plain): (Vec<_>, _) = offered.into_iter().partition(|plan| plan.is_resident);
    let mut candidates = vec![prepared.choices.plans.get(&id).cloned().unwrap_or_default()];
    candidates.extend(plain.into_iter().take(MAX_PLANS / 2));
    candidates.extend(frugal_plans(&sites, node)?.into_iter().find(|plan| plan.split.is_some()));
    candidates.extend(resident);
    let mut plans = Vec::new();
    for plan in candidates {
        let plan = in_full(prepared, id, plan)?;
        if plans.len() < MAX_PLANS && !plans.contains(&plan) {
            plans.push(plan);
        }
    }
    Ok(plans)
}

/// With its split, even if that is the default.
fn in_full(prepared: &Prepared, id: NodeId, plan: Plan) -> Result<Plan> {
    let node = prepared.network.node(id);
    Ok(Plan { algorithm: None, ..node.op.plan(plan, prepared.sites().of_node(node))? })
}
