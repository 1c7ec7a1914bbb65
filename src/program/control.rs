//! Loops.

use super::{Control, Program, ProgramBuilder};
use crate::error::{Error, Result, ensure};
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
        let ((), body) = self.nested(body)?;
        self.program.control.push(Control::Repeat { trips, body });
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
    /// let go_on = builder.input("go on", Array::from_bools(&[], &[true])?, &layout)?;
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
        let (flag, test) = self.nested(|builder| {
            let flag = test(builder)?;
            builder.check_own(&flag)?;
            let kind = flag.kind();
            ensure!(
                flag.dtype() == DType::Bool && flag.len() == 1,
                "a loop tests one bool, not {kind}"
            );
            let tiles = builder.tiles();
            let everywhere = Mapping::spread(&[tiles], Grain { size: 1, least: 1 }, tiles, 0);
            builder.copied(
                "tell every tile whether to go on",
                &flag.flatten().broadcast(&[tiles])?,
                &everywhere,
            )
        })?;
        let ((), body) = self.nested(body)?;
        let (name, flag) = (name.to_owned(), flag.vars()[0]);
        self.program.control.push(Control::While { name, test, flag, body, limit });
        Ok(())
    }

    fn nested<T>(&mut self, add: impl FnOnce(&mut Self) -> Result<T>) -> Result<(T, Vec<Control>)> {
        let outer = std::mem::take(&mut self.program.control);
        let result = add(self);
        let inner = std::mem::replace(&mut self.program.control, outer);
        Ok((result?, inner))
    }
}

impl Program {
    /// How often each step runs, if that does not depend on values.
    pub(crate) fn runs_of_steps(&self) -> Result<Vec<u64>> {
        let mut runs = vec![0; self.steps.len()];
        count(&self.control, 1, &mut runs)?;
        Ok(runs)
    }

    /// Refuses counted loops that are past the limit, as a cost-only run does.
    pub(crate) fn check_trips(&self) -> Result<()> {
        match self.runs_of_steps() {
            Err(limit @ Error::Limit(_)) => Err(limit),
            _ => Ok(()),
        }
    }
}

fn count(control: &[Control], times: u64, runs: &mut [u64]) -> Result<()> {
    if times > MAX_RUNS {
        return Err(Error::Limit(format!("a step runs over {MAX_RUNS} times; use a shorter loop")));
    }
    control.iter().try_for_each(|item| match item {
        &Control::Step(step) => {
            runs[step] = times;
            Ok(())
        }
        Control::Repeat { trips, body } => count(body, times.saturating_mul(*trips), runs),
        Control::While { name, .. } => Err(Error::NeedsValues(name.clone())),
    })
}
