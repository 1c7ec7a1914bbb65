//! Input creation, as in PopART: the search from each input to the op that should choose its layout.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::choices::Choices;
use super::network::{Network, NodeId};
use crate::error::{ErrorKind, Result};
use crate::ops::{Role, ValueId, Wish};
use crate::program::ProgramBuilder;
use crate::tensor::{Grain, Layout, Mapping, Rule, Tensor};
use crate::threads::Threads;

/// The most creators that are kept for one tensor, and so the most patches in its layout.
const MAX_CANDIDATES: usize = 8;
/// The most views that a wish is unwound through. Element-wise ops do not count.
const MAX_VIEWS: usize = 64;
/// The most nodes of a path that are kept for `explain`.
const MAX_PATH: usize = 32;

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

/// One node on the way to a creator.
#[derive(Clone, Copy)]
struct Hop {
    node: NodeId,
    input: usize,
    /// Unless the node is the creator: its output's slot, and the candidate's rank there.
    onward: Option<(usize, usize)>,
}

pub(super) struct Creators<'a> {
    network: &'a Network,
    /// For each tensor, best first.
    candidates: Vec<Vec<Candidate>>,
}

/// Layouts for every created tensor that the user has given none.
pub(super) fn create_all(
    network: &Network,
    choices: &Choices,
    builder: &ProgramBuilder,
    threads: Threads,
) -> Result<HashMap<ValueId, Creation>> {
    let mut first_reader = HashMap::new();
    for (index, node) in network.live_nodes().rev() {
        first_reader.extend(
            node.op.inputs.iter().enumerate().rev().map(|(at, input)| (input.id, (index, at))),
        );
    }
    let is_open = |id: &ValueId| {
        network.tensor(*id).is_live && network.is_created(*id) && !choices.layouts.contains_key(id)
    };
    let mut queue: Vec<ValueId> = network.ids().filter(is_open).collect();
    queue.sort_by_key(|id| Reverse(first_reader.get(id).copied()));

    let (creators, tiles) = (Creators::search(network), builder.tiles());
    let (mut created, mut cursor) = (HashMap::new(), 0);
    for (id, wished) in threads.map(queue, |id| (id, creators.create(id, builder))) {
        let creation = wished?.unwrap_or_else(|| {
            let kind = &network.tensor(id).kind;
            let mapping = Mapping::spread(&kind.shape, Grain::of(kind.dtype), tiles, cursor);
            let layout = Layout { rule: Rule::Linear, first_tile: cursor }.to_string();
            cursor = (cursor + mapping.footprint().tiles().len()) % tiles;
            Creation { mapping, layout, creator: None, path: Vec::new() }
        });
        created.insert(id, creation);
    }
    Ok(created)
}

impl<'a> Creators<'a> {
    /// Finds all tensors' candidates in one pass from the outputs back.
    fn search(network: &'a Network) -> Self {
        let mut candidates = vec![Vec::<Candidate>::new(); network.tensors.len()];
        for (index, node) in network.live_nodes().rev() {
            for (at, (input, role)) in node.op.inputs.iter().zip(&node.op.roles).enumerate() {
                let (len, mut found) = (input.kind.len(), Vec::new());
                let hop = |onward| Hop { node: index, input: at, onward };
                match *role {
                    _ if len == 0 => {}
                    Role::DeadEnd => {}
                    Role::Creates { priority, .. } => found.push(Candidate {
                        priority,
                        coverage: len,
                        creator: index,
                        views: 0,
                        first: hop(None),
                        next_change: hop(None),
                    }),
                    Role::Passes | Role::Unwinds(_) => {
                        let is_view = matches!(role, Role::Unwinds(_));
                        for (slot, &output) in node.outputs.iter().enumerate() {
                            let shown = network.tensor(output).kind.len().max(len);
                            for (rank, further) in candidates[output.0].iter().enumerate() {
                                let first = hop(Some((slot, rank)));
                                found.push(Candidate {
                                    coverage: (further.coverage * len).div_ceil(shown),
                                    views: further.views + usize::from(is_view),
                                    first,
                                    next_change: if is_view { first } else { further.next_change },
                                    ..*further
                                });
                            }
                        }
                    }
                }
                found.retain(|candidate| candidate.views <= MAX_VIEWS);
                let best = &mut candidates[input.id.0];
                best.extend(found);
                best.sort_by_key(|c| {
                    (
                        Reverse(c.priority),
                        Reverse(c.coverage),
                        c.creator,
                        c.first.node,
                        c.first.input,
                    )
                });
                // Nothing after a candidate that covers everything is ever used.
                let needed =
                    best.iter().position(|c| c.coverage == len).map_or(best.len(), |full| full + 1);
                best.truncate(needed.min(MAX_CANDIDATES));
            }
        }
        Self { network, candidates }
    }

    /// Each candidate takes what better ones leave, and what none takes stays linear.
    fn create(&self, id: ValueId, builder: &ProgramBuilder) -> Result<Option<Creation>> {
        let (kind, candidates) = (&self.network.tensor(id).kind, &self.candidates[id.0]);
        let Some(leader) = candidates.first() else { return Ok(None) };
        let mut plan = Mapping::linear(kind, builder.tiles()).preview(kind.dtype);
        let mut layout = String::new();
        for candidate in candidates.iter().rev() {
            (plan, layout) = match self.unwind(candidate, plan, builder) {
                // A limit that the creator itself meets is reported when it is lowered.
                Err(error) if error.kind() == ErrorKind::Limit => return Ok(None),
                unwound => unwound?,
            };
        }
        if leader.coverage < kind.len() {
            layout = format!("a patchwork with {layout}");
        }
        let hops = std::iter::successors(Some(leader.first), |&hop| Some(self.after(hop)?.first));
        let (creator, path) =
            (Some(leader.creator), hops.map(|hop| hop.node).take(MAX_PATH).collect());
        // A plan too ragged to describe is not worth having.
        Ok(plan.mapping().ok().map(|mapping| Creation { mapping, layout, creator, path }))
    }

    /// The same candidate as the node's output sees it, unless the node is the creator.
    fn after(&self, hop: Hop) -> Option<&Candidate> {
        let (slot, rank) = hop.onward?;
        Some(&self.candidates[self.network.node(hop.node).outputs[slot].0][rank])
    }

    /// Takes a creator's wish back along its path. `rest` is the plan for the tensor so far.
    fn unwind(
        &self,
        candidate: &Candidate,
        mut rest: Tensor,
        builder: &ProgramBuilder,
    ) -> Result<(Tensor, String)> {
        let (mut hop, mut through) = (candidate.next_change, Vec::new());
        while let (Some((slot, _)), Some(further)) = (hop.onward, self.after(hop)) {
            let op = &self.network.node(hop.node).op;
            let (kind, input) = (&op.outputs[slot], op.inputs[hop.input].shape());
            let shown = match &op.view {
                Some(view) => view(&rest.reshape(input)?)?.swap_remove(slot),
                None => Mapping::linear(kind, builder.tiles()).preview(kind.dtype),
            };
            through.push((&op.roles[hop.input], slot, input, std::mem::replace(&mut rest, shown)));
            hop = further.next_change;
        }
        let creator = self.network.node(candidate.creator);
        let Role::Creates { wish, .. } = &creator.op.roles[hop.input] else {
            unreachable!("a path ends at a creator")
        };
        let Wish { mapping, mut name } = wish(builder).map_err(|error| creator.blame(error))?;
        let mut plan = mapping.preview(rest.dtype()).reshape(rest.shape())?;
        for (role, slot, input, rest) in through.into_iter().rev() {
            if let Role::Unwinds(unwind) = role {
                plan = unwind(slot, &plan, &rest.reshape(input)?)?.reshape(rest.shape())?;
            }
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
