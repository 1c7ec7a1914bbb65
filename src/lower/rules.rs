//! The user's layouts, algorithms and plans, checked against the network.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::choices::Choices;
use super::handles::Handles;
use super::sites::Sites;
use crate::error::{Error, Result, ensure, invalid};
use crate::graph::pattern::{MatchKind, Named, find};
use crate::graph::{Network, Node, NodeId, TensorSet};

use crate::model::settings::{Key, Settings};
use crate::names::{keyword, op_keyword, suggest};

use crate::ops::{Algorithm, Plan, Spelling, ValueId, Variant};
use crate::tensor::{Layout, Rule};
use crate::tiles::Purpose;

/// What a rule gives each of the things that it matches.
struct Assignments<K, V> {
    how: MatchKind,
    values: Vec<(K, V)>,
}

impl Choices {
    pub(crate) fn resolve(sites: &Sites<'_>, settings: &Settings) -> Result<Self> {
        let network = sites.network;
        let layouts = settle(&settings.layouts, |name, layout| {
            layouts(sites, name, layout).map_err(|error| {
                let error = error.about(format_args!("the layout of `{name}`"));
                settings.blame(Key::Layout.slot(name), error)
            })
        })?;
        let (left_alone, layouts): (BTreeMap<_, _>, _) =
            layouts.into_iter().partition(|(_, layout)| layout.rule == Rule::Auto);
        let algorithms = settle(&settings.algorithms, |key, algorithm| {
            algorithms(network, key, algorithm).map_err(|error| {
                let error = error.about(format_args!("the algorithm `{key}={algorithm}`"));
                settings.blame(Key::Algorithm.slot(key), error)
            })
        })?;
        let known =
            (!settings.plans.is_empty()).then(|| (Handles::of(network), network.constant_views()));
        let plans = settle(&settings.plans, |key, plan| {
            let (handles, constants) = known.as_ref().expect("there are plans");
            plans(sites, handles, constants, key, plan).map_err(|error| {
                let error = error.about(format_args!("the plan `{key}={plan}`"));
                settings.blame(Key::Plan.slot(key), error)
            })
        })?;

        let left_alone = left_alone.into_keys().collect();
        Ok(Self {
            places: None,
            layouts,
            left_alone,
            algorithms,
            plans,
            inherited: BTreeMap::new(),
        })
    }
}

/// Each thing's value. A name wins over a glob, that over a type, and that over `*`. Of two globs, the
/// one that matches less wins.
fn settle<T, K: Ord + Copy, V: PartialEq>(
    rules: &BTreeMap<String, T>,
    apply: impl Fn(&str, &T) -> Result<Assignments<K, V>>,
) -> Result<BTreeMap<K, V>> {
    let mut given = Vec::new();
    for (pattern, value) in rules {
        let Assignments { how, values } = apply(pattern, value)?;
        given.push((Reverse((how, Reverse(values.len()))), pattern, values));
    }
    given.sort_by_key(|&(rank, _, _)| rank);
    let mut settled = BTreeMap::new();
    for (rank, pattern, values) in given {
        for (thing, value) in values {
            if let Some((their_rank, other, theirs)) = settled.get(&thing) {
                ensure!(
                    *their_rank != rank || *theirs == value,
                    "`{other}` and `{pattern}` overlap and disagree, and neither matches less; \
                     make one narrower"
                );
            } else {
                settled.insert(thing, (rank, pattern, value));
            }
        }
    }
    Ok(settled.into_iter().map(|(thing, (_, _, value))| (thing, value)).collect())
}

fn layouts(sites: &Sites<'_>, name: &str, layout: &Layout) -> Result<Assignments<ValueId, Layout>> {
    let network = sites.network;
    let layout = layout.read()?;
    let (how, mut ids) = match network.find(name) {
        Ok(_) => (MatchKind::Name, vec![on_tiles(network, name)?]),
        Err(unknown) => {
            let live: Vec<_> = network
                .ids()
                .filter(|&id| network.tensor(id).is_live && !network.has_fixed_layout(id))
                .collect();
            let candidates: Vec<_> =
                live.iter().map(|&id| Named::tensor(&network.tensor(id).name)).collect();
            match find(name, &candidates) {
                Ok(found) if !found.indices.is_empty() => {
                    (found.kind, found.indices.into_iter().map(|at| live[at]).collect())
                }
                Ok(_) => return Err(unknown),
                Err(error) => return Err(error),
            }
        }
    };
    if let (Rule::Like(model), MatchKind::Glob | MatchKind::Anything) = (&layout.rule, how) {
        ids.retain(|&id| network.tensor(id).name != *model);
    }
    for &id in &ids {
        check_layout(sites, id, &layout).map_err(|error| match how {
            MatchKind::Name => error,
            _ => error.about(format_args!("for `{}`", network.tensor(id).name)),
        })?;
    }
    Ok(Assignments { how, values: ids.into_iter().map(|id| (id, layout.clone())).collect() })
}

fn check_layout(sites: &Sites<'_>, id: ValueId, layout: &Layout) -> Result<()> {
    let network = sites.network;
    let name = &network.tensor(id).name;
    let own = &network.tensor(id).kind;
    ensure!(
        !network.has_fixed_layout(id),
        "a pipeline, a loop or a branch lays out its stashes and counters itself"
    );
    let Rule::Like(other) = &layout.rule else {
        return sites.of_tensor(id).mapping(layout, own).map(drop);
    };
    let model = network.tensor(on_tiles(network, other)?);
    ensure!(
        model.varies_with.is_none(),
        "`{other}` exists only inside a loop, so nothing can lie like it"
    );
    ensure!(own.shape == model.kind.shape, "`{name}` is {own}, but `{other}` is {}", model.kind);
    Ok(())
}

fn on_tiles(network: &Network, name: &str) -> Result<ValueId> {
    let id = network.find(name)?;
    ensure!(
        network.tensor(id).is_live,
        "`{name}` is never on the tiles: no output needs it, or it is folded into a shape"
    );
    Ok(id)
}

fn algorithms(network: &Network, key: &str, typed: &str) -> Result<Assignments<NodeId, Algorithm>> {
    let mut named: Vec<(NodeId, Named<'_>)> = Vec::new();
    for (id, node) in network.nodes() {
        named.push((id, Named::op(&node.row.name, &node.row.op_type)));
        // An op is computed again as it was the first time, so it answers to that name too.
        if let Purpose::Recompute(first) = node.row.purpose {
            named.push((id, Named::op(&network.rows.get(first).name, &node.row.op_type)));
        }
    }
    let (ids, candidates): (Vec<_>, Vec<_>) = named.into_iter().unzip();
    let has_choice = |node: &Node| !node.op.operator.algorithms().is_empty();
    let found = find(key, &candidates)?;
    let mut nodes: Vec<_> = found.indices.into_iter().map(|at| ids[at]).collect();
    nodes.dedup();
    if nodes.is_empty() {
        return Err(no_such_op(network, key, has_choice));
    }
    // Of the nodes of an expansion or a glob, only some have a choice.
    if nodes.iter().any(|&node| has_choice(network.node(node))) {
        nodes.retain(|&node| has_choice(network.node(node)));
    }
    let each = nodes.into_iter().map(|node| Ok((node, algorithm_of(network.node(node), typed)?)));
    Ok(Assignments { how: found.kind, values: each.collect::<Result<_>>()? })
}

fn no_such_op(network: &Network, typed: &str, has_choice: impl Fn(&Node) -> bool) -> Error {
    let with_choice = network.nodes().filter(|(_, node)| has_choice(node));
    let mut known: Vec<&str> =
        with_choice.flat_map(|(_, node)| [&*node.row.name, &*node.row.op_type]).collect();
    known.sort_unstable();
    known.dedup();
    let fused = network.nodes().find(|(_, node)| node.row.fused.iter().any(|name| name == typed));
    let hint = if let Some((_, node)) = fused {
        format!("--fuse makes it part of `{}`", node.row.name)
    } else if op_keyword(typed).ends_with("grad") {
        "backward ops need --grad".to_owned()
    } else {
        suggest(typed, known)
    };
    invalid!("no op that runs has the name or type `{typed}`; {hint}")
}

fn algorithm_of(node: &Node, typed: &str) -> Result<Algorithm> {
    let op_type = &node.row.op_type;
    let known = node.op.operator.algorithms();
    ensure!(!known.is_empty(), "{op_type} has no choice of algorithms");
    let names: Vec<String> =
        known.iter().map(|algorithm| format!("`{}`", algorithm.name())).collect();
    let found = known.iter().copied().find(|algorithm| algorithm.name() == keyword(typed));
    found.ok_or_else(|| {
        invalid!("{op_type} has no algorithm `{typed}`; choose from {}", names.join(", "))
    })
}

/// Those of the matched nodes that the plan is meant for. There must be some.
fn plans(
    sites: &Sites<'_>,
    handles: &Handles<'_>,
    constants: &TensorSet,
    key: &str,
    spelling: &Spelling,
) -> Result<Assignments<NodeId, Plan>> {
    let network = sites.network;

    let (how, mut nodes) = handles.find(key)?;
    if nodes.is_empty() {
        return Err(no_such_op(network, key, |_| true));
    }
    let mut keep = |suits: &dyn Fn(&Node) -> bool, refusal: &str| {
        nodes.retain(|&node| suits(network.node(node)));
        if nodes.is_empty() { Err(invalid!("{refusal}")) } else { Ok(()) }
    };
    if spelling.has_split() {
        keep(
            &|node| node.op.planner().is_some(),
            "only products, pools and lookups are split by a plan",
        )?;
    }
    if spelling.share.is_some() {
        keep(
            &|node| node.op.planner().is_some_and(|planner| planner.heeds_memory_share()),
            "`share` is for products and lookups; a pool's memory does not depend on it",
        )?;
    }
    if let Some(variant) = spelling.variant {
        let refusal = match variant {
            Variant::Follow(_) => {
                "`follow` takes the number, from 0, of an element-wise op's input that is as large as its result"
            }
            Variant::Seeded => "`seeded` is for a Conv or a Gemm with a bias and no scale",
            Variant::Replanned => "`replanned` is for a gather or a scatter by run-time indices",
            Variant::InPlace => "`in-place` is for a Loop or a Scan that is not unrolled",
        };
        keep(&|node| node.op.operator.has_variant(&node.op, variant), refusal)?;
    }
    if spelling.is_resident
        && !spelling.has_split()
        && !matches!(spelling.variant, Some(Variant::Follow(_)))
    {
        keep(
            &|node| node.inputs().any(|input| constants.contains(input)),
            "`resident` is for an op that reads a constant, or a weight that is not trained",
        )?;
    }
    let plan = |id: NodeId| {
        let node = network.node(id);
        let planner = if spelling.has_split() { node.op.planner() } else { None };
        let split = planner.map(|planner| spelling.split(&*planner, sites.of_node(node)));
        let split = split.transpose().map_err(|error| node.row.blame(error))?;
        Ok((
            id,
            Plan {
                algorithm: None,
                split,
                variant: spelling.variant,
                is_resident: spelling.is_resident,
            },
        ))
    };
    Ok(Assignments { how, values: nodes.into_iter().map(plan).collect::<Result<_>>()? })
}
