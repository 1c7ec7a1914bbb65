//! Nodes, and the loops and branches that own them.

use std::sync::Arc;

use crate::error::{Error, Place};
use crate::ops::{Op, ValueId};
use crate::tensor::TileRange;
use crate::tiles::Row;

/// In a finished network, nodes are numbered in the order in which they run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct NodeId(pub(crate) usize);

#[derive(Clone)]
pub(crate) struct Node {
    pub(crate) label: Label,
    pub(crate) op: Op,
    pub(crate) outputs: Vec<ValueId>,
    /// The node that opens the innermost body around it. It holds once the graph is finished.
    pub(crate) within: Option<NodeId>,
}

/// What a node is charged to, and where and when it runs. The nodes of an expansion have equal labels.
#[derive(Clone)]
pub(crate) struct Label {
    pub(crate) row: Arc<Row>,
    pub(crate) slot: Slot,
    /// Whether its row's op expands into several nodes.
    pub(super) is_expansion: bool,
    pub(super) written_at: Option<Place>,
}

/// Where and when a node runs.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slot {
    /// Its tiles, unless those are the whole machine.
    pub(crate) tiles: Option<TileRange>,
    pub(crate) period: Period,
    /// The number of the unit of the forward pass that it is part of, or serves.
    pub(crate) unit: usize,
    /// Its stage, in a pipeline.
    pub(crate) stage: usize,
    /// The number that the file gives that stage, if it does.
    pub(super) asked_stage: Option<usize>,
    /// The memory share that the file gives it, in place of the target's.
    pub(crate) memory_share: Option<f64>,
}

/// The stretches of a run, in their order. A row's phase says what its work is for, and a period when
/// that work is done: a weight that waits for no sum is updated during the backward pass.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Period {
    /// Weights are copied to the other stages that read them.
    Share,
    /// Sums and counters start.
    Setup,
    #[default]
    Forward,
    Backward,
    /// Gradients are summed over stages and replicas.
    Reduce,
    /// What waits for those sums runs.
    Update,
}

/// A node, or some that run as one.
#[derive(Clone)]
pub(crate) enum Item {
    Node(NodeId),
    Loop(Loop),
    Branch(Branch),
}

#[derive(Clone)]
pub(crate) struct Loop {
    /// It gives the body each trip's states and slices.
    pub(crate) start: NodeId,
    pub(crate) body: Vec<Item>,
    /// It takes the next states and the values to stack, and gives the loop's results.
    pub(crate) end: NodeId,
}

/// A tensor of the side that is not taken has no meaningful values.
#[derive(Clone)]
pub(crate) struct Branch {
    /// It reads the condition.
    pub(crate) start: NodeId,
    pub(crate) if_true: Vec<Item>,
    /// It takes the first side's results.
    pub(crate) middle: NodeId,
    pub(crate) if_false: Vec<Item>,
    /// It takes the second side's results, and gives those of the side that ran.
    pub(crate) end: NodeId,
}

impl Period {
    pub(crate) fn is_for_each_batch(self) -> bool {
        matches!(self, Self::Forward | Self::Backward)
    }
}

impl Slot {
    pub(super) fn during(self, period: Period) -> Self {
        Self { period, ..self }
    }

    /// It sorts the parts of a run. The backward pass counts as more of the forward one, since a stage
    /// of a pipeline may hold both.
    pub(crate) fn part(self) -> (Period, usize) {
        if self.period.is_for_each_batch() {
            (Period::Forward, self.stage)
        } else {
            (self.period, 0)
        }
    }
}

impl Label {
    /// For a node that a pass adds.
    pub(super) fn new(row: Arc<Row>, slot: Slot) -> Self {
        Self { row, slot, is_expansion: false, written_at: None }
    }

    pub(crate) fn blame(&self, mut error: Error) -> Error {
        if error.op() != Some(&self.row.name) {
            error = self.row.blame(error);
        }
        match &self.written_at {
            Some(place) => error.at(place.clone()),
            None => error,
        }
    }
}

impl std::ops::Deref for Node {
    type Target = Label;

    fn deref(&self) -> &Label {
        &self.label
    }
}

impl Node {
    pub(crate) fn inputs(
        &self,
    ) -> impl DoubleEndedIterator<Item = ValueId> + ExactSizeIterator + Clone + '_ {
        self.op.inputs.iter().map(|input| input.id)
    }
}

impl Item {
    pub(crate) fn first(&self) -> NodeId {
        match *self {
            Self::Node(start)
            | Self::Loop(Loop { start, .. })
            | Self::Branch(Branch { start, .. }) => start,
        }
    }

    pub(crate) fn last(&self) -> NodeId {
        match *self {
            Self::Node(end) | Self::Loop(Loop { end, .. }) | Self::Branch(Branch { end, .. }) => {
                end
            }
        }
    }

    /// All its nodes, in their order.
    pub(crate) fn nodes(&self) -> Vec<NodeId> {
        nodes_of(std::slice::from_ref(self))
    }

    /// Shows each node in order, with the node that opens the innermost body around it.
    pub(super) fn visit(
        &self,
        within: Option<NodeId>,
        visit: &mut impl FnMut(NodeId, Option<NodeId>),
    ) {
        let mut open = |opener: NodeId, body: &[Self]| {
            visit(opener, within);
            for item in body {
                item.visit(Some(opener), visit);
            }
        };
        match self {
            Self::Node(_) => {}
            Self::Loop(looped) => open(looped.start, &looped.body),
            Self::Branch(branch) => {
                open(branch.start, &branch.if_true);
                open(branch.middle, &branch.if_false);
            }
        }
        visit(self.last(), within);
    }
}

/// All the nodes of some items, in their order.
pub(super) fn nodes_of(items: &[Item]) -> Vec<NodeId> {
    let mut nodes = Vec::new();
    for item in items {
        item.visit(None, &mut |node, _| nodes.push(node));
    }
    nodes
}
