//! Following a program's control flow on real values.

use std::ops::Range;

use super::host::Host;
use super::listings::Listings;
use super::store::Store;
use super::{limits, step};
use crate::error::{Result, limit};
use crate::program::{
    Action, Body, Branch, Collective, Contents, Control, FrameId, Liveness, Pipeline, Program,
    Sent, StepId, Stream, Values, While,
};
use crate::tensor::{Array, Tensor, VarId};

pub(super) struct Finished {
    /// How often each step can run or, in a loop that tests values, how often it did.
    pub(super) runs: Vec<u64>,
    pub(super) outputs: Vec<(String, Array)>,
    /// The names of the ops in which a result overflowed f16, in the order in which they first did.
    pub(super) overflows: Vec<String>,
}

/// Is shown the values before each run of a step, and again after it.
pub(super) trait Observer {
    fn before(&mut self, step: StepId, store: &mut Store<'_>) -> Result<()>;
    fn after(&mut self, step: StepId, store: &mut Store<'_>) -> Result<()>;
}

/// An input that the host works out from the last iteration's first output.
pub(crate) struct Feedback<'a> {
    pub(crate) input: VarId,
    /// Its values for the next iteration, with a first axis for the micro-batches of all replicas.
    pub(crate) values: Array,
    pub(crate) respond: &'a mut dyn FnMut(&Array) -> Result<Array>,
}

pub(super) fn run(program: &Program, host: &Host) -> Result<Finished> {
    run_with(program, host, None, None)
}

pub(super) fn run_with<'a>(
    program: &'a Program,
    host: &'a Host,
    observer: Option<&'a mut dyn Observer>,
    feedback: Option<Feedback<'a>>,
) -> Result<Finished> {
    let liveness = program.liveness();
    limits::check_host_memory(program, &liveness)?;
    limits::check_work(program)?;
    let replica = |number| Replica {
        number,
        store: Store::new(program, number),
        runs: vec![0; program.steps.len()],
        sent: vec![Vec::new(); program.outputs.len()],
    };
    let mut replicas: Vec<_> = (0..program.batches.replicas()).map(replica).collect();
    let mut machine = Machine {
        program,
        liveness,
        listings: Listings::new(program),
        host,
        observer,
        feedback,
        overflows: Vec::new(),
    };
    for iteration in 0..program.batches.iterations() {
        if iteration > 0 {
            machine.respond(&mut replicas)?;
            machine.forget_the_last_iteration(&mut replicas);
        }
        machine.follow_all(&mut replicas, &program.control, FrameId::PROGRAM)?;
    }

    let mut outputs = Vec::new();
    for (number, output) in program.outputs.iter().enumerate() {
        outputs.push((output.name.clone(), machine.collect_output(&mut replicas, number)?));
    }
    let mut runs = program.counted_runs();
    record_runs(program, &program.control, &replicas, &mut runs);
    Ok(Finished { runs, outputs, overflows: machine.overflows })
}

/// A loop that tests values takes as long as it did on the slowest replica.
fn record_runs(program: &Program, control: &[Control], replicas: &[Replica<'_>], runs: &mut [u64]) {
    for item in control {
        if let Control::While(While { body, .. }) = item {
            for step in program.steps_of(body.frame) {
                runs[step] = replicas.iter().map(|replica| replica.runs[step]).max().unwrap_or(0);
            }
        } else {
            for (part, _) in item.parts() {
                record_runs(program, part, replicas, runs);
            }
        }
    }
}

struct Replica<'a> {
    number: usize,
    store: Store<'a>,
    /// How often each step has run.
    runs: Vec<u64>,
    /// For each output, what the host has taken so far.
    sent: Vec<Vec<Array>>,
}

impl Replica<'_> {
    fn holds_true(&self, flag: VarId) -> bool {
        self.store.bytes(flag)[0] != 0
    }
}

/// All replicas take each step together. An observer is shown the first.
struct Machine<'a> {
    program: &'a Program,
    liveness: Liveness,
    listings: Listings,
    host: &'a Host,
    observer: Option<&'a mut dyn Observer>,
    feedback: Option<Feedback<'a>>,
    overflows: Vec<String>,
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
        let program = self.program;
        for item in control {
            let done = match item {
                &Control::Step(step) => {
                    self.take_step(replicas, step)?;
                    step.index()..step.index() + 1
                }
                Control::Repeat { trips, body } => {
                    for _ in 0..*trips {
                        self.follow_body(replicas, body)?;
                    }
                    program.steps_of(body.frame)
                }
                Control::While(repeated) => {
                    for replica in replicas.chunks_mut(1) {
                        self.repeat_while(replica, repeated)?;
                    }
                    program.steps_of(repeated.body.frame)
                }
                Control::Branch(branch) => {
                    for replica in replicas.chunks_mut(1) {
                        self.take_side(replica, branch)?;
                    }
                    branch.steps.clone()
                }
                Control::Pipeline(pipeline) => {
                    self.pipeline(replicas, pipeline)?;
                    program.steps_of(pipeline.frame)
                }
            };
            self.free(replicas, done, frame);
        }
        Ok(())
    }

    /// The host uses up the output that it responds to.
    fn respond(&mut self, replicas: &mut [Replica<'_>]) -> Result<()> {
        let Some(feedback) = &mut self.feedback else { return Ok(()) };
        let sent: Vec<_> =
            replicas.iter_mut().flat_map(|replica| replica.sent[0].drain(..)).collect();
        feedback.values =
            (feedback.respond)(&Array::stacked(self.program.outputs[0].view.kind(), &sent)?)?;
        Ok(())
    }

    fn forget_the_last_iteration(&self, replicas: &mut [Replica<'_>]) {
        for (index, variable) in self.program.variables.iter().enumerate() {
            if !variable.storage.outlives_the_run() {
                for replica in replicas.iter_mut() {
                    replica.store.free(VarId::new(index));
                }
            }
        }
    }

    fn follow_body(&mut self, replicas: &mut [Replica<'_>], body: &Body) -> Result<()> {
        self.follow_all(replicas, &body.control, body.frame)
    }

    /// Frees those of a frame's variables that these steps are the last to use.
    fn free(&self, replicas: &mut [Replica<'_>], steps: Range<usize>, frame: FrameId) {
        let Liveness { spent, owners, .. } = &self.liveness;
        for &var in spent[steps].iter().flatten().filter(|var| owners[var.index()] == frame) {
            for replica in replicas.iter_mut() {
                replica.store.free(var);
            }
        }
    }

    /// Each replica has its own number of trips, so `replica` is just one.
    fn repeat_while(&mut self, replica: &mut [Replica<'_>], repeated: &While) -> Result<()> {
        let While { name, test, flag, body, limit } = repeated;
        for trip in 0..=*limit {
            self.follow_all(replica, test, body.frame)?;
            if !replica[0].holds_true(*flag) {
                return Ok(());
            }
            if trip < *limit {
                self.follow_body(replica, body)?;
            }
        }
        Err(limit!(
            "{name} has not finished after its limit of {limit} rounds; allow more, or use another algorithm"
        ))
    }

    /// Each replica takes its own side, so `replica` is just one.
    fn take_side(&mut self, replica: &mut [Replica<'_>], branch: &Branch) -> Result<()> {
        // The flag is not the side's own, so it outlasts the test.
        self.follow_all(replica, &branch.test, branch.if_true.frame)?;
        let side =
            if replica[0].holds_true(branch.flag) { &branch.if_true } else { &branch.if_false };
        self.follow_body(replica, side)
    }

    fn pipeline(&mut self, replicas: &mut [Replica<'_>], pipeline: &Pipeline) -> Result<()> {
        let mut round = 0;
        for rounds in &pipeline.rounds {
            for _ in 0..rounds.count {
                for number in rounds.active.clone() {
                    for replica in replicas.iter_mut() {
                        replica.store.micro_batch = round - number;
                    }
                    self.follow_all(replicas, &pipeline.stages[number].control, pipeline.frame)?;
                }
                round += 1;
                if let Some(copies) = rounds.copies {
                    self.take_step(replicas, copies)?;
                }
                // A round takes only some of the pipeline's steps.
                self.free(replicas, self.program.steps_of(pipeline.frame), pipeline.frame);
            }
        }
        Ok(())
    }

    fn take_step(&mut self, replicas: &mut [Replica<'_>], id: StepId) -> Result<()> {
        let program = self.program;
        let step = program.step(id);
        let threads = self.host.threads;
        self.host.go_on()?;
        if let Some(row) = program.row_of(step) {
            self.host.report("running", &row.name, id.index(), program.steps.len());
        }
        self.listings.give_to(step, replicas[0].runs[id.index()]);
        let is_observed = replicas[0].number == 0;
        if is_observed && let Some(observer) = &mut self.observer {
            observer.before(id, &mut replicas[0].store)?;
        }
        for replica in replicas.iter_mut() {
            let done = match &step.action {
                Action::Stream(stream) => {
                    self.stream(replica, stream, replica.runs[id.index()]).map(|()| false)
                }
                _ => step::run(program, step, &mut replica.store, threads),
            };
            let has_overflowed = done.map_err(|error| program.blame(step, error))?;
            if has_overflowed
                && let Some(row) = program.row_of(step)
                && !self.overflows.contains(&row.name)
            {
                self.overflows.push(row.name.clone());
            }
            replica.runs[id.index()] += 1;
        }
        if let Action::Collective(collective) = &step.action {
            pass_round_the_ring(replicas, collective);
        }
        if is_observed && let Some(observer) = &mut self.observer {
            observer.after(id, &mut replicas[0].store)?;
        }
        Ok(())
    }

    /// `earlier` is the number of micro-batches that this step has streamed for the replica.
    fn stream(&self, replica: &mut Replica<'_>, stream: &Stream, earlier: u64) -> Result<()> {
        let threads = self.host.threads;
        match stream {
            Stream::In(inputs) => {
                let batch = self.program.batches.batch(replica.number, earlier as usize);
                for &input in inputs {
                    match self.feedback.as_ref().filter(|feedback| feedback.input == input) {
                        Some(Feedback { values, .. }) => {
                            let own =
                                values.slice(batch.number % self.program.batches.in_an_iteration());
                            let own = Values::known(own.cast(self.program.variable(input).dtype));
                            replica.store.load_from(input, &own, batch, threads)?;
                        }
                        None => replica.store.load(input, batch, threads)?,
                    }
                }
            }
            Stream::Out(outputs) => {
                for (number, view) in outputs {
                    if replica.number == 0
                        || self.program.outputs[*number].sent == Sent::ForEachBatch
                    {
                        replica.sent[*number].push(replica.store.download(view, threads)?);
                    }
                }
            }
        }
        Ok(())
    }

    /// Carried state has an axis for the micro-batches of all replicas, and all else is the first replica's.
    fn download_kept(&self, replicas: &mut [Replica<'_>], view: &Tensor) -> Result<Array> {
        let batches = self.program.batches;
        let is_carried = |&var: &VarId| self.program.variable(var).contents == Contents::Carried;
        if batches.pipeline.or(batches.replicas).is_none() || !view.vars().iter().any(is_carried) {
            return replicas[0].store.download(view, self.host.threads);
        }
        let mut entries = Vec::new();
        for replica in replicas {
            for micro_batch in 0..batches.micro_batches() {
                replica.store.micro_batch = micro_batch;
                entries.push(replica.store.download(view, self.host.threads)?);
            }
        }
        Array::stacked(view.kind(), &entries)
    }

    fn collect_output(&self, replicas: &mut [Replica<'_>], number: usize) -> Result<Array> {
        let output = &self.program.outputs[number];
        if output.sent == Sent::Never {
            return self.download_kept(replicas, &output.view);
        }
        let batches = self.program.batches;
        let (axis, each) = match output.sent {
            Sent::ForEachBatch => (batches.axis(), batches.micro_batches()),
            _ => (batches.iterations, 1),
        };
        let mut by_replica: Vec<_> = replicas
            .iter_mut()
            .map(|replica| std::mem::take(&mut replica.sent[number]).into_iter())
            .collect();
        let mut in_order = Vec::new();
        for _ in 0..batches.iterations() {
            for sent in &mut by_replica {
                in_order.extend(sent.take(each));
            }
        }
        match axis {
            Some(_) => Array::stacked(output.view.kind(), &in_order),
            None => Ok(in_order.swap_remove(0)),
        }
    }
}

/// Each replica has filled the variables from its own tiles, and so holds what its neighbours want.
fn pass_round_the_ring(replicas: &mut [Replica<'_>], collective: &Collective) {
    for (&var, &way) in collective.copies.destinations.iter().zip(&collective.ways) {
        let buffers: Vec<_> =
            replicas.iter_mut().map(|replica| replica.store.take(var, false)).collect();
        for (sender, buffer) in buffers.into_iter().enumerate() {
            replicas[collective.ring.next(sender, way)].store.put(var, buffer);
        }
    }
}
