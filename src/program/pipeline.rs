//! Building a pipeline, as in PopART's grouped schedule: in each round every stage that has a
//! micro-batch runs, and then all copies between stages share one exchange.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::builder::ProgramBuilder;
use super::control::{Control, FrameId};
use super::parts::{Pipeline, Rounds, Stage};
use crate::error::Result;
use crate::tensor::Tensor;

/// The row of the profile, and its type, that the copies between stages are charged to.
pub(crate) const COPIES: (&str, &str) = ("pipeline/copies", "IpuCopy");

impl ProgramBuilder {
    /// How many stages the pipeline that is being built has so far.
    pub(crate) fn stage_count(&self) -> usize {
        self.stages.len()
    }

    /// The steps that follow are the next stage, which is the first if no pipeline is being built.
    pub(crate) fn begin_stage(&mut self, ipu: usize) {
        if self.stages.is_empty() {
            self.open_loop();
        }
        let first = self.program.steps.len();
        self.stages.push(Stage {
            ipu,
            steps: first..first,
            body: Arc::new([]),
            passed: Vec::new(),
        });
        self.push("take the micro-batch's inputs from the host", Vec::new(), Vec::new(), None);
    }

    /// Has the host fill an input anew whenever the stage in hand begins.
    pub(crate) fn stream_in(&mut self, input: &Tensor) {
        let stage = self.stages.last().expect("a stage has begun");
        let var = input.vars()[0];
        let first = &mut self.program.steps[stage.steps.start];
        first.writes.push(var);
        self.program.variables[var.index()].frame = first.frame;
    }

    /// `sent` are the outputs that it gives, by number.
    pub(crate) fn end_stage(&mut self, sent: Vec<(usize, Tensor)>) {
        if !sent.is_empty() {
            self.push("give the micro-batch's outputs to the host", Vec::new(), Vec::new(), None)
                .sent = sent;
        }
        let stage = self.stages.last_mut().expect("a stage has begun");
        stage.steps.end = self.program.steps.len();
        stage.body = std::mem::take(&mut self.program.control).into();
    }

    /// A variable keeps its values from one round to the next.
    pub(crate) fn keep_between_rounds(&mut self, whole: &Tensor) {
        self.program.variables[whole.vars()[0].index()].frame = FrameId::PROGRAM;
    }

    /// A tensor of the stage before, as the stage in hand has it a round later.
    pub(crate) fn received(&mut self, view: &Tensor) -> Result<Tensor> {
        let (once, repeated) = view.without_repeats()?;
        let buffer = self.allocate("a copy", once.dtype(), &self.mapping_here(&once));
        self.keep_between_rounds(&buffer);
        let sender = self.stages.len() - 2;
        self.stages[sender].passed.push((once, buffer.clone()));
        buffer.broadcast(&repeated)?.reshape(view.shape())
    }

    /// Runs the stages on each micro-batch: ramp-up, a steady round that repeats, and ramp-down.
    pub(crate) fn close_pipeline(&mut self) -> Result<()> {
        let stages = std::mem::take(&mut self.stages);
        let frame = self.frame();
        let batches = self.program.batches.micro_batches();
        let depth = stages.len();
        let mut rounds = Vec::new();
        let mut steps = HashMap::new();
        let mut control = Vec::new();
        let mut done = 0;
        while done < batches + depth - 1 {
            let active = (done + 1).saturating_sub(batches)..depth.min(done + 1);
            let count = if active.len() == depth { batches - done } else { 1 };
            let senders = active.start..active.end.min(depth - 1);
            let copies = match steps.get(&senders) {
                Some(&known) => known,
                None => self.pass_on(&stages[senders.clone()])?,
            };
            steps.insert(senders, copies);
            let calls =
                stages[active.clone()].iter().map(|it| (it.ipu, Control::Call(it.body.clone())));
            let body = [by_ipu(calls)].into_iter().chain(copies.map(Control::Step)).collect();
            control.push(Control::Repeat { trips: count as u64, frame, body });
            rounds.push(Rounds { count, active, copies });
            done += count;
        }
        self.program.control = control;
        self.program.pipeline = Some(Pipeline { stages, rounds });
        self.close_loop(1)
    }

    /// The step that copies all that some stages pass on, unless that is nothing.
    fn pass_on(&mut self, senders: &[Stage]) -> Result<Option<usize>> {
        let passed = senders.iter().flat_map(|stage| &stage.passed);
        let pairs: Vec<_> = passed.map(|(from, to)| (from, to)).collect();
        let step = self.program.steps.len();
        if !pairs.is_empty() {
            self.begin(COPIES.0, COPIES.1, None);
            self.copy_all("pass each stage's tensors to the next", &pairs)?;
        }
        Ok((step < self.program.steps.len()).then_some(step))
    }

    pub(crate) fn step_count(&self) -> usize {
        self.program.steps.len()
    }

    /// Lets each IPU get on with its own of the steps from `first` on, which are in no loop and do not
    /// wait for each other's IPUs. They stay in turn if an op of theirs lies on several.
    pub(crate) fn overlap_from(&mut self, first: usize) {
        let program = &self.program;
        let chip = self.program.target.tiles;
        let own = |step: usize| {
            let ipu = program.ops[program.steps[step].op.0].tiles.ipu(chip)?;
            Some((ipu, Control::Step(step)))
        };
        if let Some(steps) = (first..program.steps.len()).map(own).collect::<Option<Vec<_>>>() {
            let control = &mut self.program.control;
            control.truncate(control.len() - steps.len());
            control.push(by_ipu(steps.into_iter()));
        }
    }
}

/// What is on one IPU runs in turn.
fn by_ipu(items: impl Iterator<Item = (usize, Control)>) -> Control {
    let mut programs: BTreeMap<usize, Vec<Control>> = BTreeMap::new();
    items.for_each(|(ipu, item)| programs.entry(ipu).or_default().push(item));
    Control::Concurrent(programs.into_values().collect())
}
