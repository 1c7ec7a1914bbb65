//! Following a program's control flow on real values.

use std::ops::Range;

use super::host::Host;
use super::listings::Listings;
use super::store::Store;
use super::{limits, step};
use crate::error::{Result, limit};
use crate::program::{Control, FrameId, Liveness, Program};
use crate::program::{Output, Sent};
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
    let replica = |number| Replica {
        store: Store::new(program, number),
        runs: vec![0; program.steps.len()],
        sent: vec![Vec::new(); program.outputs.len()],
    };
    let mut replicas: Vec<_> = (0..program.batches.replicas()).map(replica).collect();
    let mut machine =
        Machine { program, liveness, listings: Listings::new(program), host, observer };
    machine.follow_all(&mut replicas, &program.control, FrameId::PROGRAM)?;
    let download = |(number, output): (usize, &Output)| {
        Ok((output.name.clone(), machine.download(&mut replicas, number)?))
    };
    let outputs = program.outputs.iter().enumerate().map(download).collect::<Result<_>>()?;
    // A loop that tests values takes as long as it does on the slowest replica.
    let most = |step: usize| replicas.iter().map(|replica| replica.runs[step]).max().unwrap_or(0);
    Ok(Finished { runs: (0..program.steps.len()).map(most).collect(), outputs })
}

struct Replica<'a> {
    store: Store<'a>,
    runs: Vec<u64>,
    /// For each output, what the stages have given so far.
    sent: Vec<Vec<Array>>,
}

/// All replicas take each step together. An observer is shown the first.
struct Machine<'a> {
    program: &'a Program,
    liveness: Liveness,
    listings: Listings,
    host: &'a Host,
    observer: Option<&'a mut dyn Observer>,
}

impl Machine<'_> {
    /// The host lets go of each of the frame's variables as soon as it can, so that those of a loop
    /// are zeros at the start of every trip.
    fn follow_all(
        &mut self,
        replicas: &mut [Replica<'_>],
        control: &[Control],
        frame: FrameId,
    ) -> Result<()> {
        for item in control {
            self.follow(replicas, item, frame)?;
            let done = match *item {
                Control::Step(step) => step..step + 1,
                Control::Repeat { frame, .. } | Control::While { frame, .. } => {
                    self.program.steps_of(frame)
                }
                Control::Concurrent(_) | Control::Call(_) => 0..0,
            };
            self.free(replicas, done, frame);
        }
        Ok(())
    }

    /// Frees those of a frame's variables that these steps are the last to use.
    fn free(&self, replicas: &mut [Replica<'_>], steps: Range<usize>, frame: FrameId) {
        let Liveness { spent, owners, .. } = &self.liveness;
        for &var in spent[steps].iter().flatten().filter(|var| owners[var.index()] == frame) {
            replicas.iter_mut().for_each(|replica| replica.store.free(var));
        }
    }

    fn follow(
        &mut self,
        replicas: &mut [Replica<'_>],
        item: &Control,
        frame: FrameId,
    ) -> Result<()> {
        match item {
            &Control::Step(index) => self.take_step(replicas, index),
            Control::Call(body) => self.follow_all(replicas, body, frame),
            Control::Concurrent(branches) => {
                branches.iter().try_for_each(|branch| self.follow_all(replicas, branch, frame))
            }
            Control::Repeat { trips, frame, body } => (0..*trips).try_for_each(|_| {
                self.follow_all(replicas, body, *frame)?;
                // A round of a pipeline takes only some of its frame's steps.
                self.free(replicas, self.program.steps_of(*frame), *frame);
                Ok(())
            }),
            Control::While { name, frame, test, flag, body, limit } => replicas.chunks_mut(1).try_for_each(|one| {
                for trip in 0..=*limit {
                    self.follow_all(one, test, *frame)?;
                    if one[0].store.bytes(*flag)[0] == 0 {
                        return Ok(());
                    }
                    if trip < *limit {
                        self.follow_all(one, body, *frame)?;
                    }
                }
                Err(limit!(
                    "{name} has not finished after its limit of {limit} rounds; allow more, or use another algorithm"
                ))
            }),
        }
    }

    fn take_step(&mut self, replicas: &mut [Replica<'_>], index: usize) -> Result<()> {
        let step = &self.program.steps[index];
        let threads = self.host.threads;
        let op = &self.program.ops[step.op.0];
        self.host.go_on()?;
        self.host.report("running", &op.name, index, self.program.steps.len());
        self.listings.give_to(step, replicas[0].runs[index]);
        let mut observer = self.observer.as_mut().filter(|_| replicas[0].store.is_first());
        observer.iter_mut().try_for_each(|it| it.before(index, &mut replicas[0].store))?;
        for Replica { store, runs, sent } in replicas.iter_mut() {
            runs[index] += 1;
            step::run(self.program, step, store, threads).map_err(|error| op.blame(error))?;
            for (number, view) in &step.sent {
                sent[*number].push(store.download(view, threads)?);
            }
        }
        // Each has filled its variable from its own tiles, and so holds what the one before it wants.
        for &var in step.writes.iter().filter(|_| step.is_between_replicas) {
            let mut buffers: Vec<_> =
                replicas.iter_mut().map(|it| it.store.take(var, false)).collect();
            buffers.rotate_left(1);
            replicas.iter_mut().zip(buffers).for_each(|(it, buffer)| it.store.put(var, buffer));
        }
        observer.iter_mut().try_for_each(|it| it.after(index, &mut replicas[0].store))
    }

    fn download(&self, replicas: &mut [Replica<'_>], number: usize) -> Result<Array> {
        let output = &self.program.outputs[number];
        let threads = self.host.threads;
        if output.sent != Sent::ForEachBatch || self.program.batches.axis().is_none() {
            return replicas[0].store.download(&output.view, threads);
        }
        let mut batches = Vec::new();
        for replica in replicas {
            batches.append(&mut replica.sent[number]);
            if !self.program.streams(output) {
                batches.push(replica.store.download(&output.view, threads)?);
            }
        }
        Array::stacked(output.view.kind(), &batches)
    }
}
