//! Steps: what the tiles do between two barriers.

use std::sync::Arc;

use super::cache::PlacedKey;
use super::control::FrameId;
use super::finished::OpId;
use crate::exchange::{Delivery, Ring, Route, Way};
use crate::tensor::{DType, Mapping, Regions, Tensor, TileId, VarId};
use crate::tiles::{Cause, Estimate, Kernel, Target};

pub(crate) use crate::tiles::StepId;

#[derive(Clone)]
pub(crate) struct Step {
    /// The host's transfers belong to no op.
    pub(crate) op: Option<OpId>,
    pub(crate) cause: Cause,
    pub(crate) action: Action,
    /// The innermost body that holds it.
    pub(crate) frame: FrameId,
}

#[derive(Clone)]
pub(crate) enum Action {
    Exchange(Exchange),
    Compute(Compute),
    Stream(Stream),
    Remote(RemoteCopy),
    Collective(Collective),
}

/// Copies between views, in one exchange.
#[derive(Clone, Default)]
pub(crate) struct Exchange {
    pub(crate) routes: Vec<Route>,
    /// The variable that each route fills.
    pub(crate) destinations: Vec<VarId>,
}

/// An exchange that brings each tile its operands, and then a kernel on those tiles.
#[derive(Clone)]
pub(crate) struct Compute {
    /// Ascending.
    pub(crate) tiles: Arc<[TileId]>,
    /// One for each input that is [`Input::Delivered`], in their order.
    pub(crate) routes: Vec<Route>,
    pub(crate) inputs: Vec<Input>,
    pub(crate) outputs: Vec<VarId>,
    pub(crate) kernel: Kernel,
    pub(crate) kind: KernelKind,
    /// It is equal for kernels that cost the same on the same tiles, where that is known.
    pub(crate) key: Option<PlacedKey>,
}

/// A transfer between the host and the tiles.
#[derive(Clone)]
pub(crate) enum Stream {
    /// The host fills these variables with the next micro-batch.
    In(Vec<VarId>),
    /// The host takes these outputs, each given with its number among the program's.
    Out(Vec<(usize, Tensor)>),
}

/// A transfer between streaming memory and the tiles. Each route has a remote variable at one end.
#[derive(Clone)]
pub(crate) struct RemoteCopy {
    pub(crate) copies: Exchange,
    /// Whether it fills I/O tiles while the steps before it run. The next step empties them.
    pub(crate) is_ahead: bool,
}

/// Every replica passes variables to its neighbours in a ring, into variables that lie alike.
#[derive(Clone)]
pub(crate) struct Collective {
    pub(crate) ring: Ring,
    pub(crate) copies: Exchange,
    /// Each of the copies has one.
    pub(crate) ways: Vec<Way>,
}

/// Where a kernel's input comes from.
#[derive(Clone)]
pub(crate) enum Input {
    /// It is the tile's share of a variable.
    Local(VarId),
    /// The next of the step's routes delivers it. It may then stay in a variable, for a later step.
    Delivered { kept_in: Option<VarId> },
    /// The kernel repeats the elements of the tile's share of `var`, as `broadcast` would have
    /// delivered them.
    Repeated { var: VarId, broadcast: Route },
}

/// What the accounts of memory and of work must know of a kernel.
#[derive(Clone)]
pub(crate) enum KernelKind {
    Plain,
    /// It may write each element of its one output over the element of an input that lies alike.
    ElementWise,
    /// It starts a product of so many multiply-adds.
    Product {
        macs: u64,
        dtype: DType,
        /// What a tile's matrix unit could do of them in a cycle.
        peak_macs: u64,
    },
    /// It runs hand-placed vertices, whose results then go to these variables.
    Vertices {
        destinations: Vec<VarId>,
        /// Whether the host must run them in turn, on one thread.
        is_serial: bool,
    },
}

impl Exchange {
    /// Adds a copy to a whole variable, which lies as `mapping` says.
    pub(super) fn add(&mut self, source: &Tensor, destination: &Tensor, mapping: &Mapping) {
        self.routes.push(Route::new(source.clone(), mapping.holdings(), Delivery::Copy));
        self.destinations.push(destination.vars()[0]);
    }
}

impl Step {
    pub(crate) fn as_compute(&self) -> Option<&Compute> {
        match &self.action {
            Action::Compute(compute) => Some(compute),
            _ => None,
        }
    }

    /// What it moves between tiles.
    pub(crate) fn routes(&self) -> &[Route] {
        match &self.action {
            Action::Remote(_) => &[],
            _ => self.all_routes(),
        }
    }

    /// Those to and from streaming memory too.
    pub(crate) fn all_routes(&self) -> &[Route] {
        match &self.action {
            Action::Exchange(copies)
            | Action::Remote(RemoteCopy { copies, .. })
            | Action::Collective(Collective { copies, .. }) => &copies.routes,
            Action::Compute(compute) => &compute.routes,
            Action::Stream(_) => &[],
        }
    }

    pub(crate) fn reads(&self) -> impl Iterator<Item = VarId> + '_ {
        let streamed = match &self.action {
            Action::Stream(Stream::Out(outputs)) => &outputs[..],
            _ => &[],
        };
        let routed = self.all_routes().iter().map(|route| &route.source);
        let views = routed.chain(streamed.iter().map(|(_, view)| view));
        let local = self.as_compute().into_iter().flat_map(Compute::local_inputs);
        views.flat_map(Tensor::vars).copied().chain(local)
    }

    pub(crate) fn writes(&self) -> impl Iterator<Item = VarId> + '_ {
        let written = match &self.action {
            Action::Exchange(copies)
            | Action::Remote(RemoteCopy { copies, .. })
            | Action::Collective(Collective { copies, .. }) => &copies.destinations[..],
            Action::Compute(compute) => &compute.outputs,

            Action::Stream(Stream::In(inputs)) => inputs,
            Action::Stream(Stream::Out(_)) => &[],
        };
        let kept = self.as_compute().into_iter().flat_map(Compute::kept_operands);
        written.iter().copied().chain(kept.map(|(_, var)| var))
    }
}

impl Compute {
    pub(crate) fn local_inputs(&self) -> impl Iterator<Item = VarId> + '_ {
        self.inputs.iter().filter_map(|input| match *input {
            Input::Local(var) | Input::Repeated { var, .. } => Some(var),
            Input::Delivered { .. } => None,
        })
    }

    /// Each route whose deliveries stay, with the variable that they stay in.
    pub(crate) fn kept_operands(&self) -> impl Iterator<Item = (&Route, VarId)> {
        let delivered = self.inputs.iter().filter_map(|input| match *input {
            Input::Delivered { kept_in } => Some(kept_in),
            _ => None,
        });
        self.routes.iter().zip(delivered).filter_map(|(route, kept_in)| Some((route, kept_in?)))
    }

    /// Shows its kernel's estimate on each of its tiles.
    pub(crate) fn estimates(&self, target: &Target, mut visit: impl FnMut(TileId, &Estimate)) {
        (self.kernel.estimates)(self.tiles.len(), target, &mut |site, estimate| {
            visit(self.tiles[site], estimate);
        });
    }
}

/// What an op asks for a kernel to read.
#[derive(Clone)]
pub(crate) enum Operand {
    Local(VarId),
    Routed(Route),
}

impl Operand {
    /// The elements of `tensor` that `mapping` puts on each tile, in the order that it stores them.
    pub(crate) fn like(tensor: &Tensor, mapping: &Mapping) -> Self {
        match tensor.whole_variable() {
            Some(var) if tensor.structure() == mapping.structure() => Self::Local(var),
            _ => Self::regions(tensor, mapping.holdings()),
        }
    }

    /// As [`Self::like`], for a kernel that repeats a broadcast tensor's elements by itself.
    pub(crate) fn broadcast(tensor: &Tensor, mapping: &Mapping) -> Self {
        Self::Routed(Route::new(tensor.clone(), mapping.holdings(), Delivery::Broadcast))
    }

    /// Any elements of `tensor` on any tiles.
    pub(crate) fn regions(tensor: &Tensor, wanted: Arc<Regions>) -> Self {
        Self::Routed(Route::new(tensor.clone(), wanted, Delivery::Operand))
    }

    /// Each tile's own share of a tensor that is a whole variable.
    pub(crate) fn own(tensor: &Tensor) -> Self {
        Self::Local(tensor.whole_variable().expect("the tensor is a whole variable"))
    }
}
