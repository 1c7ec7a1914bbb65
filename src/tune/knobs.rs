//! What the search may change. Equal layers share a knob, and so decide together.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::Serialize;

use super::layouts;
use super::outcome::RowNumbers;
use crate::graph::{GroupId, Network, NodeId, TensorSet};
use crate::lower::{Choices, Lowered, Repertoire, Sites, frugal_plans};
use crate::ops::{Map, Plan, ValueId, Variant};
use crate::simulation::{Move, Prepared};
use crate::tensor::Tensor;

/// A tensor with fewer elements lies on one tile under any layout.
const SMALLEST: usize = 2;
/// The most nodes that a layout is followed through from each of a knob's members.
const MAX_REACH: usize = 512;
/// About what packing and placing an element take, where a copy changes which axis is innermost.
const TRANSPOSING_CYCLES: u64 = 16;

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

pub(super) struct Knob {
    pub(super) kind: ChangeKind,
    /// Those whose plan or algorithm it sets, or that read its tensors.
    pub(super) nodes: Arc<[NodeId]>,
    pub(super) tensors: Arc<[ValueId]>,
    /// The rows of its nodes, ascending.
    pub(super) own: Vec<usize>,
    /// The rows whose cost it can change, ascending.
    pub(super) reach: Vec<usize>,
}

/// Equal tensors are the same output of equal nodes, or else the same input of them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Input(GroupId, usize),
    Output(GroupId, usize),
}

/// All that the user has left open.
pub(super) struct Space<'a> {
    pub(super) knobs: Vec<Knob>,
    pub(super) network: &'a Network,
    pub(super) rows: RowNumbers,
    pub(super) constants: TensorSet,
    sites: Sites<'a>,
    repertoire: Repertoire,
    has_planner: Vec<bool>,
    /// For each tensor, the axis whose elements lay side by side at the start.
    innermost: Vec<Option<usize>>,
    seed: u64,
}

impl<'a> Space<'a> {
    pub(super) fn new(prepared: &'a Prepared, lowered: &Lowered, rows: RowNumbers) -> Self {
        let network = &*prepared.network;
        let mut space = Self {
            knobs: Vec::new(),
            network,
            rows,
            sites: prepared.sites(),
            repertoire: prepared.repertoire(),
            constants: network.constant_views(),
            has_planner: network.nodes().map(|(_, node)| node.op.planner().is_some()).collect(),
            innermost: lowered.tensors.iter().map(|view| innermost(view.as_ref()?)).collect(),
            seed: prepared.simulation().settings().seed(),
        };
        space.add_layout_knobs(&prepared.choices);
        space.add_op_knobs(&prepared.choices);
        space
    }

    pub(super) fn has_planner(&self, node: NodeId) -> bool {
        self.has_planner[node.0]
    }

    fn readers(&self, id: ValueId) -> &'a [NodeId] {
        self.network.readers().of_tensor(id)
    }

    fn role(&self, id: ValueId) -> Option<Role> {
        let equals = self.network.equals();
        if let Some((maker, slot)) = self.network.made_as(id) {
            return Some(Role::Output(equals.group_of(maker), slot));
        }
        let &reader = self.readers(id).first()?;
        let input = self.network.node(reader).inputs().position(|input| input == id)?;
        Some(Role::Input(equals.group_of(reader), input))
    }

    fn add_layout_knobs(&mut self, given: &Choices) {
        let network = self.network;
        let mut equal_tensors: BTreeMap<_, Vec<ValueId>> = BTreeMap::new();
        for id in network.ids().filter(|&id| self.is_open(id, given)) {
            if let Some(role) = self.role(id) {
                equal_tensors.entry((role, &network.tensor(id).kind.shape)).or_default().push(id);
            }
        }
        for tensors in equal_tensors.into_values() {
            let nodes: Arc<[_]> =
                tensors.iter().flat_map(|&id| self.readers(id)).copied().collect();
            let makers = tensors.iter().filter_map(|&id| network.maker_id(id));
            let reach =
                self.rows.of(network, self.reached_by_inputs(&nodes).into_iter().chain(makers));
            let kind = if network.is_created(tensors[0]) {
                ChangeKind::Layout
            } else {
                ChangeKind::Remapping
            };
            let own = self.rows.of(network, nodes.iter().copied());
            self.knobs.push(Knob { kind, nodes, tensors: tensors.into(), own, reach });
        }
    }

    fn is_open(&self, id: ValueId, given: &Choices) -> bool {
        let network = self.network;
        let tensor = network.tensor(id);
        let is_given =
            |id: ValueId| given.layouts.contains_key(&id) || given.left_alone.contains(&id);
        // An element-wise op gives what it is given, so its input may as well be re-mapped.
        let only_passes_on = network.maker(id).is_some_and(|maker| {
            let full_inputs: Vec<_> = maker.op.inputs.iter().filter(|input| input.kind.len() == tensor.kind.len()).collect();
            maker.op.is::<Map>() && matches!(full_inputs[..], [x] if self.readers(x.id).len() == 1 && !is_given(x.id))
        });
        // What a schedule adds lasts from one micro-batch to the next, where it lies.
        let is_the_schedules =
            network.maker(id).is_some_and(|maker| maker.row.purpose.is_of_the_schedule());
        tensor.is_live
            && tensor.kind.len() >= SMALLEST
            && (network.is_created(id) || !self.readers(id).is_empty())
            && !(is_given(id) || only_passes_on || is_the_schedules || network.has_fixed_layout(id))
            && network.find(&tensor.name).ok() == Some(id)
    }

    fn add_op_knobs(&mut self, given: &Choices) {
        for group in self.network.equals().groups() {
            let op = &self.network.node(group[0]).op;
            if self.repertoire.algorithms(self.network.node(group[0])).len() > 1 {
                let open = group.iter().filter(|node| !given.algorithms.contains_key(node));
                self.add_op_knob(ChangeKind::Algorithm, open.copied().collect());
            }
            let reads_constants = op.inputs.iter().any(|input| self.constants.contains(input.id));
            let could_follow = (1..op.inputs.len())
                .any(|input| op.operator.has_variant(op, Variant::Follow(input)));
            let has_variants = could_follow || op.operator.has_variant(op, Variant::InPlace);
            if !op.is_view() && (self.has_planner(group[0]) || reads_constants || has_variants) {
                let open = group.iter().filter(|node| !given.plans.contains_key(node));
                self.add_op_knob(ChangeKind::Plan, open.copied().collect());
            }
        }
    }

    fn add_op_knob(&mut self, kind: ChangeKind, nodes: Arc<[NodeId]>) {
        let network = self.network;
        let Some(&first) = nodes.first() else { return };
        let mut reached = self.downstream(&nodes, nodes.to_vec());
        if self.has_planner(first) {
            // A plan lays out the weights that it reads, for their other readers too.
            let inputs = nodes.iter().flat_map(|&node| network.node(node).inputs());
            let created = inputs.filter(|&input| network.is_created(input));
            let sharers: Vec<_> = created.flat_map(|input| self.readers(input)).copied().collect();
            reached.extend(self.reached_by_inputs(&sharers));
        }
        let reach = self.rows.of(network, reached.into_iter());
        let own = self.rows.of(network, nodes.iter().copied());
        self.knobs.push(Knob { kind, nodes, tensors: Arc::new([]), own, reach });
    }

    /// The nodes whose cost may change when the inputs of these lie in another way.
    fn reached_by_inputs(&self, readers: &[NodeId]) -> BTreeSet<NodeId> {
        self.downstream(
            readers,
            readers.iter().copied().filter(|&node| !self.has_planner(node)).collect(),
        )
    }

    /// `first`, and the nodes that inherit the layouts of the outputs of the `changed` ones among those.
    /// An op with a planner passes no layout on.
    fn downstream(&self, first: &[NodeId], mut changed: Vec<NodeId>) -> BTreeSet<NodeId> {
        let mut reached: BTreeSet<_> = first.iter().copied().collect();
        while reached.len() < MAX_REACH * first.len()
            && let Some(node) = changed.pop()
        {
            for &reader in self.network.node(node).outputs.iter().flat_map(|&id| self.readers(id)) {
                if reached.insert(reader) && !self.has_planner(reader) {
                    changed.push(reader);
                }
            }
        }
        reached
    }

    /// The default, and then the most promising first. Plans that save memory are listed if it `is_short`.
    pub(super) fn moves(&self, knob: &Knob, is_short: bool) -> Vec<Move> {
        let network = self.network;
        if let Some(&id) = knob.tensors.first() {
            let mut layouts = vec![None];
            // Each of several would need its own model to lie like.
            if knob.tensors.len() == 1 {
                layouts.extend(layouts::peers(network, id, &knob.nodes).map(Some));
            }
            let named =
                layouts::named(&network.tensor(id).kind, self.sites.of_tensor(id), self.seed);
            layouts.extend(named.into_iter().map(Some));
            return layouts
                .into_iter()
                .map(|layout| Move::Layout(knob.tensors.clone(), layout))
                .collect();
        }
        let node = network.node(knob.nodes[0]);
        if knob.kind == ChangeKind::Algorithm {
            let others = self.repertoire.algorithms(node).into_iter().skip(1);
            let algorithms = [None].into_iter().chain(others.map(Some));
            return algorithms
                .map(|algorithm| Move::Algorithm(knob.nodes.clone(), algorithm))
                .collect();
        }
        let frugal = if is_short { self.frugal_plans(knob) } else { Vec::new() };
        let mut plans = vec![Plan::default()];
        for plan in frugal
            .into_iter()
            .chain(self.repertoire.plans(&self.sites, node, &self.constants).unwrap_or_default())
        {
            if !plans.contains(&plan) {
                plans.push(plan);
            }
        }
        plans.into_iter().map(|plan| Move::Plan(knob.nodes.clone(), plan)).collect()
    }

    /// A guess at the least cycles that a move adds: a tile must take in its share of each tensor.
    pub(super) fn price(&self, knob: &Knob, step: &Move) -> u64 {
        let Move::Layout(tensors, Some(layout)) = step else { return 0 };
        let id = tensors[0];
        let kind = &self.network.tensor(id).kind;
        let site = self.sites.of_tensor(id);
        let Ok(mapping) = site.mapping(layout, kind) else { return 0 };
        let elements = u64::from(mapping.footprint().largest_share()) * tensors.len() as u64;
        let bytes = elements * kind.dtype.tile_bytes() as u64;
        if knob.kind == ChangeKind::Layout {
            bytes / site.target().copy_bytes
        } else if innermost(&mapping.preview(kind.dtype)) == self.innermost[id.0] {
            bytes / site.target().port_bytes
        } else {
            bytes / site.target().port_bytes + elements * TRANSPOSING_CYCLES
        }
    }

    /// A knob's best plan under each of ever lower memory shares, if it has such plans.
    pub(super) fn frugal_plans(&self, knob: &Knob) -> Vec<Plan> {
        if knob.kind != ChangeKind::Plan {
            return Vec::new();
        }
        frugal_plans(&self.sites, self.network.node(knob.nodes[0])).unwrap_or_default()
    }
}

fn innermost(view: &Tensor) -> Option<usize> {
    if view.len() == 0 {
        return None;
    }
    let long: Vec<_> = (0..view.rank()).filter(|&axis| view.shape()[axis] > 1).collect();
    view.in_storage_order(&long).pop()
}
