//! The order in which steps run.

use std::ops::Range;
use std::sync::Arc;

use crate::error::{Error, ErrorKind, Result};
use crate::tensor::VarId;

#[derive(Debug)]
pub(crate) enum Control {
    Step(usize),
    Repeat {
        trips: u64,
        frame: FrameId,
        body: Vec<Control>,
    },
    /// Runs `test`, and then `body` and `test` again for as long as `flag` holds true.
    While {
        name: String,
        frame: FrameId,
        test: Vec<Control>,
        flag: VarId,
        body: Vec<Control>,
        limit: u64,
    },
    /// Programs on disjoint IPUs, which last as long as the slowest.
    Concurrent(Vec<Vec<Control>>),
    /// Steps that run from several places, and whose code exists once.
    Call(Arc<[Control]>),
}

/// A loop's body, or the whole program. An inner one has a higher number than those around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FrameId(pub(super) usize);

impl FrameId {
    pub(crate) const PROGRAM: Self = Self(0);
}

pub(super) struct Frame {
    pub(super) parent: FrameId,
    pub(super) steps: Range<usize>,
}

impl Control {
    fn inner(&self) -> Vec<&[Self]> {
        match self {
            Self::Step(_) => Vec::new(),
            Self::Repeat { body, .. } => vec![body],
            Self::Call(body) => vec![body],
            Self::While { test, body, .. } => vec![test, body],
            Self::Concurrent(branches) => branches.iter().map(Vec::as_slice).collect(),
        }
    }

    /// A loop that tests values counts as running once.
    fn trips(&self) -> u64 {
        if let Self::Repeat { trips, .. } = *self { trips } else { 1 }
    }

    /// Adds `times` runs of it to each of its steps.
    pub(crate) fn count_runs(&self, times: u64, runs: &mut [u64]) {
        if let Self::Step(step) = *self {
            runs[step] += times;
        }
        let times = times.saturating_mul(self.trips());
        self.inner().into_iter().flatten().for_each(|item| item.count_runs(times, runs));
    }

    /// Refuses it if its steps depend on values.
    pub(crate) fn check_counted(&self) -> Result<()> {
        match self {
            Self::While { name, .. } => Err(needs_values(name)),
            _ => self.inner().into_iter().flatten().try_for_each(Self::check_counted),
        }
    }

    /// The cycles of one run of it that pass on the clock, and those that its steps take in all.
    pub(crate) fn cycles(&self, of_step: &[u64]) -> (u64, u64) {
        if let Self::Step(step) = *self {
            return (of_step[step], of_step[step]);
        }
        let add = |a: (u64, u64), b: (u64, u64)| (a.0.saturating_add(b.0), a.1.saturating_add(b.1));
        let in_turn =
            |items: &[Self]| items.iter().map(|item| item.cycles(of_step)).fold((0, 0), add);
        let parts = self.inner().into_iter().map(in_turn);
        let (elapsed, total) = match self {
            Self::Concurrent(_) => parts.fold((0, 0), |a, b| (a.0.max(b.0), add(a, b).1)),
            _ => parts.fold((0, 0), add),
        };
        (elapsed.saturating_mul(self.trips()), total.saturating_mul(self.trips()))
    }
}

/// The most times that counted loops run anything inside them.
pub(super) fn most_runs(control: &[Control]) -> u64 {
    let of = |item: &Control| {
        item.trips().saturating_mul(item.inner().into_iter().map(most_runs).max().unwrap_or(1))
    };
    control.iter().map(of).max().unwrap_or(1)
}

/// The refusal of a cost-only run of a loop that tests values.
pub(crate) fn needs_values(name: &str) -> Error {
    let cause = format!(
        "{name} repeats until its values say stop, so it has no cost-only run; run it with values"
    );
    Error::new(ErrorKind::NeedsValues, cause)
}
