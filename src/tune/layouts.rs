//! The layouts that the search tries for a tensor.

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64;

use crate::graph::{Network, NodeId};
use crate::lower::{distinct, plain_layouts};
use crate::ops::ValueId;
use crate::program::Site;
use crate::tensor::shape::fewest_parts;
use crate::tensor::{Layout, Rule, TensorType};

/// Every order of the axes is tried up to this rank.
const MAX_PERMUTED_RANK: usize = 3;
const MAX_PEERS: usize = 3;

/// The plain ones, and then grids in a seeded order.
pub(super) fn named(kind: &TensorType, site: Site<'_>, seed: u64) -> Vec<Layout> {
    let stored = stored_in_order(kind, site);
    let plain = stored.len();
    let mut layouts =
        distinct(stored.into_iter().chain(grids(&kind.shape, site.tiles().len())), kind, site);
    layouts[plain..].shuffle(&mut Pcg64::seed_from_u64(seed));
    layouts
}

/// `like:` each tensor of the same shape that an op uses together with this one.
pub(super) fn peers(
    network: &Network,
    id: ValueId,
    nodes: &[NodeId],
) -> impl Iterator<Item = Layout> {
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
    let rank = kind.rank() as i64;
    let (early, orders) = match kind.rank() {
        ..=MAX_PERMUTED_RANK => (None, orders(rank)),
        // Channels last, as convolutions and pools read them.
        _ => (Some([0].into_iter().chain(2..rank).chain([1]).collect()), Vec::new()),
    };
    let in_order = |order| Layout::from(Rule::Order(order));
    distinct(
        early.map(in_order).into_iter().chain(layouts).chain(orders.into_iter().map(in_order)),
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
            counts[axis] = fewest_parts(shape[axis], share);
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
