//! What a graph knows of each of its tensors.

use super::node::NodeId;
use super::trainable::Learning;
use crate::model::weights::Weights;
use crate::ops::{Domain, Known, ValueId};
use crate::program::{Sent, Storage};
use crate::tensor::{Array, DType, TensorType};
use crate::tiles::RowId;

#[derive(Clone)]
pub(crate) struct TensorInfo {
    pub(crate) name: String,
    pub(crate) kind: TensorType,
    pub(crate) source: Source,
    pub(crate) storage: Storage,
    pub(crate) origin: Origin,
    /// Whether anything at run time needs it. It holds once the graph is finished.
    pub(crate) is_live: bool,
    /// Whether it is one of the model's parameters: an initializer, or an input marked as a weight.
    pub(crate) is_parameter: bool,
    /// Whether it is an input whose next value the model makes, so that the host never sends it.
    pub(crate) is_carried: bool,
    pub(super) learning: Learning,
    /// Whether the user wants it kept for the backward pass, and not computed again.
    pub(super) is_checkpoint: bool,
    /// Whether it follows from constants by nothing but views and small arithmetic, so that its values
    /// could be worked out while the model is loaded.
    pub(super) is_foldable: bool,
    /// Its values, if they were worked out while the model was loaded, and it still has a source.
    pub(super) folded: Option<Array>,
    /// The start of the innermost loop that gives it a new value on each trip.
    pub(crate) varies_with: Option<NodeId>,
    /// The type that the file gives it, which `--precision` may have narrowed.
    pub(super) declared: DType,
    /// Its values before they were narrowed, if they have been.
    pub(super) written: Option<Weights>,
    /// What readers that `--fuse` took away need its values to be like. Generated inputs are then the
    /// same with and without that option.
    pub(super) domain: Domain,
    /// The axis that its first reader takes for the samples, if that reader says.
    pub(super) batch_axis: Option<usize>,
}

/// Where a tensor's values come from. In an array here, one value with no axes stands for all.
#[derive(Clone)]
pub(crate) enum Source {
    /// With its values, if they were given.
    Input(Option<Array>),
    Weight(Weights),
    /// A small constant, or arithmetic on shapes and such constants.
    Literal(Array),
    /// A random seed, with the first replica's first value.
    Seed(u32),
    /// The host counts the iterations, from this number.
    Position(usize),
    Node(NodeId),
    /// Nothing needed the node that made it, which is gone.
    Pruned,
}

/// What a tensor is in the user's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Origin {
    /// It is in no file: an expansion or a pass has added it.
    Added,
    /// It is the input or the weight with this number, counting the inputs first.
    Given(usize),
    /// It is an output of a node. A loop that is unrolled reads a node once for each trip.
    Output { row: RowId, reading: usize, slot: usize },
}

#[derive(Clone)]
pub(crate) struct Output {
    pub(crate) name: String,
    pub(crate) id: ValueId,
    pub(crate) sent: Sent,
    /// The type in which the user gets it.
    pub(crate) dtype: DType,
    pub(super) seed: Seed,
}

/// The gradient that a backward pass starts from at a floating-point output.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Seed {
    /// It is an input, which is all ones unless it is given.
    Input,
    /// The output is a loss.
    One,
    None,
}

/// A constant that no trained weight or gradient stands for.
impl From<Known> for Source {
    fn from(known: Known) -> Self {
        match known {
            Known::Literal(values) | Known::Weight(values) => Self::Literal(values),
            Known::Seed(seed) => Self::Seed(seed),
        }
    }
}

impl TensorInfo {
    pub(super) fn new(name: &str, kind: TensorType, source: Source) -> Self {
        let storage = match source {
            Source::Input(_) | Source::Position(_) => Storage::Input,
            Source::Weight(_) | Source::Literal(_) => Storage::Constant,
            Source::Seed(_) => Storage::State,
            Source::Node(_) | Source::Pruned => Storage::Temporary,
        };
        Self {
            name: name.to_owned(),
            declared: kind.dtype,
            kind,
            source,
            storage,
            origin: Origin::Added,
            is_live: false,
            is_parameter: false,
            is_carried: false,
            learning: Learning::default(),
            is_checkpoint: false,
            is_foldable: storage == Storage::Constant,
            folded: None,
            varies_with: None,
            written: None,
            domain: Domain::Any,
            batch_axis: None,
        }
    }

    /// Parameters stay on the tiles between runs, even those that the file lists as inputs.
    pub(super) fn make_parameter(&mut self) {
        self.is_parameter = true;
        self.storage = Storage::Constant;
    }

    /// Its node has been folded away.
    pub(super) fn make_literal(&mut self, values: Array) {
        self.source = Source::Literal(values);
        self.storage = Storage::Constant;
    }

    pub(super) fn is_trained(&self) -> bool {
        self.learning == Learning::Trained && self.kind.dtype.is_float()
    }

    pub(super) fn is_seed(&self) -> bool {
        matches!(self.source, Source::Seed(_))
    }

    /// Whether it comes from the host for every micro-batch.
    pub(crate) fn is_streamed(&self) -> bool {
        self.storage == Storage::Input
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.kind.dtype.tile_width().bytes(self.kind.len() as u64)
    }
}
