//! Variables: where their values come from, and how long they last.

use std::sync::Arc;

use super::batches::Batch;
use super::control::FrameId;
use crate::exchange::Route;
use crate::files::FilePosition;
use crate::tensor::{Array, DType, Footprint, Mapping, Tensor, TileId, Width};

/// How long a value lasts, and what may change it. Graph values and variables each have one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Storage {
    /// The host sends it for every micro-batch.
    Input,
    /// It is loaded with the program, and no step writes it.
    Constant,
    /// It is loaded with the program, steps change it, and it outlives the run.
    State,
    /// It takes memory from its first use to its last.
    Temporary,
    /// It lies in streaming memory, where no tile can read it, and outlives the run.
    Remote,
}

impl Storage {
    /// Whether it stays on the tiles between runs.
    pub(crate) fn is_permanent(self) -> bool {
        matches!(self, Self::Constant | Self::State)
    }

    /// Whether the next run finds it as this one left it.
    pub(crate) fn outlives_the_run(self) -> bool {
        self.is_permanent() || self == Self::Remote
    }
}

/// What a variable holds, where that matters to the account of memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Contents {
    Tensor,
    /// A tensor that was filled from a view that repeats elements.
    Replicated,
    OptimizerState,
    /// A cache, or other state that one iteration leaves for the next.
    Carried,
    /// The copy on the tiles of a weight that lies in streaming memory.
    StreamedWeight,
    /// The host fills or empties it while other tiles compute, so its memory is never free.
    HostBuffer,
    /// Each tile's own copy of the constants that one of its kernels reads.
    ResidentCopy,
    /// An operand that one step received, and that a later step reads again.
    KeptOperand,
    /// What hand-placed vertices write, on its way to their outputs. It has no memory of its own.
    Results,
}

/// A variable's first values.
#[derive(Clone)]
pub(crate) enum Values {
    Zeros,
    /// They are made when a run needs them. One value with no axes fills the variable.
    Made(Arc<dyn Fn(Batch) -> Array + Send + Sync>),
    /// They lie in a file, in row-major order. The host holds them only as the tiles do.
    InFile(FilePosition),
    /// Each tile starts with what this route, from constants, would bring it.
    CopyOf(Route),
}

impl Values {
    pub(crate) fn made(make: impl Fn(Batch) -> Array + Send + Sync + 'static) -> Self {
        Self::Made(Arc::new(make))
    }

    pub(crate) fn known(values: Array) -> Self {
        Self::made(move |_| values.clone())
    }
}

#[derive(Clone)]
pub(crate) struct Variable {
    pub(crate) name: String,
    pub(crate) dtype: DType,
    pub(crate) mapping: Mapping,
    pub(crate) storage: Storage,
    pub(crate) contents: Contents,
    pub(crate) values: Values,
    /// It holds so many tensors, of which a stage sees the one of its micro-batch.
    pub(crate) entries: usize,
    /// The body that makes it anew each time it runs, unless it is also used outside that body.
    pub(crate) frame: FrameId,
}

impl Variable {
    pub(crate) fn footprint(&self) -> &Footprint {
        self.mapping.footprint()
    }

    pub(crate) fn bytes_on(&self, tile: TileId) -> u64 {
        self.width().bytes(self.footprint().addresses(tile).len() as u64)
    }

    /// What one element takes, in all its entries.
    pub(crate) fn width(&self) -> Width {
        Width { bits: self.entries as u64 * self.dtype.tile_width().bits }
    }
}

/// A variable whose slices all lie alike.
#[derive(Clone, Debug)]
pub(crate) struct Stack {
    /// A whole variable, whose first axis numbers the slices.
    pub(crate) whole: Tensor,
    pub(crate) slice: Mapping,
    /// For each of the slice's tiles, the lengths of its blocks. A block's copies lie side by side.
    pub(crate) blocks: Arc<Vec<Vec<usize>>>,
}
