//! Building loops and branches, which own their bodies.

use super::builder::ProgramBuilder;
use super::control::{Body, Branch, ChoiceId, Control, Frame, FrameId, While, most_runs};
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
    /// Adds the steps of `body`, to be run `trips` times. They are costed once.
    ///
    /// ```
    /// use ipusim::{DType, ProgramBuilder, Target};
    ///
    /// let mut builder = ProgramBuilder::new(Target::named("mk2")?.with_tiles(2)?.with_ipus(2)?);
    /// let here = builder.variable("here", DType::F32, &[8], &"tile:0".parse()?)?;
    /// let there = builder.variable("there", DType::F32, &[8], &"tile:3".parse()?)?;
    /// builder.repeat(1000, |builder| builder.copy(&here, &there))?;
    /// assert_eq!(builder.finish().cost()?.totals.bytes_between_ipus, 32_000);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn repeat(&mut self, trips: u64, body: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.or_undo(|builder| {
            builder.open_body();
            body(builder)?;
            builder.close_loop(trips)
        })
    }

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
        within_limit!(
            most_runs(std::slice::from_ref(&control)) <= MAX_RUNS,
            "a step runs over the limit of {MAX_RUNS} times; use a shorter loop"
        );
        self.program.control.push(control);
        Ok(())
    }

    /// Adds a loop that runs the steps of `body` for as long as the one boolean that `test` gives is
    /// true. The boolean is sent to every tile each time. A run fails after `limit` trips, and a
    /// cost-only run is refused.
    ///
    /// ```
    /// use ipusim::{Array, DType, ProgramBuilder, Target};
    ///
    /// let (mut builder, layout) = (ProgramBuilder::new(Target::named("mk2")?), "tile:0".parse()?);
    /// let go_on = builder.input("go on", Array::new(&[], &[true])?, &layout)?;
    /// let never = builder.variable("never", DType::Bool, &[], &layout)?;
    /// builder.repeat_while("once", 10, |_| Ok(go_on.clone()), |b| b.copy(&never, &go_on))?;
    /// assert_eq!(builder.finish().run()?.profile().totals.supersteps, 2);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn repeat_while(
        &mut self,
        name: &str,
        limit: u64,
        test: impl FnOnce(&mut Self) -> Result<Tensor>,
        body: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.or_undo(|builder| {
            builder.open_body();
            let flag = test(builder)?;
            let flag = builder.tell_every_tile("tell every tile whether to go on", &flag)?;
            // The loop itself reads the flag, after the step that writes it.
            builder.program.variables[flag.index()].frame = FrameId::PROGRAM;
            let test = std::mem::take(&mut builder.program.control);
            body(builder)?;
            let body = builder.close_body();
            let name = name.to_owned();
            builder.program.control.push(Control::While(While { name, test, flag, body, limit }));
            Ok(())
        })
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

    /// A loop that fails leaves none of its steps, rows or outputs behind.
    fn or_undo(&mut self, add: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let steps = self.step_count();
        let ops = self.program.ops.len();
        let outputs = self.program.outputs.len();
        let op = self.op;
        let open = self.open.len();
        add(self).inspect_err(|_| {
            while self.open.len() > open {
                self.close_body();
            }
            self.program.steps.truncate(steps);
            self.program.ops.truncate(ops);
            self.ops_by_row.retain(|_, op| op.0 < ops);
            self.program.outputs.truncate(outputs);
            self.op = op;
        })
    }
}
