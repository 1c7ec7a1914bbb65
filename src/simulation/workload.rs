//! What reports, comparisons and the gate take: a model, or a program that was built by hand.

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use super::front::Simulation;
use super::prepared::Values;
use crate::engine::{Host, Run};
use crate::error::Result;
use crate::profile::Profile;
use crate::profile::detail::Detail;
use crate::program::Program;
use crate::threads::Threads;

/// A [`Simulation`] or a [`Program`]. Either converts into one, so both can be explained, drawn,
/// compared and gated. Cloning is cheap.
///
/// ```
/// use ipusim::{DType, ProgramBuilder, Report, Workload};
///
/// let mut builder = ProgramBuilder::default();
/// let here = builder.variable("here", DType::F32, &[8], &"tile:0".parse()?)?;
/// let there = builder.variable("there", DType::F32, &[8], &"tile:3".parse()?)?;
/// builder.begin_op("move");
/// builder.copy(&here, &there)?;
/// let program = Workload::from(builder.finish());
/// assert!(program.explain("move")?.to_string().contains("32 bytes sent"));
/// assert!(Report::new("A copy").with("mine", &program)?.html().contains("move"));
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Workload(pub(crate) Work);

#[derive(Clone, Debug)]
pub(crate) enum Work {
    Model(Box<Simulation>),
    ByHand(HandBuilt),
}

#[derive(Clone)]
pub(crate) struct HandBuilt {
    pub(crate) program: Arc<Program>,
    pub(crate) host: Host,
}

impl std::fmt::Debug for HandBuilt {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.program.fmt(f)
    }
}

impl From<Simulation> for Workload {
    fn from(simulation: Simulation) -> Self {
        Self(Work::Model(Box::new(simulation)))
    }
}

impl From<Program> for Workload {
    fn from(program: Program) -> Self {
        Self(Work::ByHand(HandBuilt { program: Arc::new(program), host: Host::default() }))
    }
}

impl<T: Clone + Into<Workload>> From<&T> for Workload {
    fn from(work: &T) -> Self {
        work.clone().into()
    }
}

impl HandBuilt {
    pub(crate) fn run(&self, values: Values) -> Result<Run> {
        self.host.threads.check()?;
        let Self { program, host } = self;
        if values == Values::Always || (values == Values::IfNeeded && program.needs_values()) {
            program.run_on(host)
        } else {
            Ok(Run { profile: program.cost_on(host)?, outputs: Vec::new() })
        }
    }
}

impl Workload {
    /// As [`Simulation::threads`].
    pub fn threads(mut self, threads: usize) -> Self {
        self.host_mut().threads = Threads::new(threads);
        self
    }

    /// As [`Simulation::stop_when`].
    pub fn stop_when(mut self, flag: Arc<AtomicBool>) -> Self {
        self.host_mut().stop = Some(flag);
        self
    }

    /// Runs every kernel on real values.
    pub fn run(&self) -> Result<Run> {
        Ok(self.observed(Values::Always, false)?.0)
    }

    /// The profile that [`run`](Self::run) would give, without running any kernel or vertex.
    pub fn cost(&self) -> Result<Profile> {
        Ok(self.observed(Values::Never, false)?.0.profile)
    }

    /// Cost-only where that is possible, and otherwise with values.
    pub(crate) fn profile(&self) -> Result<Profile> {
        Ok(self.observed(Values::IfNeeded, false)?.0.profile)
    }

    /// As [`Simulation::observed`].
    pub(crate) fn observed(
        &self,
        values: Values,
        in_detail: bool,
    ) -> Result<(Run, Option<Detail>)> {
        match &self.0 {
            Work::Model(simulation) => simulation.observed(values, in_detail),
            Work::ByHand(built) => {
                let run = built.run(values)?;
                let detail = in_detail.then(|| built.program.detail(&run.profile, &built.host));
                Ok((run, detail.transpose()?))
            }
        }
    }

    pub(crate) fn model(&self) -> Option<&Simulation> {
        let Work::Model(simulation) = &self.0 else { return None };
        Some(simulation)
    }

    /// What messages call it.
    pub(crate) fn name(&self) -> &Path {
        self.model().map_or("the program".as_ref(), |model| &model.path)
    }

    pub(crate) fn host_mut(&mut self) -> &mut Host {
        match &mut self.0 {
            Work::Model(simulation) => &mut simulation.host,
            Work::ByHand(built) => &mut built.host,
        }
    }
}
