//! The loops that users build, and taking back what a refused call has added.

use super::builder::ProgramBuilder;
use super::control::{Control, While};
use super::finished::{OpId, Program};
use crate::error::{Result, ensure, invalid};
use crate::tensor::{Tensor, VarId};

/// A loop that has begun and not ended.
#[derive(Debug)]
pub(super) struct OpenLoop {
    before: Mark,
    trips: Trips,
}

#[derive(Debug)]
enum Trips {
    Counted(u64),
    While { name: String, limit: u64, test: Vec<Control>, flag: VarId },
}

/// How far a program has grown.
#[derive(Clone, Copy, Debug)]
struct Mark {
    steps: usize,
    control: usize,
    ops: usize,
    outputs: usize,
    op: Option<OpId>,
    open_bodies: usize,
    open_loops: usize,
}

impl OpenLoop {
    /// A loop that tests values counts as one trip.
    pub(super) fn counted_trips(&self) -> u64 {
        if let Trips::Counted(trips) = self.trips { trips } else { 1 }
    }
}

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
            builder.begin_repeat(trips)?;
            body(builder)?;
            builder.end_loop()
        })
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
            builder.begin_while(name, limit, test)?;
            body(builder)?;
            builder.end_loop()
        })
    }

    /// Does what [`Self::repeat`] does, with the steps up to [`Self::end_loop`] as the body.
    pub fn begin_repeat(&mut self, trips: u64) -> Result<()> {
        self.check_runs(trips)?;
        let before = self.mark();
        self.open_body();
        self.by_hand.loops.push(OpenLoop { before, trips: Trips::Counted(trips) });
        Ok(())
    }

    /// Does what [`Self::repeat_while`] does, with the steps up to [`Self::end_loop`] as the body.
    pub fn begin_while(
        &mut self,
        name: &str,
        limit: u64,
        test: impl FnOnce(&mut Self) -> Result<Tensor>,
    ) -> Result<()> {
        let before = self.mark();
        self.or_undo(|builder| {
            builder.open_body();
            let flag = test(builder)?;
            let flag = builder.tell_whether_to_go_on(&flag)?;
            let test = std::mem::take(&mut builder.program.control);
            let trips = Trips::While { name: name.to_owned(), limit, test, flag };
            builder.by_hand.loops.push(OpenLoop { before, trips });
            Ok(())
        })
    }

    /// Ends the innermost loop that has begun.
    pub fn end_loop(&mut self) -> Result<()> {
        let OpenLoop { trips, .. } = self.innermost_loop()?;
        let body = self.close_body();
        self.program.control.push(match trips {
            Trips::Counted(trips) => Control::Repeat { trips, body },
            Trips::While { name, limit, test, flag } => {
                Control::While(While { name, test, flag, body, limit })
            }
        });
        Ok(())
    }

    /// Takes out the innermost loop that has begun, with its steps, rows and outputs.
    pub fn abandon_loop(&mut self) -> Result<()> {
        let OpenLoop { before, .. } = self.innermost_loop()?;
        self.rewind(before);
        Ok(())
    }

    fn innermost_loop(&mut self) -> Result<OpenLoop> {
        self.by_hand.loops.pop().ok_or_else(|| invalid!("no loop has begun"))
    }

    /// The program as it stands. The builder can go on adding to its own.
    pub fn program(&self) -> Result<Program> {
        ensure!(self.open.is_empty(), "a loop has begun and not ended");
        Ok(Self { program: self.program.clone(), ..Self::new(self.target().clone()) }.finish())
    }

    /// A call that fails leaves none of its steps, rows or outputs behind.
    pub(crate) fn or_undo<T>(&mut self, add: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let before = self.mark();
        add(self).inspect_err(|_| self.rewind(before))
    }

    /// As [`Self::or_undo`], for a call that shows nobody its variables unless it succeeds. They go too.
    pub(crate) fn or_forget<T>(&mut self, add: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let variables = self.variable_count();
        self.or_undo(add).inspect_err(|_| {
            self.program.variables.truncate(variables);
            self.stacks.retain(|var, _| var.index() < variables);
        })
    }

    fn mark(&self) -> Mark {
        Mark {
            steps: self.step_count(),
            control: self.program.control.len(),
            ops: self.program.ops.len(),
            outputs: self.program.outputs.len(),
            op: self.op,
            open_bodies: self.open.len(),
            open_loops: self.by_hand.loops.len(),
        }
    }

    fn rewind(&mut self, mark: Mark) {
        while self.open.len() > mark.open_bodies {
            self.close_body();
        }
        self.by_hand.loops.truncate(mark.open_loops);
        self.program.steps.truncate(mark.steps);
        self.program.control.truncate(mark.control);
        self.program.ops.truncate(mark.ops);
        self.ops_by_row.retain(|_, op| op.0 < mark.ops);
        self.program.outputs.truncate(mark.outputs);
        self.op = mark.op;
    }
}
