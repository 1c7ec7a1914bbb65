//! A finished graph: what lowering, search and reports work from.

use std::fmt;
use std::ops::Deref;
use std::sync::OnceLock;

use super::arena::Arena;
use super::draft::Draft;
use super::equals::Equals;
use super::node::{Node, NodeId};
use super::readers::Readers;
use super::tensor::{Origin, Source};
use crate::error::Result;
use crate::ops::{BranchStart, ValueId};
use crate::profile::Note;
use crate::tiles::{Purpose, Samples};

/// It has only the nodes that run, and it never changes, so its analyses cannot go stale.
#[derive(Clone)]
pub(crate) struct Network {
    arena: Arena,
    readers: OnceLock<Readers>,
    equals: OnceLock<Equals>,
}

impl Deref for Network {
    type Target = Arena;

    fn deref(&self) -> &Arena {
        &self.arena
    }
}

impl Network {
    pub(super) fn of(arena: Arena) -> Self {
        Self { arena, readers: OnceLock::new(), equals: OnceLock::new() }
    }

    /// For a pass to change.
    pub(super) fn into_draft(self) -> Draft {
        Draft::of(self.arena)
    }

    pub(crate) fn with_note(mut self, note: Note) -> Self {
        self.arena.notes.push(note);
        self
    }

    /// What the passes have noted, and what the finished network shows.
    pub(crate) fn all_notes(&self) -> impl Iterator<Item = Note> {
        let branches = self
            .nodes
            .iter()
            .filter(|node| node.op.is::<BranchStart>() && node.row.purpose == Purpose::Written);
        let on_branches = branches.map(|node| Note::DearerSide(node.row.name.clone()));
        let micro_batches = self.batches.micro_batches();
        let stages = self.stages.len();
        let on_pipeline =
            (micro_batches < stages).then_some(Note::ShortPipeline { micro_batches, stages });
        self.notes
            .iter()
            .cloned()
            .chain(self.narrowing_notes())
            .chain(on_branches)
            .chain(on_pipeline)
    }

    /// In the order in which they run, with their ids.
    pub(crate) fn nodes(
        &self,
    ) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> + ExactSizeIterator + Clone {
        self.nodes.iter().enumerate().map(|(index, node)| (NodeId(index), node))
    }

    pub(crate) fn readers(&self) -> &Readers {
        self.readers.get_or_init(|| Readers::of(self))
    }

    pub(crate) fn equals(&self) -> &Equals {
        self.equals.get_or_init(|| Equals::of(self))
    }

    /// Those of one micro-batch lie along the batch axis of the model's first streamed input.
    pub(crate) fn samples(&self) -> Samples {
        if let Some(count) = self.given_samples {
            return Samples::Given(count.get());
        }

        let mut inputs = self.tensors.iter().filter(|tensor| tensor.is_streamed());
        match inputs.find(|input| input.origin != Origin::Added) {
            Some(input) => {
                Samples::along(&input.name, &input.kind.shape, input.batch_axis.unwrap_or(0))
            }
            None => Samples::One,
        }
    }

    /// Reads the weights that a run with values needs, but for those that it can take from their files.
    pub(crate) fn read_weights(&self) -> Result<()> {
        for tensor in self.tensors.iter().filter(|tensor| tensor.is_live) {
            if let Source::Weight(values) = &tensor.source
                && values.place_to_stream().is_none()
            {
                let needs = format!(
                    "a run with values needs the weight `{}`, though --cost-only does not",
                    tensor.name
                );
                values.read().map_err(|error| error.about(needs))?;
            }
        }
        Ok(())
    }
}

/// A line for each node, to read what a pass did.
impl fmt::Debug for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |id: ValueId| self.tensor(id).name.as_str();
        for node in &self.nodes {
            let inputs: Vec<&str> = node.inputs().map(name).collect();
            let outputs: Vec<&str> = node.outputs.iter().copied().map(name).collect();
            write!(f, "{} = {}({})", outputs.join(", "), node.row.op_type, inputs.join(", "))?;
            if let Some(tiles) = node.slot.tiles {
                write!(f, " on {}..{}", tiles.start, tiles.end)?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}
