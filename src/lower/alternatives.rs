//! The plans that are worth trying for a node.

use super::rules::{can_be_seeded, leaders};
use super::sites::Sites;
use crate::error::Result;
use crate::graph::Node;
use crate::ops::{Plan, Split, splits_within};

/// How many of a planner's best splits are tried (assumed).
const SPLITS: usize = 6;
/// How many times the memory share is halved in search of a smaller plan.
const HALVINGS: i32 = 7;

pub(crate) fn spelled(node: &Node, plan: &Plan) -> String {
    plan.spelled(&node.op.planner().map(|planner| planner.dimensions()).unwrap_or_default())
}

fn distinct(plans: impl IntoIterator<Item = Plan>) -> Vec<Plan> {
    let mut kept = Vec::new();
    plans.into_iter().for_each(|plan| kept.extend((!kept.contains(&plan)).then_some(plan)));
    kept
}

/// The default, and then the most promising first. `constants` says which tensors could stay resident.
pub(crate) fn plans_to_try(
    sites: &Sites<'_>,
    node: &Node,
    constants: &[bool],
) -> Result<Vec<Plan>> {
    let site = sites.of_node(node);
    let inputs = &node.op.inputs;
    let kept = (0..inputs.len()).filter(|&at| constants[inputs[at].id.0]);
    let kept = kept.max_by_key(|&at| inputs[at].kind.len());
    let mut ways = vec![Plan::default()];
    if leaders(node).nth(1).is_some() {
        ways.extend(leaders(node).map(|input| Plan { leader: Some(input), ..Plan::default() }));
    }
    let mut for_keeping = Vec::new();
    if let Some(planner) = node.op.planner() {
        let best = planner.splits(site, SPLITS)?;
        let under = |split: &Split| Plan {
            split: (*split != best[0]).then(|| split.clone()),
            ..Plan::default()
        };
        ways.extend(best.iter().map(under));
        if let Some(input) = kept {
            for_keeping.extend(planner.resident_splits(site, input)?.iter().map(under));
        }
    }
    let seeded = |plan: &Plan| Plan { is_seeded: can_be_seeded(node), ..plan.clone() };
    let resident = ways[..1].iter().chain(&for_keeping).chain(&ways).filter(|_| kept.is_some());
    let resident: Vec<_> =
        resident.map(|plan| Plan { is_resident: true, ..seeded(plan) }).collect();
    let first = [seeded(&ways[0])];
    Ok(distinct(
        [Plan::default()].into_iter().chain(first).chain(resident).chain(ways.iter().map(seeded)),
    ))
}

/// The best plan under each of ever lower memory shares, if the node has a planner.
pub(crate) fn frugal_plans(sites: &Sites<'_>, node: &Node) -> Result<Vec<Plan>> {
    let (site, Some(planner)) = (sites.of_node(node), node.op.planner()) else {
        return Ok(Vec::new());
    };
    let default = planner.splits(site, 1)?;
    let within = |halvings: i32| {
        let share = site.target().memory_share / 2f64.powi(halvings);
        let split = splits_within(&*planner, site, share, 1)?[0].clone();
        Ok(Plan { split: (split != default[0]).then_some(split), ..Plan::default() })
    };
    (1..=HALVINGS).map(within).collect()
}
