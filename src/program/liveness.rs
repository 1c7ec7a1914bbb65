//! When each variable takes up memory.

use std::ops::Range;

use super::batches::{Output, Sent};
use super::control::FrameId;
use super::parts::{Input, Origin, Program, Step};
use crate::tensor::VarId;

/// The variables that come and go at each step. A program with no steps has one moment all the same.
pub(crate) struct Liveness {
    /// The moments at which each variable takes up memory on the tiles.
    pub(crate) ranges: Vec<Range<usize>>,
    pub(crate) born: Vec<Vec<VarId>>,
    pub(crate) dying: Vec<Vec<VarId>>,
    /// For each step, the variables whose values are not needed after it, weights among them.
    pub(crate) spent: Vec<Vec<VarId>>,
    /// For each variable, the innermost loop that it lives and dies within.
    pub(crate) owners: Vec<FrameId>,
}

impl Step {
    fn uses(&self) -> impl Iterator<Item = VarId> + '_ {
        let destinations = self.compute.iter().flat_map(|compute| &compute.destinations);
        let sent = self.sent.iter().flat_map(|output| output.1.vars());
        self.reads().chain(self.writes.iter().chain(destinations).chain(sent).copied())
    }
}

impl Program {
    /// Weights are always live, unless resident copies replace them. Inputs live from the start, or in a
    /// pipeline from their stage, and temporaries from their first use, both until their last. Outputs that
    /// no stage streams live to the end. What a loop shares with the steps around it lives through all of it.
    pub(crate) fn liveness(&self) -> Liveness {
        let moments = self.steps.len().max(1);
        let owners = self.owners();
        let mut ranges = vec![0..0; self.variables.len()];
        let extend = |range: &mut Range<usize>, by: Range<usize>| {
            *range =
                if range.end == 0 { by } else { range.start.min(by.start)..range.end.max(by.end) };
        };
        for (index, step) in self.steps.iter().enumerate() {
            for var in step.uses() {
                let mut frame = step.frame;
                let mut span = index..index + 1;
                while frame != owners[var.index()] {
                    (frame, span) =
                        (self.frames[frame.0].parent, self.frames[frame.0].steps.clone());
                }
                extend(&mut ranges[var.index()], span);
            }
        }
        let mut is_output = vec![false; ranges.len()];
        self.output_variables().for_each(|var| is_output[var.index()] = true);
        let mut spent = vec![Vec::new(); moments];
        let is_replaced = self.replaced_by_copies();
        for (index, (range, variable)) in ranges.iter_mut().zip(&self.variables).enumerate() {
            if is_output[index] {
                extend(range, moments - 1..moments);
            } else if range.end > 0 {
                spent[range.end - 1].push(VarId::new(index));
            }
            match variable.origin {
                Origin::Temporary => {}
                Origin::Results => *range = 0..0,
                Origin::Input(_) if variable.frame == FrameId::PROGRAM => extend(range, 0..1),
                // A pipeline's inputs come with their stage.
                Origin::Input(_) => {}
                Origin::Weight(_) if is_replaced[index] => *range = 0..0,
                Origin::Weight(_) => *range = 0..moments,
            }
        }
        for (index, step) in self.steps.iter().enumerate() {
            let is_its_own = |var: VarId| owners[var.index()] == step.frame;
            let is_spare = |var: VarId| is_its_own(var) && spent[index].contains(&var);
            if let Some(output) =
                self.overwrites(step, is_spare).filter(|&output| is_its_own(output))
            {
                // Until the step is over, the input's memory is the output's.
                let range = &mut ranges[output.index()];
                range.start += usize::from(range.start == index);
            }
        }
        let mut born = vec![Vec::new(); moments];
        let mut dying = vec![Vec::new(); moments];
        for (var, range) in ranges.iter().enumerate().filter(|entry| !entry.1.is_empty()) {
            born[range.start].push(VarId::new(var));
            dying[range.end - 1].push(VarId::new(var));
        }
        Liveness { ranges, born, dying, spent, owners }
    }

    /// The steps inside a loop, which are consecutive.
    pub(crate) fn steps_of(&self, frame: FrameId) -> Range<usize> {
        self.frames[frame.0].steps.clone()
    }

    /// Whether a stage gives an output to the host, so that it need not last.
    pub(crate) fn streams(&self, output: &Output) -> bool {
        self.pipeline.is_some() && output.sent == Sent::ForEachBatch
    }

    fn output_variables(&self) -> impl Iterator<Item = VarId> + '_ {
        self.outputs
            .iter()
            .filter(|output| !self.streams(output))
            .flat_map(|output| output.view.vars())
            .copied()
    }

    fn owners(&self) -> Vec<FrameId> {
        let mut owners: Vec<FrameId> =
            self.variables.iter().map(|variable| variable.frame).collect();
        for step in &self.steps {
            for var in step.uses() {
                let owner = &mut owners[var.index()];
                let mut user = step.frame;
                while *owner != user {
                    let inner = if *owner > user { &mut *owner } else { &mut user };
                    *inner = self.frames[inner.0].parent;
                }
            }
        }
        self.output_variables().for_each(|var| owners[var.index()] = FrameId::PROGRAM);
        owners
    }

    /// The output of an element-wise step that can write over an input that nothing reads later.
    fn overwrites(&self, step: &Step, is_spare: impl Fn(VarId) -> bool) -> Option<VarId> {
        let compute = step.compute.as_ref().filter(|compute| compute.is_element_wise)?;
        let output = step.writes[0];
        let variable = |var: VarId| &self.variables[var.index()];
        let can_give_way = |input: &Input| {
            matches!(*input, Input::Local(var) if variable(var).dtype == variable(output).dtype
                && !matches!(variable(var).origin, Origin::Weight(_))
                && is_spare(var)
                && step.routes.iter().all(|route| !route.source.vars().contains(&var)))
        };
        compute.inputs.iter().any(can_give_way).then_some(output)
    }
}
