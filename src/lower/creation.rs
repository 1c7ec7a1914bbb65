//! Input creation, as in PopART: the search from each input to the op that should choose its layout.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::choices::Choices;
use super::network::{Network, NodeId};
use crate::error::Result;
use crate::ops::{Role, ValueId, Wish};
use crate::program::ProgramBuilder;
use crate::tensor::{Grain, Layout, Mapping, Rule, Tensor};

/// The most creators that are kept for one tensor, and so the most patches in its layout.
const MAX_CANDIDATES: usize = 8;

/// A layout made for a tensor before it has values, and who made it.
pub(crate) struct Creation {
    pub(super) mapping: Mapping,
    pub(crate) layout: String,
    /// The creating node, then the nodes that its wish was unwound through, ending at the tensor.
    /// Empty for the default.
    pub(crate) path: Vec<NodeId>,
}

/// A creator that a tensor can reach.
#[derive(Clone, Copy)]
struct Candidate {
    priority: u8,
    /// How many of the tensor's elements the creator's input maps back to.
    coverage: usize,
    creator: NodeId,
    /// The reader of the tensor that leads there, and which of its inputs the tensor is.
    reader: (NodeId, usize),
    /// Unless the reader is the creator: its output's slot, and the candidate's rank there.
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
    for id in queue {
        let creation = creators.create(id, builder)?.unwrap_or_else(|| {
            let kind = &network.tensor(id).kind;
            let mapping = Mapping::spread(&kind.shape, Grain::of(kind.dtype), tiles, cursor);
            let layout = Layout { rule: Rule::Linear, first_tile: cursor }.to_string();
            cursor = (cursor + mapping.footprint().tiles().len()) % tiles;
            Creation { mapping, layout, path: Vec::new() }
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
                let (len, reader) = (input.kind.len(), (index, at));
                let mut found = Vec::new();
                match *role {
                    _ if len == 0 => {}
                    Role::DeadEnd => {}
                    Role::Creates { priority, .. } => {
                        found.push(Candidate {
                            priority,
                            coverage: len,
                            creator: index,
                            reader,
                            onward: None,
                        });
                    }
                    Role::Passes | Role::Unwinds(_) => {
                        for (slot, &output) in node.outputs.iter().enumerate() {
                            let shown = network.tensor(output).kind.len().max(len);
                            found.extend(candidates[output.0].iter().enumerate().map(
                                |(rank, further)| Candidate {
                                    coverage: (further.coverage * len).div_ceil(shown),
                                    reader,
                                    onward: Some((slot, rank)),
                                    ..*further
                                },
                            ));
                        }
                    }
                }
                let best = &mut candidates[input.id.0];
                best.extend(found);
                best.sort_by_key(|c| {
                    (Reverse(c.priority), Reverse(c.coverage), c.creator, c.reader)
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
        let (mut layout, mut path) = (String::new(), Vec::new());
        for candidate in candidates.iter().rev() {
            (plan, layout, path) = self.unwind(candidate, plan, builder)?;
        }
        if leader.coverage < kind.len() {
            layout = format!("a patchwork with {layout}");
        }
        // A plan too ragged to describe is not worth having.
        Ok(plan.mapping().ok().map(|mapping| Creation { mapping, layout, path }))
    }

    /// Takes a creator's wish back along its path. `rest` is the plan for the tensor so far.
    fn unwind(
        &self,
        first: &Candidate,
        mut rest: Tensor,
        builder: &ProgramBuilder,
    ) -> Result<(Tensor, String, Vec<NodeId>)> {
        let (mut candidate, mut through) = (first, Vec::new());
        while let Some((slot, rank)) = candidate.onward {
            let node = self.network.node(candidate.reader.0);
            let kind = &node.op.outputs[slot];
            let shown = match (&node.op.view, &node.op.roles[candidate.reader.1]) {
                (Some(view), _) => {
                    view(&rest.reshape(node.op.inputs[0].shape())?)?.swap_remove(slot)
                }
                (_, Role::Passes) => rest.reshape(&kind.shape)?,
                _ => Mapping::linear(kind, builder.tiles()).preview(kind.dtype),
            };
            through.push((candidate.reader, slot, std::mem::replace(&mut rest, shown)));
            candidate = &self.candidates[node.outputs[slot].0][rank];
        }
        let creator = self.network.node(candidate.creator);
        let Role::Creates { wish, .. } = &creator.op.roles[candidate.reader.1] else {
            unreachable!("a path ends at a creator")
        };
        let Wish { mapping, mut name } = wish(builder).map_err(|error| creator.blame(error))?;
        let (mut plan, mut path) =
            (mapping.preview(rest.dtype()).reshape(rest.shape())?, vec![candidate.creator]);
        for ((node, input), slot, rest) in through.into_iter().rev() {
            let op = &self.network.node(node).op;
            if let Role::Unwinds(unwind) = &op.roles[input] {
                plan = unwind(slot, &plan, &rest.reshape(op.inputs[input].shape())?)?;
            }
            plan = plan.reshape(rest.shape())?;
            path.push(node);
        }
        if plan.structure() != mapping.structure()
            || (path.len() > 1 && plan.shape() != mapping.shape())
        {
            name += ", unwound";
        }
        Ok((plan, name, path))
    }
}
