//! The alternatives for what costs most in a model.

use std::collections::HashMap;

use crate::error::Result;
use crate::graph::NodeId;
use crate::graph::pattern::{Named, pattern_for};
use crate::lower::{Handles, Lowered, plain_layouts, spelled};
use crate::model::settings::{Entry, Setting};
use crate::ops::{Plan, ValueId};
use crate::profile::Profile;
use crate::simulation::Prepared;
use crate::tensor::Rule;

/// How many other plans are tried of those that keep weights, and of those that do not.
const PLANS: usize = 2;
/// An op type's algorithms are varied if it takes one part in this many of the cycles.
const WORTH_VARYING: u64 = 20;

/// Values for one slot of the settings.
pub(crate) type Factor = Vec<Setting>;

/// The layout that the costliest equal ops read, their plan, and the algorithm of each costly op type.
/// Each factor begins with its value as it stands.
pub(super) fn factors(
    prepared: &Prepared,
    lowered: &Lowered,
    profile: &Profile,
) -> Result<Vec<Factor>> {
    let network = &prepared.network;
    let cycles: HashMap<_, _> =
        profile.ops.iter().map(|op| (op.row.id, op.counts.cycles)).collect();
    let weight = |group: &&Vec<NodeId>| {
        let total: u64 = group.iter().filter_map(|&id| cycles.get(&network.node(id).row.id)).sum();
        // The nodes of an expansion share a row, whose cost is mostly that of its products.
        (total, network.node(group[0]).op.planner().is_some())
    };
    let Some(group) = network.equals().groups().iter().rev().max_by_key(weight) else {
        return Ok(Vec::new());
    };
    let mut factors: Vec<_> = layouts(prepared, lowered, group).into_iter().collect();
    if network.node(group[0]).op.planner().is_some() {
        factors.push(plans(prepared, group)?);
    }
    factors.extend(algorithms(prepared, profile));
    Ok(factors)
}

/// Those of the largest tensor that each of the nodes reads, besides constants.
fn layouts(prepared: &Prepared, lowered: &Lowered, group: &[NodeId]) -> Option<Factor> {
    let Prepared { network, choices, .. } = prepared;
    let constants = network.constant_views();
    let operand = |node: NodeId| {
        let varying = network.node(node).inputs().filter(|&input| !constants.contains(input));
        varying.rev().max_by_key(|&input| network.tensor(input).kind.len())
    };
    // An input's layout is free to choose, so it is varied where it is what they read.
    let source = operand(group[0]).and_then(|id| lowered.lineage(network, choices, id).pop());
    let tensors: Vec<ValueId> = match source {
        Some(input) if network.tensor(input).is_streamed() => vec![input],
        _ => group.iter().filter_map(|&node| operand(node)).collect(),
    };
    let &first = tensors.first()?;
    let live = network.tensors.iter().filter(|tensor| tensor.is_live);
    let candidates: Vec<_> = live.map(|tensor| Named::tensor(&tensor.name)).collect();
    let names: Vec<_> = tensors.iter().map(|&id| &*network.tensor(id).name).collect();
    let pattern = pattern_for(&names, &candidates, prepared.simulation().settings().layouts.keys());

    let current = choices.layouts.get(&first).cloned().unwrap_or(Rule::Auto.into());
    let mut layouts = plain_layouts(&network.tensor(first).kind, prepared.sites().of_tensor(first));
    layouts.retain(|layout| *layout != current);
    layouts.insert(0, current);
    Some(layouts.into_iter().map(|layout| Setting::Layout(Entry::new(&pattern, layout))).collect())
}

fn plans(prepared: &Prepared, group: &[NodeId]) -> Result<Factor> {
    let network = &prepared.network;
    let node = network.node(group[0]);
    let current = prepared.choices.plans.get(&group[0]).cloned().unwrap_or_default();
    let mut others =
        prepared.repertoire().plans(&prepared.sites(), node, &network.constant_views())?;
    others.retain(|plan| *plan != current);
    let (resident, plain): (Vec<_>, Vec<_>) = others.into_iter().partition(|plan| plan.is_resident);

    let handles = Handles::of(network);
    let names: Vec<_> = group.iter().map(|&id| handles.name(id)).collect();
    let (_, candidates) = handles.candidates();
    let pattern = pattern_for(&names, &candidates, prepared.simulation().settings().plans.keys());
    let setting =
        |plan: &Plan| Ok(Setting::Plan(Entry::new(&pattern, spelled(node, plan).parse()?)));
    [&current]
        .into_iter()
        .chain(plain.iter().take(PLANS))
        .chain(resident.iter().take(PLANS))
        .map(setting)
        .collect()
}

fn algorithms(prepared: &Prepared, profile: &Profile) -> Vec<Factor> {
    let network = &prepared.network;
    let mut factors: Vec<Factor> = Vec::new();
    for (id, node) in network.nodes() {
        let Some(current) = prepared.choices.algorithm(network, id) else { continue };
        // An algorithm for the type would also replace the one that the user gave this op.
        let is_named = prepared.simulation().settings().algorithms.contains_key(&node.row.name);
        let name = if is_named { &node.row.name } else { &node.row.op_type };
        if factors.iter().any(|factor| factor[0].name() == Some(name)) {
            continue;
        }
        let of_its_type = profile.ops.iter().filter(|op| op.op_type == node.row.op_type);
        if of_its_type.map(|op| op.counts.cycles).sum::<u64>()
            >= profile.totals.cycles / WORTH_VARYING
        {
            let mut others = prepared.repertoire().algorithms(node);
            others.retain(|&other| other != current);
            if others.is_empty() {
                continue;
            }
            let all = [current].into_iter().chain(others);
            factors.push(
                all.map(|algorithm| {
                    Setting::Algorithm(Entry::new(name, algorithm.name().to_owned()))
                })
                .collect(),
            );
        }
    }
    factors
}
