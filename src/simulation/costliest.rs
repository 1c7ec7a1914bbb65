//! The alternatives for what costs most in a model.

use std::collections::HashMap;

use super::front::Simulation;
use super::prepared::Prepared;
use crate::error::Result;
use crate::graph::NodeId;
use crate::graph::pattern::pattern_for;
use crate::lower::Lowered;
use crate::lower::{Handles, plain_layouts, plans_to_try, spelled};
use crate::model::settings::Setting;
use crate::ops::ValueId;
use crate::profile::Profile;
use crate::tensor::{Layout, Rule};

/// Besides the one in use, of those that keep weights and of those that do not.
const PLANS: usize = 2;
/// An op type's algorithms are varied if it takes one part in this many of the cycles.
const WORTH_VARYING: u64 = 20;

/// Settings, each with its value as it stands and then others: the layout that the costliest equal ops
/// read, their plan, and the algorithm of each costly op type.
pub(crate) fn alternatives(
    base: &Simulation,
    prepared: &Prepared,
    lowered: &Lowered,
    profile: &Profile,
) -> Result<Vec<(Setting, Vec<String>)>> {
    let network = &prepared.network;
    let choices = &prepared.choices;
    let sites = prepared.sites();
    let cycles =
        HashMap::<_, _>::from_iter(profile.ops.iter().map(|op| (op.row.id, op.counts.cycles)));
    let constants = network.constant_views();
    let mut factors = Vec::new();
    let weight = |group: &&Vec<NodeId>| {
        let each = group.iter().filter_map(|&id| cycles.get(&network.node(id).row.id));
        // Of an expansion's nodes, which share a row.
        (each.sum::<u64>(), network.node(group[0]).op.planner().is_some())
    };
    let Some(group) = network.equals().groups().iter().rev().max_by_key(weight) else {
        return Ok(factors);
    };
    let node = network.node(group[0]);

    let read = |id: NodeId| {
        let inputs = network.node(id).op.inputs.iter().filter(|it| !constants.contains(it.id));
        inputs.rev().max_by_key(|it| it.kind.len()).map(|it| it.id)
    };
    // An input's layout is free to choose, so it is varied where it is what they read.
    let source = read(group[0]).and_then(|id| lowered.lineage(network, choices, id).pop());
    let tensors: Vec<ValueId> = match source.filter(|&id| network.tensor(id).is_streamed()) {
        Some(input) => vec![input],
        None => group.iter().filter_map(|&id| read(id)).collect(),
    };
    if let Some(&first) = tensors.first() {
        let live = network.tensors.iter().filter(|tensor| tensor.is_live);
        let things: Vec<_> = live.map(|tensor| (&*tensor.name, "")).collect();
        let names: Vec<_> = tensors.iter().map(|&id| &*network.tensor(id).name).collect();
        let now = choices.layouts.get(&first).cloned().unwrap_or(Rule::Auto.into());
        let others = plain_layouts(&network.tensor(first).kind, sites.of_tensor(first));
        let layouts = [now.clone()].into_iter().chain(others.into_iter().filter(|it| *it != now));
        let pattern = pattern_for(&names, &things, base.settings.layouts.keys());
        factors
            .push((Setting::Layout(pattern), layouts.map(|it: Layout| it.to_string()).collect()));
    }

    if node.op.planner().is_some() {
        let now = choices.plans.get(&group[0]).cloned().unwrap_or_default();
        let others = plans_to_try(&sites, node, &constants)?.into_iter().filter(|it| *it != now);
        let (resident, plain): (Vec<_>, Vec<_>) = others.partition(|plan| plan.is_resident);
        let plans =
            [&now].into_iter().chain(plain.iter().take(PLANS)).chain(resident.iter().take(PLANS));
        let handles = Handles::of(network);
        let names: Vec<_> = group.iter().map(|&id| handles.name(id)).collect();
        let pattern = pattern_for(&names, &handles.things().1, base.settings.plans.keys());

        factors.push((Setting::Plan(pattern), plans.map(|plan| spelled(node, plan)).collect()));
    }

    // `--vendor` has chosen the algorithms.
    for (id, node) in network.nodes().filter(|_| !base.settings.numerics.vendor) {
        // An algorithm for the type would also replace the one that the user gave this op.
        let is_named = base.settings.algorithms.contains_key(&node.row.name);
        let setting =
            Setting::Algorithm(if is_named { &node.row.name } else { &node.row.op_type }.clone());
        let is_costly = || {
            let alike = profile.ops.iter().filter(|op| op.op_type == node.row.op_type);
            alike.map(|op| op.counts.cycles).sum::<u64>() >= profile.totals.cycles / WORTH_VARYING
        };
        if let Some(now) = choices.algorithm(network, id)
            && factors.iter().all(|factor| factor.0 != setting)
            && is_costly()
        {
            let all = [now].into_iter().chain(node.op.algorithms_besides(Some(now)));
            factors.push((setting, all.map(|it| it.name().to_owned()).collect()));
        }
    }
    Ok(factors)
}
