//! Building loops and branches, which own their bodies.

use super::builder::ProgramBuilder;
use super::control::{Body, Branch, ChoiceId, Control, Frame, FrameId, most_runs};
use crate::error::{Result, ensure, within_limit};
use crate::tensor::{DType, Grain, Mapping, Tensor, VarId};

/// A body that is being built.
#[derive(Debug)]
pub(super) struct OpenBody {
    frame: FrameId,
    /// The control that came before it.
    outer: Vec<Control>,
}

/// A branch that is being built.
#[derive(Debug)]
pub(super) struct OpenBranch {
    first_step: usize,
    test: Vec<Control>,
    flag: VarId,
    choice: ChoiceId,
    if_true: Option<Body>,
}

/// The most times that a step may run, which keeps every count within 64 bits.
const MAX_RUNS: u64 = 1 << 30;

impl ProgramBuilder {
    /// The innermost body that is being built.
    pub(super) fn frame(&self) -> FrameId {
        self.open.last().map_or(FrameId::PROGRAM, |open| open.frame)
    }

    /// The steps that follow are the body of a loop or of a branch.
    pub(crate) fn open_body(&mut self) {
        let parent = self.frame();
        let next = self.step_count();
        let frame = FrameId(self.program.frames.len());
        self.program.frames.push(Frame { parent, steps: next..next });
        self.open.push(OpenBody { frame, outer: std::mem::take(&mut self.program.control) });
    }

    pub(crate) fn close_body(&mut self) -> Body {
        let OpenBody { frame, outer } = self.open.pop().expect("a body is open");
        self.program.frames[frame.0].steps.end = self.step_count();
        Body { frame, control: std::mem::replace(&mut self.program.control, outer) }
    }

    /// Closes the open body, as a loop of so many trips.
    pub(crate) fn close_loop(&mut self, trips: u64) -> Result<()> {
        let body = self.close_body();
        self.push_loop(Control::Repeat { trips, body })
    }

    /// The steps that follow run only if the one boolean of `condition` is true.
    pub(crate) fn open_branch(&mut self, condition: &Tensor, choice: ChoiceId) -> Result<()> {
        let first_step = self.step_count();
        let before = self.program.control.len();
        let flag = self.tell_every_tile("tell every tile which side to take", condition)?;
        let test = self.program.control.split_off(before);
        self.branches.push(OpenBranch { first_step, test, flag, choice, if_true: None });
        self.open_body();
        Ok(())
    }

    /// The steps that follow run only if the open branch's condition is false.
    pub(crate) fn open_other_side(&mut self) {
        let if_true = self.close_body();
        self.branches.last_mut().expect("a branch is open").if_true = Some(if_true);
        self.open_body();
    }

    pub(crate) fn close_branch(&mut self) {
        let if_false = self.close_body();
        let OpenBranch { first_step, test, flag, choice, if_true } =
            self.branches.pop().expect("a branch is open");
        let if_true = if_true.expect("its first side is closed");
        let steps = first_step..self.step_count();
        self.program.control.push(Control::Branch(Branch {
            test,
            flag,
            choice,
            if_true,
            if_false,
            steps,
        }));
    }

    pub(super) fn push_loop(&mut self, control: Control) -> Result<()> {
        let iterations = self.program.batches.iterations() as u64;
        self.check_runs(most_runs(std::slice::from_ref(&control)).saturating_mul(iterations))?;
        self.program.control.push(control);
        Ok(())
    }

    /// Refuses steps that would run too often, if each trip of the user's open loops ran them `runs` times.
    pub(super) fn check_runs(&self, runs: u64) -> Result<()> {
        let trips = self.by_hand.loops.iter().map(|open| open.counted_trips().max(1));
        within_limit!(
            trips.fold(runs, u64::saturating_mul) <= MAX_RUNS,
            "a step runs over the limit of {MAX_RUNS} times; use a shorter loop"
        );
        Ok(())
    }

    /// Ends the test of a loop, and gives the variable that the loop then reads.
    pub(super) fn tell_whether_to_go_on(&mut self, flag: &Tensor) -> Result<VarId> {
        let flag = self.tell_every_tile("tell every tile whether to go on", flag)?;
        // The loop itself reads the flag, after the step that writes it.
        self.program.variables[flag.index()].frame = FrameId::PROGRAM;
        Ok(flag)
    }

    fn tell_every_tile(&mut self, cause: &'static str, flag: &Tensor) -> Result<VarId> {
        self.check_own(flag)?;
        let kind = flag.kind();
        let tiles = self.tiles();
        ensure!(
            flag.dtype() == DType::Bool && flag.len() == 1,
            "a loop tests one bool, not {kind}"
        );
        let everywhere = Mapping::spread(&[tiles.len()], Grain { size: 1, least: 1 }, tiles, 0);
        let repeated = flag.flatten().broadcast(&[tiles.len()])?;
        Ok(self.copied(cause, &repeated, &everywhere)?.vars()[0])
    }
}
