//! Building loops.

use super::builder::ProgramBuilder;
use super::control::{Control, Frame, FrameId, most_runs};
use super::parts::Program;
use crate::error::{Result, ensure, within_limit};
use crate::tensor::{DType, Grain, Mapping, Tensor};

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
            builder.open_loop();
            body(builder)?;
            builder.close_loop(trips)
        })
    }

    /// The steps that follow are the body of a loop. Its temporaries are made anew on each trip.
    pub(crate) fn open_loop(&mut self) {
        let parent = self.frame();
        let next = self.program.steps.len();
        let id = FrameId(self.program.frames.len());
        self.program.frames.push(Frame { parent, steps: next..next });
        self.open.push((id, std::mem::take(&mut self.program.control)));
    }

    pub(crate) fn close_loop(&mut self, trips: u64) -> Result<()> {
        let (frame, body) = self.close_frame();
        within_limit!(
            trips.saturating_mul(most_runs(&body)) <= MAX_RUNS,
            "a step runs over the limit of {MAX_RUNS} times; use a shorter loop"
        );
        self.program.control.push(Control::Repeat { trips, frame, body });
        Ok(())
    }

    fn close_frame(&mut self) -> (FrameId, Vec<Control>) {
        let (id, outer) = self.open.pop().expect("a loop is open");
        self.program.frames[id.0].steps.end = self.program.steps.len();
        (id, std::mem::replace(&mut self.program.control, outer))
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
            builder.open_loop();
            let flag = test(builder)?;
            let flag = builder.tell_every_tile(&flag)?.vars()[0];
            // The loop itself reads the flag, after the step that writes it.
            builder.program.variables[flag.index()].frame = FrameId::PROGRAM;
            let test = std::mem::take(&mut builder.program.control);
            body(builder)?;
            let (frame, body) = builder.close_frame();
            let name = name.to_owned();
            builder.program.control.push(Control::While { name, frame, test, flag, body, limit });
            Ok(())
        })
    }

    fn tell_every_tile(&mut self, flag: &Tensor) -> Result<Tensor> {
        self.check_own(flag)?;
        let kind = flag.kind();
        let tiles = self.tiles();
        ensure!(
            flag.dtype() == DType::Bool && flag.len() == 1,
            "a loop tests one bool, not {kind}"
        );
        let everywhere = Mapping::spread(&[tiles.len()], Grain { size: 1, least: 1 }, tiles, 0);
        self.copied(
            "tell every tile whether to go on",
            &flag.flatten().broadcast(&[tiles.len()])?,
            &everywhere,
        )
    }

    /// A loop that fails leaves none of its steps, rows or outputs behind.
    fn or_undo(&mut self, add: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let Program { steps, ops, outputs, .. } = &self.program;
        let steps = steps.len();
        let ops = ops.len();
        let outputs = outputs.len();
        let op = self.op;
        let open = self.open.len();
        add(self).inspect_err(|_| {
            while self.open.len() > open {
                self.close_frame();
            }
            self.program.steps.truncate(steps);
            self.program.ops.truncate(ops);
            self.rows.retain(|_, row| row.0 < ops);
            self.program.outputs.truncate(outputs);
            self.op = op;
        })
    }
}
