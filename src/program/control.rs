//! Loops.

use super::{Control, Program, ProgramBuilder};
use crate::error::{Error, ErrorKind, Result, ensure, within_limit};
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
            let ((), body) = builder.nested(body)?;
            let runs = trips.saturating_mul(most_runs(&body));
            within_limit!(
                runs <= MAX_RUNS,
                "a step runs over the limit of {MAX_RUNS} times; use a shorter loop"
            );
            builder.program.control.push(Control::Repeat { trips, body });
            Ok(())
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
            let (flag, test) = builder.nested(|builder| {
                let flag = test(builder)?;
                builder.tell_every_tile(&flag)
            })?;
            let ((), body) = builder.nested(body)?;
            let (name, flag) = (name.to_owned(), flag.vars()[0]);
            builder.program.control.push(Control::While { name, test, flag, body, limit });
            Ok(())
        })
    }

    fn tell_every_tile(&mut self, flag: &Tensor) -> Result<Tensor> {
        self.check_own(flag)?;
        let (kind, tiles) = (flag.kind(), self.tiles());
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
        let (steps, ops, outputs, op) = (steps.len(), ops.len(), outputs.len(), self.op);
        add(self).inspect_err(|_| {
            self.program.steps.truncate(steps);
            self.program.ops.truncate(ops);
            self.rows.retain(|_, row| row.0 < ops);
            self.program.outputs.truncate(outputs);
            self.op = op;
        })
    }

    fn nested<T>(&mut self, add: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Vec<Control>)> {
        let outer = std::mem::take(&mut self.program.control);
        let result = add(self);
        let inner = std::mem::replace(&mut self.program.control, outer);
        Ok((result?, inner))
    }
}

impl Program {
    /// How often each step runs, taking a loop that tests values to run once.
    pub(crate) fn runs_of_steps(&self) -> Vec<u64> {
        let mut runs = vec![0; self.steps.len()];
        count(&self.control, 1, &mut runs);
        runs
    }

    /// Refuses a program whose steps depend on values.
    pub(crate) fn check_counted(&self) -> Result<()> {
        check_counted(&self.control)
    }
}

fn count(control: &[Control], times: u64, runs: &mut [u64]) {
    for item in control {
        match item {
            &Control::Step(step) => runs[step] = times,
            Control::Repeat { trips, body } => count(body, times.saturating_mul(*trips), runs),
            Control::While { test, body, .. } => {
                count(test, times, runs);
                count(body, times, runs);
            }
        }
    }
}

fn check_counted(control: &[Control]) -> Result<()> {
    control.iter().try_for_each(|item| match item {
        Control::Step(_) => Ok(()),
        Control::Repeat { body, .. } => check_counted(body),
        Control::While { name, .. } => Err(needs_values(name)),
    })
}

/// The most times that counted loops run anything inside them.
fn most_runs(control: &[Control]) -> u64 {
    let of = |item: &Control| match item {
        Control::Step(_) => 1,
        Control::Repeat { trips, body } => trips.saturating_mul(most_runs(body)),
        Control::While { test, body, .. } => most_runs(test).max(most_runs(body)),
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
