//! Input creation, as in PopART: the search from each input to the op that should choose its layout.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::choices::Choices;
use super::sites::Sites;
use crate::error::{ErrorKind, Result};
use crate::graph::{GroupId, Network, NodeId};
use crate::ops::{Fill, Role, ValueId, Wish};
use crate::program::Site;
use crate::tensor::shape::wide_product;
use crate::tensor::{Layout, Mapping, Rule, Tensor, TensorType};
use crate::threads::Threads;

/// The most creators that are kept for one tensor, and so the most patches in its layout.
const MAX_CANDIDATES: usize = 8;
/// The most views that a wish is unwound through. Element-wise ops do not count.
const MAX_VIEWS: usize = 64;
/// The most nodes of a path that are kept for `explain`.
const MAX_PATH: usize = 32;

/// The most weights of equal layers that start on one tile, so that small ones do not pile up (assumed).
const MAX_ALIKE: usize = 64;

/// A layout made for a tensor before it has values, and who made it.
pub(crate) struct Creation {
    pub(super) mapping: Mapping,
    pub(crate) layout: String,
    /// `None` for the default.
    pub(crate) creator: Option<NodeId>,
    /// The first nodes on the way from the tensor to its creator, which ends the list unless it is far.
    pub(crate) path: Vec<NodeId>,
}

/// A creator that a tensor can reach.
#[derive(Clone, Copy)]
struct Candidate {
    priority: u8,
    /// How many of the tensor's elements the creator's input maps back to.
    coverage: usize,
    creator: NodeId,
    /// How many views lie on the way.
    views: usize,
    /// Through the tensor's own reader.
    first: Hop,
    /// The first hop through a node that does not merely pass a layout on.
    next_change: Hop,
}

impl Candidate {
    /// The best has the least.
    fn rank(&self) -> impl Ord + use<> {
        (
            Reverse(self.priority),
            Reverse(self.coverage),
            self.creator,
            self.first.node,
            self.first.input,
        )
    }
}

/// One node on the way to a creator.
#[derive(Clone, Copy)]
struct Hop {
    node: NodeId,
    input: usize,
    /// Unless the node is the creator: its output's slot, and the candidate's rank there.
    onward: Option<(usize, usize)>,
}

struct Creators<'a> {
    network: &'a Network,
    sites: &'a Sites<'a>,
    choices: &'a Choices,
    /// For each tensor, best first.
    candidates: Vec<Vec<Candidate>>,
}

/// Layouts for every created tensor that the user has given none.
pub(super) fn create_all(
    sites: &Sites<'_>,
    choices: &Choices,
    threads: Threads,
) -> Result<HashMap<ValueId, Creation>> {
    let network = sites.network;
    let is_open = |id: &ValueId| {
        network.tensor(*id).is_live
            && network.is_created(*id)
            && !choices.layouts.contains_key(id)
            && !lies_as_its_first_value(network, *id)
    };
    let (inherited, mut queue): (Vec<_>, Vec<_>) =
        network.ids().filter(is_open).partition(|id| choices.inherited.contains_key(id));
    queue.sort_by_key(|&id| Reverse(network.readers().first_use(id)));

    let creators = Creators::search(sites, choices);
    // As in PopART, each scope has a cursor of its own.
    let mut created = HashMap::new();
    for id in inherited {
        let mapping = choices.inherited[&id].clone();
        let layout = "as in a decoding step".to_owned();
        created.insert(id, Creation { mapping, layout, creator: None, path: Vec::new() });
    }
    let mut cursors = HashMap::new();
    for (id, wished) in threads.map(queue, |id| (id, creators.create(id))) {
        let wished = wished?;
        // A loop lays out alike those of its tensors that nothing asks for.
        if wished.is_none() && network.tensor(id).varies_with.is_some() {
            continue;
        }
        let creation = wished.unwrap_or_else(|| {
            let tensor = network.tensor(id);
            let site = sites.of_tensor(id);
            let target = site.target();
            let spans_ipus = target.stage_ipus > 1 && target.is_a_whole_stage(site.tiles());
            if tensor.is_carried && spans_ipus {
                let mapping = site.linear_on_each_ipu(&tensor.kind);
                let layout = "linear on each IPU".to_owned();
                return Creation { mapping, layout, creator: None, path: Vec::new() };
            }
            let is_weight = network.maker(id).is_none() && !tensor.is_streamed();
            let first_use = if is_weight { network.readers().first_use(id) } else { None };
            let role = first_use.map(|first| (network.equals().group_of(first.node), first.input));
            let (first, mapping) = cursors
                .entry(site.tiles())
                .or_insert_with(Cursor::default)
                .place(site, &tensor.kind, role);
            let layout =
                Layout { rule: Rule::Linear, first_tile: site.tiles().start + first }.to_string();
            Creation { mapping, layout, creator: None, path: Vec::new() }
        });
        created.insert(id, creation);
    }
    Ok(created)
}

/// Whether a tensor is a loop's state whose first value has a layout to give. A broadcast has none.
fn lies_as_its_first_value(network: &Network, id: ValueId) -> bool {
    let Some((maker, slot)) = network.made_as(id) else { return false };
    let op = &network.node(maker).op;
    let carried = (0..op.inputs.len()).find(|&input| op.role(input) == Role::Carries { slot });
    let Some(input) = carried else { return false };
    let mut source = op.inputs[input].id;
    while let Some(maker) = network.maker(source) {
        if maker.op.is::<Fill>() {
            return false;
        }
        if !maker.op.is_view() {
            break;
        }
        source = maker.op.inputs[0].id;
    }
    network.tensor(source).kind.len() >= network.tensor(id).kind.len()
}

/// Where the next tensor of a scope starts, if no op asks for a layout.
#[derive(Default)]
struct Cursor {
    next: usize,
    /// For a weight's role among equal layers, its first tile and how many lie there.
    shared: HashMap<(GroupId, usize), (usize, usize)>,
}

impl Cursor {
    /// Equal layers' weights lie alike, as a shared subgraph needs them to.
    fn place(
        &mut self,
        site: Site<'_>,
        kind: &TensorType,
        role: Option<(GroupId, usize)>,
    ) -> (usize, Mapping) {
        if let Some((first, count @ ..MAX_ALIKE)) = role.and_then(|role| self.shared.get_mut(&role))
        {
            *count += 1;
            return (*first, site.linear(kind, *first));
        }
        let first = self.next;
        let mapping = site.linear(kind, self.next);
        self.next = (first + mapping.footprint().tiles().len()) % site.tiles().len();
        if let Some(role) = role {
            self.shared.insert(role, (first, 1));
        }
        (first, mapping)
    }
}

impl<'a> Creators<'a> {
    /// Finds all tensors' candidates in one pass from the outputs back.
    fn search(sites: &'a Sites<'a>, choices: &'a Choices) -> Self {
        let network = sites.network;
        let mut candidates = vec![Vec::<Candidate>::new(); network.tensors.len()];
        for (index, node) in network.nodes().rev() {
            for (at, input) in node.op.inputs.iter().enumerate() {
                let role = node.op.role(at);
                let len = input.kind.len();
                let mut found = Vec::new();
                let hop = |onward| Hop { node: index, input: at, onward };
                match role {
                    _ if len == 0 => {}
                    Role::DeadEnd => {}
                    Role::Creates { priority } => found.push(Candidate {
                        priority,
                        coverage: len,
                        creator: index,
                        views: 0,
                        first: hop(None),
                        next_change: hop(None),
                    }),
                    Role::Passes | Role::Carries { .. } | Role::Unwinds => {
                        let is_view = role == Role::Unwinds;
                        let slots = match role {
                            Role::Carries { slot } => slot..slot + 1,
                            _ => 0..node.outputs.len(),
                        };
                        for slot in slots {
                            let output = node.outputs[slot];
                            let shown = network.tensor(output).kind.len().max(len);
                            for (rank, further) in candidates[output.0].iter().enumerate() {
                                let first = hop(Some((slot, rank)));
                                let covered = wide_product([further.coverage, len]);
                                found.push(Candidate {
                                    coverage: covered.div_ceil(shown as u64) as usize,
                                    views: further.views + usize::from(is_view),
                                    first,
                                    next_change: if is_view { first } else { further.next_change },
                                    ..*further
                                });
                            }
                        }
                    }
                }
                // A creator outside the tensor's scope would only see a copy of it.
                let scope = sites.of_tensor(input.id).tiles();
                let is_inside =
                    |creator| scope.covers(sites.of_node(network.node(creator)).tiles());
                found.retain(|candidate| {
                    candidate.views <= MAX_VIEWS && is_inside(candidate.creator)
                });
                let best = &mut candidates[input.id.0];
                best.extend(found);
                best.sort_by_key(Candidate::rank);
                // Nothing after a candidate that covers everything is ever used.
                let needed = best
                    .iter()
                    .position(|candidate| candidate.coverage == len)
                    .map_or(best.len(), |full| full + 1);
                best.truncate(needed.min(MAX_CANDIDATES));
            }
        }
        Self { network, sites, choices, candidates }
    }

    /// Each candidate takes what better ones leave, and what none takes stays linear.
    fn create(&self, id: ValueId) -> Result<Option<Creation>> {
        if let Some(creation) = self.where_its_reader_works(id) {
            return Ok(Some(creation));
        }
        let kind = &self.network.tensor(id).kind;
        let candidates = &self.candidates[id.0];
        let Some(leader) = candidates.first() else { return Ok(None) };
        let mut plan = self.sites.of_tensor(id).linear(kind, 0).preview(kind.dtype);
        let mut layout = String::new();
        for candidate in candidates.iter().rev() {
            (plan, layout) = match self.unwind(candidate, plan) {
                // A limit that the creator itself meets is reported when it is lowered.
                Err(error) if error.kind() == ErrorKind::Limit => return Ok(None),
                unwound => unwound?,
            };
        }
        if leader.coverage < kind.len() {
            layout = format!("a patchwork with {layout}");
        }
        let hops = std::iter::successors(Some(leader.first), |&hop| Some(self.after(hop)?.first));
        let creator = Some(leader.creator);
        let path = hops.map(|hop| hop.node).take(MAX_PATH).collect();
        // A plan too ragged to describe is not worth having.
        Ok(plan.mapping().ok().map(|mapping| Creation { mapping, layout, creator, path }))
    }

    /// The layout that the user gave an op's output, if the op works there and is all that reads a tensor
    /// which should lie as that output does.
    fn where_its_reader_works(&self, id: ValueId) -> Option<Creation> {
        let network = self.network;
        let &[reader] = network.readers().of_tensor(id) else { return None };
        let node = network.node(reader);
        let input = node.inputs().position(|input| input == id)?;
        if !node.op.operator.works_where_asked() || node.op.role(input) != Role::Passes {
            return None;
        }
        let output = node.outputs[0];
        let layout = self.choices.layouts.get(&output)?;
        if matches!(layout.rule, Rule::Like(_)) {
            return None;
        }
        // A layout that is not valid is reported when the op is lowered.
        let mapping =
            self.sites.of_tensor(output).mapping(layout, &network.tensor(output).kind).ok()?;
        Some(Creation {
            mapping: mapping.reshaped(&network.tensor(id).kind.shape),
            layout: layout.to_string(),
            creator: Some(reader),
            path: vec![reader],
        })
    }

    /// The same candidate as the node's output sees it, unless the node is the creator.
    fn after(&self, hop: Hop) -> Option<&Candidate> {
        let (slot, rank) = hop.onward?;
        Some(&self.candidates[self.network.node(hop.node).outputs[slot].0][rank])
    }

    /// Takes a creator's wish back along its path. `rest` is the plan for the tensor so far.
    fn unwind(&self, candidate: &Candidate, mut rest: Tensor) -> Result<(Tensor, String)> {
        let creator = self.network.node(candidate.creator);
        let site = self.sites.of_node(creator);
        let mut hop = candidate.next_change;
        let mut through = Vec::new();
        while let (Some((slot, _)), Some(further)) = (hop.onward, self.after(hop)) {
            let op = &self.network.node(hop.node).op;
            let kind = &op.outputs[slot];
            let input = rest.reshape(op.inputs[hop.input].shape())?;
            let shown = match op.operator.view(&input) {
                Some(views) => views?.swap_remove(slot),
                None => site.linear(kind, 0).preview(kind.dtype),
            };
            through.push((op, hop.input, slot, std::mem::replace(&mut rest, shown)));
            hop = further.next_change;
        }
        let wish = || {
            let op = &creator.op;
            let plan = self.choices.plan(self.network, candidate.creator, site)?;
            site.plan((op.signature(), hop.input, &plan), || {
                op.operator.wish(op, hop.input, &plan, site)
            })
        };
        let Wish { mapping, name } = &*wish().map_err(|error| creator.blame(error))?;
        let mut plan = mapping.preview(rest.dtype()).reshape(rest.shape())?;
        let mut name = name.clone();
        for (op, input, slot, rest) in through.into_iter().rev() {
            let y = plan.reshape(&op.outputs[slot].shape)?;
            let seen = rest.reshape(op.inputs[input].shape())?;
            plan = op.operator.unwind(op, input, slot, &y, &seen)?.reshape(rest.shape())?;
        }
        let is_direct = candidate.first.onward.is_none();
        if plan.structure() != mapping.structure()
            || (!is_direct && plan.shape() != mapping.shape())
        {
            name += ", unwound";
        }
        Ok((plan, name))
    }
}
