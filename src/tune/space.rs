//! What the search may change, and the alternatives for each thing.

use std::collections::HashSet;

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use crate::graph::{Network, NodeId, Source};
use crate::lower::{Choices, distinct, plain_layouts};
use crate::ops::{Algorithm, ValueId};
use crate::program::Site;
use crate::simulation::Prepared;
use crate::tensor::{Layout, Rule, TensorType};

/// A tensor with fewer elements lies on one tile under any layout.
const SMALLEST: usize = 2;
/// Every order of the axes is tried up to this rank.
const MAX_PERMUTED_RANK: usize = 3;
const MAX_PEERS: usize = 3;
/// What ops of these types give lasts from one micro-batch to the next, where it lies.
const KEPT_IN_PLACE: [&str; 4] = ["Stash", "Accumulate", "AllReduce", "IpuCopy"];

/// One thing to change, and what to change it to. `None` puts back the default.
#[derive(Clone)]
pub(super) enum Move {
    Layout(ValueId, Option<Layout>),
    Algorithm(NodeId, Option<Algorithm>),
}

impl Move {
    pub(super) fn applied_to(&self, choices: &Choices) -> Choices {
        let mut choices = choices.clone();
        match self {
            Self::Layout(id, Some(layout)) => _ = choices.layouts.insert(*id, layout.clone()),
            Self::Layout(id, None) => _ = choices.layouts.remove(id),
            Self::Algorithm(node, Some(algorithm)) => {
                choices.plans.entry(*node).or_default().algorithm = Some(*algorithm)
            }
            Self::Algorithm(node, None) => _ = choices.plans.remove(node),
        }
        choices
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    /// The layout of a tensor that is created, which is free to choose.
    Layout,
    Algorithm,
    /// A copy of an op's output, which must pay for itself.
    Remapping,
}

pub(super) struct Knob {
    pub(super) kind: Kind,
    /// The plain alternatives, then the others in a seeded order, and last the default.
    pub(super) moves: Vec<Move>,
    pub(super) plain: usize,
    /// The nodes whose cost it bears on directly.
    pub(super) nodes: Vec<NodeId>,
}

/// All that the user has left open. `fixed` holds the tensors that the user named, even as `auto`.
pub(super) fn knobs(prepared: &Prepared, fixed: &HashSet<ValueId>, seed: u64) -> Vec<Knob> {
    let (network, sites) = (&prepared.network, prepared.sites());
    let mut rng = Pcg64::seed_from_u64(seed);
    let mut readers = vec![Vec::new(); network.tensors.len()];
    let mut knobs = Vec::new();
    for (index, node) in network.live_nodes() {
        node.op.inputs.iter().for_each(|input| readers[input.id.0].push(index));
        let others = node.op.algorithms_besides(node.op.operator.algorithms().first().copied());
        let mut moves: Vec<Move> =
            others.map(|algorithm| Move::Algorithm(index, Some(algorithm))).collect();
        if !moves.is_empty() && !prepared.choices.plans.contains_key(&index) {
            moves.push(Move::Algorithm(index, None));
            knobs.push(Knob {
                kind: Kind::Algorithm,
                plain: moves.len() - 1,
                moves,
                nodes: vec![index],
            });
        }
    }
    for id in network.ids().filter(|id| !fixed.contains(id)) {
        let tensor = network.tensor(id);
        let mut nodes = readers[id.0].clone();
        if let (Source::Node(maker), true) = (&tensor.source, network.is_created(id)) {
            nodes.push(*maker);
        }
        if !tensor.is_live
            || network.maker(id).is_some_and(|maker| KEPT_IN_PLACE.contains(&&*maker.op_type))
            || nodes.is_empty()
            || tensor.kind.len() < SMALLEST
            || network.find(&tensor.name).ok() != Some(id)
        {
            continue;
        }
        let (kind, site) = (&tensor.kind, sites.of_tensor(id));
        let (mut layouts, stored) =
            (Vec::from_iter(peers(network, id, &nodes)), stored_in_order(kind, site));
        let plain = layouts.len() + stored.len();
        layouts.extend(distinct(
            stored.into_iter().chain(grids(&kind.shape, site.tiles().len())),
            kind,
            site,
        ));
        layouts[plain..].shuffle(&mut rng);
        let moves = layouts
            .into_iter()
            .map(Some)
            .chain([None])
            .map(|layout| Move::Layout(id, layout))
            .collect();
        knobs.push(Knob {
            kind: if network.is_created(id) { Kind::Layout } else { Kind::Remapping },
            moves,
            plain,
            nodes,
        });
    }
    knobs
}

/// `like:` each tensor of the same shape that an op uses together with this one.
fn peers(network: &Network, id: ValueId, nodes: &[NodeId]) -> impl Iterator<Item = Layout> {
    let mut peers: Vec<ValueId> = nodes
        .iter()
        .flat_map(|&node| &network.node(node).op.inputs)
        .map(|input| input.id)
        .collect();
    peers.retain(|&peer| {
        peer != id
            && network.tensor(peer).varies_with.is_none()
            && network.tensor(peer).kind.shape == network.tensor(id).kind.shape
    });
    peers.sort_unstable();
    peers.dedup();
    peers
        .into_iter()
        .take(MAX_PEERS)
        .map(|peer| Rule::Like(network.tensor(peer).name.clone()).into())
}

/// The plain layouts and the other orders of the axes. Whole rows go first, as those most often win.
fn stored_in_order(kind: &TensorType, site: Site<'_>) -> Vec<Layout> {
    let mut layouts = plain_layouts(kind, site);
    layouts.sort_by_key(|layout| match layout.rule {
        Rule::Rows(axis) => (0, -axis),
        Rule::AxisLast(axis) => (2, -axis),
        _ => (1, 0),
    });
    let orders =
        if kind.rank() <= MAX_PERMUTED_RANK { orders(kind.rank() as i64) } else { Vec::new() };
    distinct(
        layouts.into_iter().chain(orders.into_iter().map(|order| Rule::Order(order).into())),
        kind,
        site,
    )
}

fn orders(rank: i64) -> Vec<Vec<i64>> {
    (0..rank).fold(vec![Vec::new()], |orders, axis| {
        let with_axis = |order: Vec<i64>| {
            (0..=order.len()).map(move |at| [&order[..at], &[axis], &order[at..]].concat())
        };
        orders.into_iter().flat_map(with_axis).collect()
    })
}

/// For the whole machine and for ever smaller parts of it: each axis cut as finely as it can be with
/// the others taking what is left, each axis left whole, and all axes cut alike.
fn grids(shape: &[usize], tiles: usize) -> Vec<Layout> {
    let mut grids = Vec::new();
    let mut add = |axes: &[usize], mut budget: usize, is_even: bool| {
        let mut counts = vec![1; shape.len()];
        for (done, &axis) in axes.iter().enumerate() {
            let share = if is_even { root(budget, axes.len() - done) } else { budget };
            // The fewest blocks that are no larger than `share` blocks would be.
            counts[axis] = shape[axis].div_ceil(shape[axis].div_ceil(share));
            budget /= counts[axis];
        }
        grids.push(Layout::from(Rule::Grid(counts)));
    };
    let mut long: Vec<usize> = (0..shape.len()).filter(|&axis| shape[axis] > 1).collect();
    long.sort_by_key(|&axis| shape[axis]);
    for budget in
        std::iter::successors(Some(tiles), |&budget| (budget > 1).then_some(budget.div_ceil(4)))
    {
        for &axis in &long {
            let others: Vec<usize> = long.iter().copied().filter(|&other| other != axis).collect();
            add(&[&[axis], &others[..]].concat(), budget, false);
            add(&others, budget, true);
        }
        add(&long, budget, true);
    }
    grids
}

/// The largest number whose `degree`-th power is at most `value`.
fn root(value: usize, degree: usize) -> usize {
    (1..=value)
        .take_while(|base| base.checked_pow(degree as u32).is_some_and(|power| power <= value))
        .last()
        .unwrap_or(1)
}
