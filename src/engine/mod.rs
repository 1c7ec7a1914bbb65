//! Runs a program superstep by superstep, and adds up what that cost.
//!
//! Values and costs are two passes over the same steps and routes. Only the trip counts of loops
//! that test values flow from one to the other, so a cost-only run equals a full one.

pub(crate) mod close_up;
mod code;
mod costing;
mod cutoff;
mod detail;
mod exchanges;
mod host;
mod inbox;
mod limits;
mod listings;
mod loads;
mod memory;
#[cfg(test)]
mod memory_checker;
#[cfg(test)]
mod memory_tests;
mod remote;
mod schedule;
mod shares;
mod spares;
mod step;
mod store;
mod tally;
#[cfg(test)]
mod tests;
mod timeline;
mod transfers;
mod upload;
mod values;
pub(crate) mod watch;

pub use self::cutoff::CutShort;
pub(crate) use self::cutoff::Cutoff;
#[cfg(feature = "cli")]
pub(crate) use self::cutoff::Interrupt;
use self::exchanges::Exchanges;
pub(crate) use self::host::Host;
pub(crate) use self::host::Progress;
pub(crate) use self::values::Feedback;
use crate::error::{Result, invalid};
use crate::names::suggest;
use crate::profile::{Note, Profile};
use crate::program::Program;
use crate::tensor::Array;
use crate::threads::Threads;

/// The outputs and the profile of a run with values.
///
/// ```
/// let run = ipusim::Simulation::load("examples/top_k.toml")?.dim("classes", 100).run()?;
/// assert!(run.outputs().map(|(name, _)| name).eq(["values", "indices"]));
/// assert_eq!(run.output("values")?.shape(), [16, 8]);
/// assert!(run.profile().memory.fits);
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Run {
    pub(crate) profile: Profile,
    pub(crate) outputs: Vec<(String, Array)>,
}

impl Run {
    /// What the run cost.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// The output with this name.
    pub fn output(&self, name: &str) -> Result<&Array> {
        match self.outputs().find(|&(other, _)| other == name) {
            Some((_, values)) => Ok(values),
            None => {
                let names = self.outputs().map(|(name, _)| name);
                Err(invalid!("there is no output `{name}`; {}", suggest(name, names)))
            }
        }
    }

    /// Every output with its name, in the model's order.
    pub fn outputs(&self) -> impl Iterator<Item = (&str, &Array)> {
        self.outputs.iter().map(|(name, array)| (name.as_str(), array))
    }
}

impl Program {
    /// Runs the program on its values, using all host threads.
    pub fn run(&self) -> Result<Run> {
        self.run_on(&Host::default())
    }

    /// The profile that [`run`](Self::run) would give, without computing or storing any value.
    pub fn cost(&self) -> Result<Profile> {
        self.cost_on(&Host::default())
    }

    pub(crate) fn run_on(&self, host: &Host) -> Result<Run> {
        // Exchanges are planned first, so that one past a limit is refused before any value moves.
        let exchanges = Exchanges::costs(self, host)?;
        let values::Finished { runs, outputs, overflows } = values::run(self, host)?;
        let mut profile = costing::profile(self, &exchanges, &runs)?;
        if !overflows.is_empty() {
            profile.notes.push(Note::Overflow(overflows).to_string());
        }
        Ok(Run { profile, outputs })
    }

    pub(crate) fn cost_on(&self, host: &Host) -> Result<Profile> {
        self.check_counted()?;
        self.guess_on(host)
    }

    /// As [`Self::cost_on`], taking each loop that tests values to run once.
    pub(crate) fn guess_on(&self, host: &Host) -> Result<Profile> {
        costing::profile(self, &Exchanges::costs(self, host)?, &self.counted_runs())
    }

    /// The outputs of a run in which the host answers each iteration. The first is the last iteration's.
    pub(crate) fn converse<'a>(
        &'a self,
        host: &'a Host,
        feedback: Feedback<'a>,
    ) -> Result<Vec<(String, Array)>> {
        Ok(values::run_with(self, host, None, Some(feedback))?.outputs)
    }

    /// The outputs alone.
    pub(crate) fn evaluate(&self) -> Result<Vec<(String, Array)>> {
        Ok(values::run(self, &Host { threads: Threads::ONE, ..Host::default() })?.outputs)
    }
}
