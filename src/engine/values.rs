//! Following a program's control flow on real values.

use super::host::Host;
use super::store::Store;
use super::{limits, step};
use crate::error::{Result, limit};
use crate::program::{Control, FrameId, Liveness, Program};
use crate::tensor::Array;

pub(super) struct Finished {
    /// How often each step ran.
    pub(super) runs: Vec<u64>,
    pub(super) outputs: Vec<(String, Array)>,
}

/// Is shown the values before each run of a step, and again after it.
pub(super) trait Observer {
    fn before(&mut self, step: usize, store: &mut Store<'_>) -> Result<()>;
    fn after(&mut self, step: usize, store: &mut Store<'_>) -> Result<()>;
}

pub(super) fn run(program: &Program, host: &Host) -> Result<Finished> {
    run_observed(program, host, None)
}

pub(super) fn run_observed<'a>(
    program: &'a Program,
    host: &'a Host,
    observer: Option<&'a mut dyn Observer>,
) -> Result<Finished> {
    let liveness = program.liveness();
    limits::check_host_memory(program, &liveness)?;
    limits::check_work(program)?;
    let (store, runs) = (Store::new(program), vec![0; program.steps.len()]);
    let mut machine = Machine { program, liveness, host, store, runs, observer };
    machine.follow_all(&program.control, FrameId::PROGRAM)?;
    let download = |(name, view): &(String, _)| {
        Ok((name.clone(), machine.store.download(view, host.threads)?))
    };
    let outputs = program.outputs.iter().map(download).collect::<Result<_>>()?;
    Ok(Finished { runs: machine.runs, outputs })
}

struct Machine<'a> {
    program: &'a Program,
    liveness: Liveness,
    host: &'a Host,
    store: Store<'a>,
    runs: Vec<u64>,
    observer: Option<&'a mut dyn Observer>,
}

impl Machine<'_> {
    /// The host lets go of each of the frame's variables as soon as it can, so a loop's start every trip
    /// as zeros.
    fn follow_all(&mut self, control: &[Control], frame: FrameId) -> Result<()> {
        for item in control {
            self.follow(item, frame)?;
            let done = match *item {
                Control::Step(step) => step..step + 1,
                Control::Repeat { frame, .. } | Control::While { frame, .. } => {
                    self.program.steps_of(frame)
                }
                Control::Concurrent(_) => 0..0,
            };
            let Liveness { spent, owners, .. } = &self.liveness;
            let own = spent[done].iter().flatten().filter(|var| owners[var.index()] == frame);
            own.for_each(|&var| self.store.free(var));
        }
        Ok(())
    }

    fn follow(&mut self, item: &Control, frame: FrameId) -> Result<()> {
        match item {
            &Control::Step(index) => {
                let step = &self.program.steps[index];
                let op = &self.program.ops[step.op.0];
                self.host.report("running", &op.name, index, self.runs.len());
                self.runs[index] += 1;
                self.observer.iter_mut().try_for_each(|o| o.before(index, &mut self.store))?;
                step::run(self.program, step, &mut self.store, self.host.threads)
                    .map_err(|error| op.blame(error))?;
                self.observer.iter_mut().try_for_each(|o| o.after(index, &mut self.store))
            }
            Control::Concurrent(branches) => {
                branches.iter().try_for_each(|branch| self.follow_all(branch, frame))
            }
            Control::Repeat { trips, frame, body } => {
                (0..*trips).try_for_each(|_| self.follow_all(body, *frame))
            }
            Control::While { name, frame, test, flag, body, limit } => {
                for trip in 0..=*limit {
                    self.follow_all(test, *frame)?;
                    if self.store.bytes(*flag)[0] == 0 {
                        return Ok(());
                    }
                    if trip < *limit {
                        self.follow_all(body, *frame)?;
                    }
                }
                Err(limit!(
                    "{name} has not finished after its limit of {limit} rounds; allow more, or use another algorithm"
                ))
            }
        }
    }
}
