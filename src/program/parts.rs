//! What a program is made of.

use std::ops::Range;
use std::sync::Arc;

use super::batches::{Batch, Batches, Output};
use super::cache::Cache;
use super::control::{Control, Frame, FrameId};
use crate::error::Error;
use crate::exchange::{Delivery, Route};
use crate::files::Bookmark;
use crate::tensor::{
    Array, DType, Fingerprint, Footprint, Layout, Mapping, Regions, Tensor, TileId, TileRange,
    VarId,
};
use crate::tiles::{Cause, Decision, Estimate, Kernel, Target};

/// A finished program, ready to [`run`](Self::run) or [`cost`](Self::cost).
///
/// See [`ProgramBuilder`](crate::ProgramBuilder) and its [`repeat`](crate::ProgramBuilder::repeat) for examples.
pub struct Program {
    /// One replica's part of the machine.
    pub(crate) target: Target,
    pub(crate) cache: Arc<Cache>,
    pub(crate) ops: Vec<OpLabel>,
    pub(crate) variables: Vec<Variable>,
    /// Each once, in the order in which they first run.
    pub(crate) steps: Vec<Step>,
    pub(crate) control: Vec<Control>,
    pub(super) frames: Vec<Frame>,
    pub(crate) outputs: Vec<Output>,
    pub(crate) batches: Batches,
    pub(crate) pipeline: Option<Pipeline>,
    /// Those that were added by hand, each with the layout that it was given.
    pub(crate) inputs: Vec<(VarId, Layout)>,
}

impl Program {
    /// How often each step runs, taking a loop that tests values to run once.
    pub(crate) fn runs_of_steps(&self) -> Vec<u64> {
        let mut runs = vec![0; self.steps.len()];
        self.control.iter().for_each(|item| item.count_runs(1, &mut runs));
        runs
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Program({} variables, {} steps)", self.variables.len(), self.steps.len())
    }
}

/// A row of the profile, which steps are charged to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OpId(pub(crate) usize);

#[derive(Clone, Debug)]
pub(crate) struct OpLabel {
    pub(crate) name: String,
    pub(crate) op_type: String,
    pub(crate) algorithm: Option<&'static str>,
    pub(crate) tiles: TileRange,
    pub(crate) plan: Vec<Decision>,
}

impl OpLabel {
    pub(crate) fn blame(&self, error: Error) -> Error {
        error.in_op(&self.name, &self.op_type)
    }
}

/// A variable's first values.
#[derive(Clone)]
pub(crate) enum Values {
    /// When a run needs them. One value with no axes fills the variable.
    Made(Arc<dyn Fn(Batch) -> Array + Send + Sync>),
    /// In row-major order. The host holds them only as the tiles do.
    InFile(Bookmark),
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
pub(crate) enum Origin {
    /// Starts as zeros, and is live from its first use.
    Temporary,
    /// What hand-placed vertices write, on its way to their outputs. It has no memory of its own.
    Results,
    /// Comes from the host for every micro-batch.
    Input(Values),
    /// Stays on the tiles between runs.
    Weight(Values),
}

pub(crate) struct Variable {
    pub(crate) name: String,
    pub(crate) dtype: DType,
    pub(crate) mapping: Mapping,
    pub(crate) origin: Origin,
    /// Filled from a view that repeats elements.
    pub(crate) replicated: bool,
    pub(crate) is_optimizer_state: bool,
    /// The loop whose every trip makes it anew, unless it is also used outside.
    pub(super) frame: FrameId,
}

impl Variable {
    pub(crate) fn footprint(&self) -> &Footprint {
        self.mapping.footprint()
    }
}

/// One superstep: an exchange, then on-tile work.
pub(crate) struct Step {
    pub(crate) op: OpId,
    pub(crate) cause: Cause,
    pub(crate) routes: Vec<Route>,
    /// For a copy, each route's destination; for a compute set, the kernel's outputs.
    pub(crate) writes: Vec<VarId>,
    pub(crate) compute: Option<Compute>,
    /// Whether its one route reads the next replica's tiles.
    pub(crate) is_between_replicas: bool,
    /// Whether it is a later pass of a serial split, which as a loop runs the first pass's exchange code.
    pub(crate) reuses_code: bool,
    /// What the product that it starts has to do.
    pub(crate) products: Option<Products>,
    /// The outputs, by number, that the host takes from a stage of a pipeline.
    pub(crate) sent: Vec<(usize, Tensor)>,

    /// The innermost loop that holds it.
    pub(super) frame: FrameId,
}

#[derive(Clone, Copy)]
pub(crate) struct Products {
    /// Multiply-adds.
    pub(crate) count: u64,
    pub(crate) dtype: DType,
}

pub(crate) struct Compute {
    /// Ascending.
    pub(crate) tiles: Arc<[TileId]>,
    pub(crate) inputs: Vec<Input>,
    pub(crate) kernel: Kernel,
    /// Equal for kernels that cost the same on the same tiles, where that is known.
    pub(crate) key: Option<Fingerprint>,
    /// Whether its one output may take the place of an input that lies alike.
    pub(super) is_element_wise: bool,
    /// The variables that its `Origin::Results` go to.
    pub(super) destinations: Vec<VarId>,
}

/// Where a kernel's input comes from.
#[derive(Clone, Copy)]
pub(crate) enum Input {
    /// The tile's share of a variable.
    Local(VarId),
    /// What the next of the step's routes delivers to the tile.
    Delivered,
}

impl Step {
    pub(crate) fn reads(&self) -> impl Iterator<Item = VarId> + '_ {
        self.routes.iter().flat_map(|route| route.source.vars()).copied().chain(self.local_reads())
    }

    /// Shows its kernel's estimate on each of its tiles.
    pub(crate) fn estimates(&self, target: &Target, mut visit: impl FnMut(TileId, &Estimate)) {
        if let Some(Compute { tiles, kernel, .. }) = &self.compute {
            (kernel.estimates)(tiles.len(), target, &mut |site, it| visit(tiles[site], it));
        }
    }

    pub(super) fn local_reads(&self) -> impl Iterator<Item = VarId> + '_ {
        let inputs = self.compute.iter().flat_map(|compute| &compute.inputs);
        inputs.filter_map(|input| match *input {
            Input::Local(var) => Some(var),
            Input::Delivered => None,
        })
    }
}

/// What a kernel reads.
#[derive(Clone)]
pub(crate) struct Operand(pub(super) Source);

#[derive(Clone)]
pub(super) enum Source {
    Local(VarId),
    Routed(Route),
}

impl Operand {
    /// The elements of `tensor` that `mapping` puts on each tile, in the order that it stores them.
    pub(crate) fn like(tensor: &Tensor, mapping: &Mapping) -> Self {
        match tensor.whole_variable() {
            Some(var) if tensor.structure() == mapping.structure() => Self(Source::Local(var)),
            _ => Self::regions(tensor, mapping.holdings()),
        }
    }

    /// As [`Self::like`], for a kernel that repeats a broadcast tensor's elements by itself.
    pub(crate) fn broadcast(tensor: &Tensor, mapping: &Mapping) -> Self {
        Self(Source::Routed(Route::new(tensor.clone(), mapping.holdings(), Delivery::Broadcast)))
    }

    /// Any elements of `tensor` on any tiles.
    pub(crate) fn regions(tensor: &Tensor, wanted: Arc<Regions>) -> Self {
        Self(Source::Routed(Route::new(tensor.clone(), wanted, Delivery::Operand)))
    }

    /// Each tile's own share of a tensor that is a whole variable.
    pub(crate) fn own(tensor: &Tensor) -> Self {
        Self(Source::Local(tensor.whole_variable().expect("the tensor is a whole variable")))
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

pub(crate) struct Pipeline {
    pub(crate) stages: Vec<Stage>,
    pub(crate) rounds: Vec<Rounds>,
}

#[derive(Debug)]
pub(crate) struct Stage {
    pub(crate) ipu: usize,
    /// Its first takes its inputs from the host.
    pub(crate) steps: Range<usize>,
    pub(super) body: Arc<[Control]>,
    /// Each tensor that it passes on, and where the next stage reads it.
    pub(super) passed: Vec<(Tensor, Tensor)>,
}

/// Rounds that follow each other and are alike.
pub(crate) struct Rounds {
    pub(crate) count: usize,
    /// The stages that have a micro-batch.
    pub(crate) active: Range<usize>,
    /// The step that ends each, if they pass anything on.
    pub(crate) copies: Option<usize>,
}
