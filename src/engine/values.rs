//! Following a program's control flow on real values.

use super::store::Store;
use super::{Host, limits, step};
use crate::error::{Result, limit};
use crate::program::{Control, Program};
use crate::tensor::{Array, VarId};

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
    let mut machine = Machine { program, host, store, runs, observer };
    let mut unread = last_reads(program);
    for item in &program.control {
        machine.follow(item)?;
        for step in item.steps().into_iter().flatten() {
            std::mem::take(&mut unread[step]).into_iter().for_each(|var| machine.store.free(var));
        }
    }
    let download = |(name, view): &(String, _)| {
        Ok((name.clone(), machine.store.download(view, host.threads)?))
    };
    let outputs = program.outputs.iter().map(download).collect::<Result<_>>()?;
    Ok(Finished { runs: machine.runs, outputs })
}

/// For each step, the variables that the host has no more use for after it. Unlike a tile, the host
/// need not keep weights.
fn last_reads(program: &Program) -> Vec<Vec<VarId>> {
    let mut is_seen = vec![false; program.variables.len()];
    let mut first_sight = |var: &VarId| !std::mem::replace(&mut is_seen[var.index()], true);
    program.outputs.iter().flat_map(|output| output.1.vars()).for_each(|var| _ = first_sight(var));
    let backwards = program.steps.iter().rev();
    let mut last: Vec<Vec<VarId>> = backwards
        .map(|step| {
            step.reads().chain(step.writes.iter().copied()).filter(&mut first_sight).collect()
        })
        .collect();
    last.reverse();
    last
}

struct Machine<'a> {
    program: &'a Program,
    host: &'a Host,
    store: Store<'a>,
    runs: Vec<u64>,
    observer: Option<&'a mut dyn Observer>,
}

impl Machine<'_> {
    fn follow_all(&mut self, control: &[Control]) -> Result<()> {
        control.iter().try_for_each(|item| self.follow(item))
    }

    fn follow(&mut self, item: &Control) -> Result<()> {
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
            Control::Repeat { trips, body } => (0..*trips).try_for_each(|_| self.follow_all(body)),
            Control::While { name, test, flag, body, limit } => {
                for trip in 0..=*limit {
                    self.follow_all(test)?;
                    if self.store.bytes(*flag)[0] == 0 {
                        return Ok(());
                    }
                    if trip < *limit {
                        self.follow_all(body)?;
                    }
                }
                Err(limit!(
                    "{name} has not finished after its limit of {limit} rounds; allow more, or use another algorithm"
                ))
            }
        }
    }
}
