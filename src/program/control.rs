//! The order in which steps run.

use std::ops::Range;

use super::finished::Program;
use super::step::StepId;
use crate::error::{Error, ErrorKind, Result};
use crate::tensor::VarId;

/// These run in turn, but an IPU waits for another only where a step needs both.
#[derive(Clone, Debug)]
pub(crate) enum Control {
    Step(StepId),
    Repeat { trips: u64, body: Body },
    While(While),
    Branch(Branch),
    Pipeline(Pipeline),
}

/// What a loop or a branch owns. Its temporaries are made anew each time that it runs.
#[derive(Clone, Debug)]
pub(crate) struct Body {
    pub(crate) frame: FrameId,
    pub(crate) control: Vec<Control>,
}

/// Runs `test`, and then `body` and `test` again for as long as `flag` holds true.
#[derive(Clone, Debug)]
pub(crate) struct While {
    pub(crate) name: String,
    /// It shares the body's frame.
    pub(crate) test: Vec<Control>,
    pub(crate) flag: VarId,
    pub(crate) body: Body,
    /// The most trips that it may take.
    pub(crate) limit: u64,
}

/// Branches with one of these take the same side, as a branch and its gradient do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct ChoiceId(pub(crate) usize);

/// It runs one side, as the boolean in `flag` says, and is costed as the dearer side.
#[derive(Clone, Debug)]
pub(crate) struct Branch {
    /// These steps tell every tile the flag.
    pub(crate) test: Vec<Control>,
    pub(crate) flag: VarId,
    pub(crate) choice: ChoiceId,
    pub(crate) if_true: Body,
    pub(crate) if_false: Body,
    /// Those of the test and of both sides.
    pub(crate) steps: Range<usize>,
}

/// In round `r`, stage `s` has micro-batch `r - s`.
#[derive(Clone, Debug)]
pub(crate) struct Pipeline {
    pub(crate) frame: FrameId,
    pub(crate) stages: Vec<StageControl>,
    pub(crate) rounds: Vec<Rounds>,
}

#[derive(Clone, Debug)]
pub(crate) struct StageControl {
    pub(crate) ipu: usize,
    /// The first of them takes its inputs from the host, and the last gives it its outputs.
    pub(crate) steps: Range<usize>,
    pub(crate) control: Vec<Control>,
}

/// Rounds that follow each other and are alike.
#[derive(Clone, Debug)]
pub(crate) struct Rounds {
    pub(crate) count: u64,
    /// The stages that have a micro-batch.
    pub(crate) active: Range<usize>,
    /// The step that ends each round, if the stages pass anything on.
    pub(crate) copies: Option<StepId>,
}

/// A body, or the whole program. An inner one has a higher number than those around it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct FrameId(pub(super) usize);

impl FrameId {
    pub(crate) const PROGRAM: Self = Self(0);
}

#[derive(Clone)]
pub(super) struct Frame {
    pub(super) parent: FrameId,
    pub(super) steps: Range<usize>,
}

impl Control {
    /// The lists of control that it holds, each with how often one run of it runs that list. A loop
    /// that tests values counts as one trip, and both sides of a branch as taken.
    pub(crate) fn parts(&self) -> Vec<(&[Self], u64)> {
        match self {
            Self::Step(_) => Vec::new(),
            Self::Repeat { trips, body } => vec![(&body.control, *trips)],
            Self::While(While { test, body, .. }) => vec![(test, 1), (&body.control, 1)],
            Self::Branch(Branch { test, if_true, if_false, .. }) => {
                vec![(test, 1), (&if_true.control, 1), (&if_false.control, 1)]
            }
            Self::Pipeline(pipeline) => {
                let stages = pipeline.stages.iter();
                stages.map(|stage| (&stage.control[..], pipeline.micro_batches())).collect()
            }
        }
    }

    /// Adds `times` runs of it to each of its steps.
    fn count_runs(&self, times: u64, runs: &mut [u64]) {
        match self {
            Self::Step(step) => runs[step.index()] += times,
            Self::Pipeline(pipeline) => {
                for rounds in &pipeline.rounds {
                    if let Some(copies) = rounds.copies {
                        runs[copies.index()] += times * rounds.count;
                    }
                }
            }
            _ => {}
        }
        for (part, trips) in self.parts() {
            for item in part {
                item.count_runs(times.saturating_mul(trips), runs);
            }
        }
    }

    /// Refuses it if its steps depend on values.
    fn check_counted(&self) -> Result<()> {
        if let Self::While(While { name, .. }) = self {
            return Err(needs_values(name));
        }
        for inner in self.parts().into_iter().flat_map(|(part, _)| part) {
            inner.check_counted()?;
        }
        Ok(())
    }
}

impl Pipeline {
    fn micro_batches(&self) -> u64 {
        let with_first_stage = self.rounds.iter().filter(|rounds| rounds.active.contains(&0));
        with_first_stage.map(|rounds| rounds.count).sum()
    }
}

impl Program {
    /// The most often that each step can run, taking a loop that tests values to run once.
    pub(crate) fn counted_runs(&self) -> Vec<u64> {
        let mut runs = vec![0; self.steps.len()];
        for item in &self.control {
            item.count_runs(self.batches.iterations() as u64, &mut runs);
        }
        runs
    }

    pub(crate) fn needs_values(&self) -> bool {
        self.check_counted().is_err()
    }

    /// Refuses a program whose steps depend on values.
    pub(crate) fn check_counted(&self) -> Result<()> {
        for control in &self.control {
            control.check_counted()?;
        }
        Ok(())
    }
}

/// The most times that counted loops run anything inside them.
pub(super) fn most_runs(control: &[Control]) -> u64 {
    let parts = control.iter().flat_map(Control::parts);
    parts.map(|(part, trips)| trips.saturating_mul(most_runs(part))).max().unwrap_or(1).max(1)
}

/// The refusal of a cost-only run of a loop that tests values.
pub(crate) fn needs_values(name: &str) -> Error {
    let cause = format!(
        "{name} repeats until its values say stop, so it has no cost-only run; run it with values"
    );
    Error::new(ErrorKind::NeedsValues, cause)
}
