//! The user's layouts, algorithms and plans, checked against the network.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::choices::Choices;
use super::handles::Handles;
use super::sites::Sites;
use crate::error::{Error, Result, ensure, invalid};
use crate::graph::pattern::{Match, Thing, find};
use crate::graph::{AGAIN, Network, Node, NodeId, Phase, Source};
use crate::model::layout_file;
use crate::model::settings::{Setting, Settings};
use crate::names::{keyword, op_keyword, suggest};
use crate::ops::deployment::{Count, Stash};
use crate::ops::{Algorithm, Map, Plan, Product, Spelling, ValueId};
use crate::tensor::{Layout, Rule};

/// What a rule gives each of the things that it matches.
type Given<K, V> = (Match, Vec<(K, V)>);

impl Choices {
    pub(crate) fn resolve(sites: &Sites<'_>, settings: &Settings) -> Result<Self> {
        let network = sites.network;
        let layouts = settle(&settings.layouts, |name, layout| {
            layouts(sites, name, layout).map_err(|error| {
                let error = error.about(format_args!("the layout of `{name}`"));
                settings.blame(&Setting::Layout(name.to_owned()), error)
            })
        })?;
        let (left_alone, layouts): (BTreeMap<_, _>, _) =
            layouts.into_iter().partition(|it| it.1.rule == Rule::Auto);
        let vendors = network.live_nodes().filter_map(|(id, node)| {
            let mut algorithms = node.op.operator.algorithms().iter().copied();
            Some((id, algorithms.find(|it| settings.numerics.vendor && it.is_vendors())?))
        });
        let asked = settle(&settings.algorithms, |key, algorithm| {
            algorithms(network, key, algorithm).map_err(|error| {
                let error = error.about(format_args!("the algorithm `{key}={algorithm}`"));
                settings.blame(&Setting::Algorithm(key.to_owned()), error)
            })
        })?;
        let known = (!settings.plans.is_empty())
            .then(|| (Handles::of(network), network.constant_tensors()));
        let plans = settle(&settings.plans, |key, plan| {
            let (handles, constants) = known.as_ref().expect("there are plans");
            plans(sites, handles, constants, key, plan).map_err(|error| {
                let error = error.about(format_args!("the plan `{key}={plan}`"));
                settings.blame(&Setting::Plan(key.to_owned()), error)
            })
        })?;
        let algorithms = vendors.chain(asked).collect();
        let left_alone = left_alone.into_keys().collect();
        Ok(Self { layouts, left_alone, algorithms, plans })
    }
}

/// Each thing's value. A name wins over a glob, that over a type, and that over `*`. Of two globs, the
/// one that matches less wins.
fn settle<T, K: Ord + Copy, V: PartialEq>(
    rules: &BTreeMap<String, T>,
    apply: impl Fn(&str, &T) -> Result<Given<K, V>>,
) -> Result<BTreeMap<K, V>> {
    let mut given = Vec::new();
    for (pattern, value) in rules {
        let (how, values) = apply(pattern, value)?;
        given.push((Reverse((how, Reverse(values.len()))), pattern, values));
    }
    given.sort_by_key(|rule| rule.0);
    let mut settled = BTreeMap::new();
    for (rank, pattern, values) in given {
        for (thing, value) in values {
            match settled.get(&thing) {
                None => _ = settled.insert(thing, (rank, pattern, value)),
                Some((equal, other, theirs)) => ensure!(
                    *equal != rank || *theirs == value,
                    "`{other}` and `{pattern}` overlap and disagree, and neither matches less; \
                     make one narrower"
                ),
            }
        }
    }
    Ok(settled.into_iter().map(|(thing, it)| (thing, it.2)).collect())
}

fn layouts(sites: &Sites<'_>, name: &str, layout: &Layout) -> Result<Given<ValueId, Layout>> {
    let network = sites.network;
    let layout = layout_file::loaded(layout)?;
    let (how, mut ids) = match network.find(name) {
        Ok(_) => (Match::Name, vec![on_tiles(network, name)?]),
        Err(unknown) => {
            let live: Vec<_> = network
                .ids()
                .filter(|&id| network.tensor(id).is_live && !is_a_pipelines_own(network, id))
                .collect();
            let things: Vec<_> = live.iter().map(|&id| (&*network.tensor(id).name, "")).collect();
            match find(name, &things) {
                Ok((how, found)) if !found.is_empty() => {
                    (how, found.into_iter().map(|at| live[at]).collect())
                }
                Ok(_) => return Err(unknown),
                Err(error) => return Err(error),
            }
        }
    };
    if let (Rule::Like(model), Match::Glob | Match::Anything) = (&layout.rule, how) {
        ids.retain(|&id| network.tensor(id).name != *model);
    }
    for &id in &ids {
        check_layout(sites, id, &layout).map_err(|error| match how {
            Match::Name => error,
            _ => error.about(format_args!("for `{}`", network.tensor(id).name)),
        })?;
    }
    Ok((how, ids.into_iter().map(|id| (id, layout.clone())).collect()))
}

/// These change where they lie from round to round, so a copy could not stand for them.
fn is_a_pipelines_own(network: &Network, id: ValueId) -> bool {
    let Source::Node(maker) = network.tensor(id).source else { return false };
    network.node(maker).op.is::<Stash>() || network.node(maker).op.is::<Count>()
}

fn check_layout(sites: &Sites<'_>, id: ValueId, layout: &Layout) -> Result<()> {
    let network = sites.network;
    let name = &network.tensor(id).name;
    let own = &network.tensor(id).kind;
    ensure!(
        !is_a_pipelines_own(network, id),
        "a pipeline lays out its stashes and counters itself"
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

fn algorithms(network: &Network, key: &str, typed: &str) -> Result<Given<NodeId, Algorithm>> {
    let (ids, things): (Vec<NodeId>, Vec<Thing<'_>>) = (network.live_nodes())
        .flat_map(|(id, node)| {
            // An op is computed again as it was the first time, so it answers to that name too.
            let first = node.name.strip_suffix(AGAIN).filter(|_| node.phase == Phase::Backward);
            [&*node.name].into_iter().chain(first).map(move |name| (id, (name, &*node.op_type)))
        })
        .unzip();
    let has_choice = |node: &Node| !node.op.operator.algorithms().is_empty();
    let (how, found) = find(key, &things)?;
    let mut nodes: Vec<_> = found.into_iter().map(|at| ids[at]).collect();
    nodes.dedup();
    if nodes.is_empty() {
        return Err(no_such_op(network, key, has_choice));
    }
    // Of the nodes of an expansion or a glob, only some have a choice.
    if nodes.iter().any(|&node| has_choice(network.node(node))) {
        nodes.retain(|&node| has_choice(network.node(node)));
    }
    let each = nodes.into_iter().map(|node| Ok((node, algorithm_of(network.node(node), typed)?)));
    Ok((how, each.collect::<Result<_>>()?))
}

fn no_such_op(network: &Network, typed: &str, has_choice: impl Fn(&Node) -> bool) -> Error {
    let with_choice = network.live_nodes().filter(|(_, node)| has_choice(node));
    let mut known: Vec<&str> =
        with_choice.flat_map(|(_, node)| [&*node.name, &*node.op_type]).collect();
    known.sort_unstable();
    known.dedup();
    let stands_for_it = |node: &Node| {
        network.fused.get(&node.name).is_some_and(|names| names.iter().any(|name| name == typed))
    };
    let hint = if let Some((_, node)) = network.live_nodes().find(|it| stands_for_it(it.1)) {
        format!("--fuse makes it part of `{}`", node.name)
    } else if op_keyword(typed).ends_with("grad") {
        "backward ops need --grad".to_owned()
    } else {
        suggest(typed, known)
    };
    invalid!("no op that runs has the name or type `{typed}`; {hint}")
}

fn algorithm_of(node: &Node, typed: &str) -> Result<Algorithm> {
    let op_type = &node.op_type;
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
    constants: &[bool],
    key: &str,
    typed: &str,
) -> Result<Given<NodeId, Plan>> {
    let network = sites.network;
    let spelling = Spelling::parse(typed)?;
    let (how, mut nodes) = handles.find(key)?;
    if nodes.is_empty() {
        return Err(no_such_op(network, key, |_| true));
    }
    let mut keep = |applies: bool, test: &dyn Fn(&Node) -> bool, cause: &str| {
        nodes.retain(|&node| !applies || test(network.node(node)));
        if nodes.is_empty() { Err(invalid!("{cause}")) } else { Ok(()) }
    };
    keep(
        spelling.has_split(),
        &|node| node.op.planner().is_some(),
        "only products, pools and lookups are split by a plan",
    )?;
    keep(
        spelling.share.is_some(),
        &|node| node.op.planner().is_some_and(|it| it.heeds_memory_share()),
        "`share` is for products and lookups; a pool's memory does not depend on it",
    )?;
    keep(
        spelling.leader.is_some(),
        &|node| leaders(node).any(|input| Some(input) == spelling.leader),
        "`follow` takes the number, from 0, of an element-wise op's input that is as large as its result",
    )?;
    keep(
        spelling.is_seeded,
        &can_be_seeded,
        "`seeded` is for a Conv or a Gemm with a bias and no scale",
    )?;
    keep(
        spelling.is_resident && !spelling.has_split() && spelling.leader.is_none(),
        &|node| node.op.inputs.iter().any(|input| constants[input.id.0]),
        "`resident` is for an op that reads a constant, or a weight that is not trained",
    )?;
    let plan = |id: NodeId| {
        let node = network.node(id);
        let planner = node.op.planner().filter(|_| spelling.has_split());
        let split = planner.map(|planner| spelling.split(&*planner, sites.of_node(node)));
        let split = split.transpose().map_err(|error| error.in_op(&node.name, &node.op_type))?;
        let Spelling { leader, is_seeded, is_resident, .. } = spelling;
        Ok((id, Plan { algorithm: None, split, leader, is_seeded, is_resident }))
    };
    Ok((how, nodes.into_iter().map(plan).collect::<Result<_>>()?))
}

/// The inputs whose layout an element-wise op's result can take.
pub(super) fn leaders(node: &Node) -> impl Iterator<Item = usize> {
    let fills = |&at: &usize| node.op.inputs[at].kind.len() == node.op.outputs[0].len();
    (0..node.op.inputs.len()).filter(|_| node.op.is::<Map>()).filter(fills)
}

pub(super) fn can_be_seeded(node: &Node) -> bool {
    node.op.as_a().is_some_and(Product::has_plain_scales)
        && node.op.inputs.len() > 2
        && node.op.planner().is_some()
}
