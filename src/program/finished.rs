//! A finished program.

use std::ops::Range;
use std::sync::Arc;

use super::batches::{Batches, Output, Samples};
use super::cache::Cache;
use super::control::{Control, Frame, FrameId};
use super::step::{Step, StepId};
use super::variable::{Contents, Storage, Values, Variable};
use crate::error::Error;
use crate::tensor::{Array, Layout, Tensor, TileRange, VarId};
use crate::tiles::{Decision, Row, Target};

/// A finished program, ready to [`run`](Self::run) or [`cost`](Self::cost).
///
/// See [`ProgramBuilder`](crate::ProgramBuilder) and its [`repeat`](crate::ProgramBuilder::repeat) for examples.
#[derive(Clone)]
pub struct Program {
    /// One replica's part of the machine.
    pub(crate) target: Target,
    pub(crate) cache: Arc<Cache>,
    /// In the order of the profile.
    pub(crate) ops: Vec<LoweredOp>,
    pub(crate) variables: Vec<Variable>,
    /// Each step is here once, in the order in which they first run. The first takes the inputs from
    /// the host, and the last gives it the outputs.
    pub(crate) steps: Vec<Step>,
    pub(crate) control: Vec<Control>,
    pub(super) frames: Vec<Frame>,
    pub(crate) outputs: Vec<Output>,
    pub(crate) batches: Batches,
    pub(crate) samples: Samples,
    pub(crate) declared: Vec<Declared>,
}

/// A variable that was added by hand, with the layout that it was given.
#[derive(Clone)]
pub(crate) struct Declared {
    pub(crate) view: Tensor,
    pub(crate) layout: Layout,
}

/// An op's place among those of a program, and so in its profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct OpId(pub(crate) usize);

/// A row of the profile, and how it was lowered.
#[derive(Clone, Debug)]
pub(crate) struct LoweredOp {
    pub(crate) row: Arc<Row>,
    pub(crate) algorithm: Option<&'static str>,
    pub(crate) tiles: TileRange,
    pub(crate) plan: Vec<Decision>,
}

impl Program {
    /// The inputs and weights that were added by hand.
    pub(crate) fn given_by_hand(&self) -> impl Iterator<Item = (&Variable, &Declared)> {
        let all =
            self.declared.iter().map(|declared| (self.variable(declared.view.vars()[0]), declared));
        all.filter(|(variable, _)| variable.storage != Storage::Temporary)
    }

    /// The variable that the host fills with the input of this name.
    pub(crate) fn input(&self, name: &str) -> Option<VarId> {
        let is_it =
            |variable: &Variable| variable.storage == Storage::Input && variable.name == name;
        self.variables.iter().position(is_it).map(VarId::new)
    }

    /// Has carried state start as another program's outputs show it.
    pub(crate) fn resume_from(&mut self, outputs: &[(String, Array)]) {
        for Output { name, view, .. } in &self.outputs {
            let earlier = outputs.iter().find(|(other, _)| other == name);
            let Some((var, (_, state))) = view.whole_variable().zip(earlier.cloned()) else {
                continue;
            };
            let variable = &mut self.variables[var.index()];
            if variable.contents == Contents::Carried && variable.storage.outlives_the_run() {
                let has_axis = state.shape().len() > view.rank();
                variable.values =
                    Values::made(
                        move |batch| {
                            if has_axis { state.slice(batch.number) } else { state.clone() }
                        },
                    );
            }
        }
    }

    pub(crate) fn step(&self, id: StepId) -> &Step {
        &self.steps[id.index()]
    }

    pub(crate) fn step_ids(&self) -> impl Iterator<Item = StepId> + use<> {
        (0..self.steps.len()).map(StepId::new)
    }

    pub(crate) fn variable(&self, var: VarId) -> &Variable {
        &self.variables[var.index()]
    }

    /// The row that a step is charged to. The host's transfers have none.
    pub(crate) fn row_of(&self, step: &Step) -> Option<&Row> {
        step.op.map(|op| &*self.ops[op.0].row)
    }

    /// Says in which op a step failed.
    pub(crate) fn blame(&self, step: &Step, error: Error) -> Error {
        match self.row_of(step) {
            Some(row) => row.blame(error),
            None => error,
        }
    }

    /// The steps inside a body, which are consecutive.
    pub(crate) fn steps_of(&self, frame: FrameId) -> Range<usize> {
        self.frames[frame.0].steps.clone()
    }
}

impl std::fmt::Debug for Program {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Program({} variables, {} steps)", self.variables.len(), self.steps.len())
    }
}
