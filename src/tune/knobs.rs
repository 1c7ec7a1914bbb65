//! What the search may change. Equal layers share a knob, and so decide together.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::layouts;
use super::trial::Rows;
use crate::graph::{Network, NodeId, TensorSet};
use crate::lower::{Choices, Lowered, Sites, frugal_plans, plans_to_try};

use crate::ops::{Algorithm, Map, Plan, ValueId};
use crate::simulation::Prepared;
use crate::tensor::{Layout, Tensor};

/// A tensor with fewer elements lies on one tile under any layout.
const SMALLEST: usize = 2;
/// What ops of these types give lasts from one micro-batch to the next, where it lies.
const KEPT_IN_PLACE: [&str; 4] = ["Stash", "Accumulate", "AllReduce", "IpuCopy"];
/// The most nodes that a layout is followed through from each of a knob's members.
const MAX_REACH: usize = 512;

/// About what packing and placing an element take, where a copy changes which axis is innermost.
const TURNING_CYCLES: u64 = 16;

/// The sort of thing that a search has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ChangeKind {
    /// The layout of a tensor that is created, which is free to choose.
    Layout,
    /// An op's algorithm.
    Algorithm,
    /// A copy of an op's output, which must pay for itself.
    Remapping,
    /// An op's plan.
    Plan,
    /// The cuts between the stages.
    Cuts,
}

#[derive(Clone, PartialEq)]
pub(super) enum Move {
    Default,
    Layout(Layout),
    Algorithm(Algorithm),
    Plan(Plan),
}

impl Move {
    pub(super) fn plan(&self) -> Plan {
        if let Self::Plan(plan) = self { plan.clone() } else { Plan::default() }
    }
}

pub(super) struct Knob {
    pub(super) kind: ChangeKind,
    /// Those whose plan or algorithm it sets, or that read its tensors.
    pub(super) nodes: Vec<NodeId>,
    pub(super) tensors: Vec<ValueId>,
    /// The rows of its nodes, ascending.
    pub(super) own: Vec<usize>,
    /// The rows whose cost it can change, ascending.
    pub(super) reach: Vec<usize>,
}

impl Knob {
    pub(super) fn set(&self, choices: &mut Choices, step: &Move) {
        for node in &self.nodes {
            match (step, self.kind) {
                (Move::Plan(plan), _) => _ = choices.plans.insert(*node, plan.clone()),
                (Move::Algorithm(algorithm), _) => _ = choices.algorithms.insert(*node, *algorithm),
                (_, ChangeKind::Plan) => _ = choices.plans.remove(node),
                (_, ChangeKind::Algorithm) => _ = choices.algorithms.remove(node),
                _ => {}
            }
        }
        for id in &self.tensors {
            match step {
                Move::Layout(layout) => choices.layouts.insert(*id, layout.clone()),
                _ => choices.layouts.remove(id),
            };
        }
    }
}

/// All that the user has left open.
pub(super) struct Space<'a> {
    pub(super) knobs: Vec<Knob>,
    pub(super) network: &'a Network,
    sites: Sites<'a>,
    pub(super) constants: TensorSet,
    readers: Vec<Vec<NodeId>>,
    pub(super) has_planner: Vec<bool>,
    /// For each tensor, the axis whose elements lay side by side at the start.
    innermost: Vec<Option<usize>>,
    seed: u64,
}

impl<'a> Space<'a> {
    pub(super) fn new(prepared: &'a Prepared, lowered: &Lowered, rows: &Rows, seed: u64) -> Self {
        let network = &prepared.network;
        let given = &prepared.choices;
        let mut space = Self {
            knobs: Vec::new(),
            network,
            sites: prepared.sites(),
            constants: network.constant_views(),
            readers: network.ids().map(|id| network.readers().of_tensor(id).to_vec()).collect(),
            has_planner: network.nodes().map(|(_, node)| node.op.planner().is_some()).collect(),
            innermost: lowered.tensors.iter().map(|view| innermost(view.as_ref()?)).collect(),
            seed,
        };
        let group_of = network.equals();
        // Equal tensors are the same output of equal nodes, or else the same input of them.
        let mut tensors: BTreeMap<_, Vec<ValueId>> = BTreeMap::new();
        for id in network.ids().filter(|&id| space.is_open(id, given)) {
            let key = match (network.maker_id(id), space.readers[id.0].first()) {
                (Some(maker), _) => (
                    true,
                    group_of.group_of(maker),
                    network.node(maker).outputs.iter().position(|&it| it == id),
                ),
                (_, Some(&reader)) => {
                    let slot = network.node(reader).op.inputs.iter().position(|it| it.id == id);
                    (false, group_of.group_of(reader), slot)
                }
                _ => continue,
            };
            tensors.entry((key, network.tensor(id).kind.shape.clone())).or_default().push(id);
        }
        tensors.into_values().for_each(|tensors| space.add_layout_knob(tensors, rows));
        for group in network.equals().groups() {
            let node = network.node(group[0]);
            let open = |is_given: &dyn Fn(&NodeId) -> bool| {
                group.iter().copied().filter(|node| !is_given(node)).collect::<Vec<_>>()
            };
            if node.op.algorithms_besides(None).nth(1).is_some() {
                space.add_knob(
                    ChangeKind::Algorithm,
                    open(&|it| given.algorithms.contains_key(it)),
                    rows,
                );
            }
            let reads_constants =
                node.op.inputs.iter().any(|input| space.constants.contains(input.id));
            let could_follow = node.op.is::<Map>() && node.op.inputs.len() > 1;
            if !node.op.is_view()
                && (space.has_planner[group[0].0] || reads_constants || could_follow)
            {
                space.add_knob(ChangeKind::Plan, open(&|it| given.plans.contains_key(it)), rows);
            }
        }
        space
    }

    fn is_open(&self, id: ValueId, given: &Choices) -> bool {
        let network = self.network;
        let tensor = self.network.tensor(id);
        let is_fixed =
            |id: ValueId| given.layouts.contains_key(&id) || given.left_alone.contains(&id);
        // An element-wise op gives what it is given, so its input may as well be re-mapped.
        let only_passes_on =
            network.maker(id).filter(|it| it.op.is::<Map>()).is_some_and(|maker| {
                let mut full =
                    maker.op.inputs.iter().filter(|it| it.kind.len() == tensor.kind.len());
                full.next().is_some_and(|x| self.readers[x.id.0].len() == 1 && !is_fixed(x.id))
                    && full.next().is_none()
            });
        tensor.is_live
            && !is_fixed(id)
            && !only_passes_on
            && tensor.kind.len() >= SMALLEST
            && (network.is_created(id) || !self.readers[id.0].is_empty())
            && !network.maker(id).is_some_and(|maker| KEPT_IN_PLACE.contains(&&*maker.row.op_type))
            && !network.has_fixed_layout(id)
            && network.find(&tensor.name).ok() == Some(id)
    }

    /// `first`, and the nodes that their outputs' layouts are handed down to. A planner hands none on.
    fn downstream(&self, first: &[NodeId], is_changed: bool) -> BTreeSet<NodeId> {
        let mut reached = BTreeSet::from_iter(first.iter().copied());
        let hands_on = |node: &NodeId| !self.has_planner[node.0];
        let mut open: Vec<_> =
            first.iter().copied().filter(|it| is_changed || hands_on(it)).collect();
        while let Some(node) = open.pop().filter(|_| reached.len() < MAX_REACH * first.len()) {
            for &reader in self.network.node(node).outputs.iter().flat_map(|id| &self.readers[id.0])
            {
                if reached.insert(reader) && hands_on(&reader) {
                    open.push(reader);
                }
            }
        }
        reached
    }

    fn add_layout_knob(&mut self, tensors: Vec<ValueId>, rows: &Rows) {
        let network = self.network;
        let nodes: Vec<_> = tensors.iter().flat_map(|id| &self.readers[id.0]).copied().collect();
        let makers = tensors.iter().filter_map(|&id| network.maker_id(id));
        let reach = rows.of(network, self.downstream(&nodes, false).into_iter().chain(makers));
        let is_created = network.is_created(tensors[0]);
        let kind = if is_created { ChangeKind::Layout } else { ChangeKind::Remapping };
        let own = rows.of(network, nodes.iter().copied());
        self.knobs.push(Knob { kind, nodes, tensors, own, reach });
    }

    fn add_knob(&mut self, kind: ChangeKind, nodes: Vec<NodeId>, rows: &Rows) {
        let network = self.network;
        // A plan lays out the weights that it reads, for their other readers too.
        let inputs = nodes.iter().flat_map(|&node| &network.node(node).op.inputs);
        let created = inputs.filter(|it| network.is_created(it.id) && self.has_planner[nodes[0].0]);
        let sharers: Vec<_> = created.flat_map(|it| &self.readers[it.id.0]).copied().collect();
        let reached = [self.downstream(&nodes, true), self.downstream(&sharers, false)];
        let reach = rows.of(network, reached.into_iter().flatten());
        let own = rows.of(network, nodes.iter().copied());
        self.knobs.extend((!nodes.is_empty()).then_some(Knob {
            kind,
            nodes,
            tensors: Vec::new(),
            own,
            reach,
        }));
    }

    /// The default, and then the most promising first. Plans that save memory are listed if it `is_short`.
    pub(super) fn moves(&self, knob: &Knob, is_short: bool) -> Vec<Move> {
        let network = self.network;
        let mut moves = vec![Move::Default];
        match (knob.kind, knob.tensors.first()) {
            (_, Some(&id)) => {
                // Each of several would need its own model to lie like.
                let peers =
                    layouts::peers(network, id, &knob.nodes).filter(|_| knob.tensors.len() == 1);
                let named =
                    layouts::named(&network.tensor(id).kind, self.sites.of_tensor(id), self.seed);
                moves.extend(peers.chain(named).map(Move::Layout));
            }
            (ChangeKind::Algorithm, _) => {
                let op = &network.node(knob.nodes[0]).op;
                let default = op.operator.algorithms().first().copied();
                moves.extend(op.algorithms_besides(default).map(Move::Algorithm));
            }
            _ => {
                let node = network.node(knob.nodes[0]);
                let frugal = if is_short { self.frugal(knob) } else { Vec::new() };
                let plans = plans_to_try(&self.sites, node, &self.constants).unwrap_or_default();
                for step in frugal.into_iter().chain(plans.into_iter().map(as_move)) {
                    moves.extend((!moves.contains(&step)).then_some(step));
                }
            }
        }
        moves
    }

    /// A guess at the least cycles that a move adds: a tile must take in its share of each tensor.
    pub(super) fn price(&self, knob: &Knob, step: &Move) -> u64 {
        let (Move::Layout(layout), Some(&id)) = (step, knob.tensors.first()) else { return 0 };
        let kind = &self.network.tensor(id).kind;
        let site = self.sites.of_tensor(id);
        let (Ok(mapping), target) = (site.mapping(layout, kind), site.target()) else { return 0 };
        let elements = u64::from(mapping.footprint().largest_share()) * knob.tensors.len() as u64;
        let bytes = elements * kind.dtype.tile_bytes() as u64;
        match knob.kind {
            ChangeKind::Layout => bytes / target.copy_bytes,
            _ if innermost(&mapping.preview(kind.dtype)) == self.innermost[id.0] => {
                bytes / target.port_bytes
            }
            _ => bytes / target.port_bytes + elements * TURNING_CYCLES,
        }
    }

    /// A plan's moves under each of ever lower memory shares.
    pub(super) fn frugal(&self, knob: &Knob) -> Vec<Move> {
        let node = knob.nodes.first().filter(|_| knob.kind == ChangeKind::Plan);
        let plans = node.and_then(|&node| frugal_plans(&self.sites, self.network.node(node)).ok());
        plans.into_iter().flatten().map(as_move).collect()
    }
}

fn as_move(plan: Plan) -> Move {
    if plan == Plan::default() { Move::Default } else { Move::Plan(plan) }
}

fn innermost(view: &Tensor) -> Option<usize> {
    let long: Vec<_> = (0..view.rank()).filter(|&axis| view.shape()[axis] > 1).collect();
    (view.len() > 0).then(|| view.in_storage_order(&long).pop())?
}
