//! When each variable takes up memory.

use std::ops::Range;

use super::{Control, Origin, Program};
use crate::tensor::VarId;

/// The variables that come and go at each step. A program with no steps has one moment all the same.
pub(crate) struct Liveness {
    /// The moments at which each variable is live.
    pub(crate) ranges: Vec<Range<usize>>,
    pub(crate) born: Vec<Vec<VarId>>,
    pub(crate) dying: Vec<Vec<VarId>>,
}

impl Program {
    /// Weights are always live. Inputs live from the start and temporaries from their first use,
    /// both until their last; outputs live to the end. Whatever a loop uses lives through all of it.
    pub(crate) fn liveness(&self) -> Liveness {
        let moments = self.steps.len().max(1);
        let first = |origin: &Origin| match origin {
            Origin::Temporary => 0..0,
            Origin::Input(_) => 0..1,
            Origin::Weight(_) => 0..moments,
        };
        let mut ranges: Vec<_> = self.variables.iter().map(|v| first(&v.origin)).collect();
        let mut extend = |var: VarId, by: Range<usize>| {
            let range = &mut ranges[var.index()];
            *range =
                if range.end == 0 { by } else { range.start.min(by.start)..range.end.max(by.end) };
        };
        for steps in self.control.iter().filter_map(Control::steps) {
            for step in &self.steps[steps.clone()] {
                step.reads()
                    .chain(step.writes.iter().copied())
                    .for_each(|v| extend(v, steps.clone()));
            }
        }
        for &var in self.outputs.iter().flat_map(|output| output.1.vars()) {
            extend(var, moments - 1..moments);
        }
        let (mut born, mut dying) = (vec![Vec::new(); moments], vec![Vec::new(); moments]);
        for (var, range) in ranges.iter().enumerate().filter(|entry| entry.1.end > 0) {
            born[range.start].push(VarId::new(var));
            dying[range.end - 1].push(VarId::new(var));
        }
        Liveness { ranges, born, dying }
    }
}

impl Control {
    /// The steps inside it, which are consecutive.
    pub(crate) fn steps(&self) -> Option<Range<usize>> {
        let span = |items: &mut dyn Iterator<Item = &Self>| {
            items.filter_map(Self::steps).reduce(|first, last| first.start..last.end)
        };
        match self {
            &Self::Step(step) => Some(step..step + 1),
            Self::Repeat { body, .. } => span(&mut body.iter()),
            Self::While { test, body, .. } => span(&mut test.iter().chain(body)),
        }
    }
}
