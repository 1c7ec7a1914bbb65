//! Building a pipeline, as in PopART's grouped schedule: in each round every stage that has a
//! micro-batch runs, and then all copies between stages share one exchange.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::builder::ProgramBuilder;
use super::control::{Control, FrameId, Pipeline, Rounds, StageControl};
use super::step::StepId;
use crate::error::Result;
use crate::tensor::Tensor;
use crate::tiles::Row;

/// A pipeline that is being built.
#[derive(Debug, Default)]
pub(super) struct OpenPipeline {
    stages: Vec<StageControl>,
    /// For each stage, the tensors that it passes to the next.
    passed: Vec<Vec<Passed>>,
    /// The row that the copies between stages are charged to.
    copies: Option<Arc<Row>>,
}

#[derive(Debug)]
struct Passed {
    source: Tensor,
    /// The next stage reads it here.
    buffer: Tensor,
}

impl ProgramBuilder {
    /// The stages that follow are those of a pipeline.
    pub(crate) fn open_pipeline(&mut self) {
        self.open_body();
    }

    /// The steps that follow are the next stage, which first takes its inputs from the host.
    pub(crate) fn begin_stage(&mut self, ipu: usize) {
        let first = self.step_count();
        self.pipeline.stages.push(StageControl { ipu, steps: first..first, control: Vec::new() });
        self.pipeline.passed.push(Vec::new());
        self.begin_stream_in("take the micro-batch's inputs from the host");
    }

    /// The stage ends by giving these outputs to the host. Each comes with its number.
    pub(crate) fn end_stage(&mut self, outputs: Vec<(usize, Tensor)>) {
        self.stream_out("give the micro-batch's outputs to the host", outputs);
        let stage = self.pipeline.stages.last_mut().expect("a stage has begun");
        stage.steps.end = self.program.steps.len();
        stage.control = std::mem::take(&mut self.program.control);
    }

    /// A variable keeps its values from one round to the next.
    pub(crate) fn keep_between_rounds(&mut self, whole: &Tensor) {
        self.variable_mut(whole).frame = FrameId::PROGRAM;
    }

    /// A tensor of the stage before, as the current stage has it a round later. The copy is charged to
    /// the current row.
    pub(crate) fn received(&mut self, view: &Tensor) -> Result<Tensor> {
        let (source, repeated) = view.without_repeats()?;
        let buffer = self.allocate("a copy", source.dtype(), &self.mapping_here(&source));
        self.keep_between_rounds(&buffer);
        self.pipeline.copies = Some(self.current_row());
        let sender = self.pipeline.stages.len() - 2;
        self.pipeline.passed[sender].push(Passed { source, buffer: buffer.clone() });
        buffer.broadcast(&repeated)?.reshape(view.shape())
    }

    /// Runs the stages on each micro-batch: ramp-up, a steady round that repeats, and ramp-down.
    pub(crate) fn close_pipeline(&mut self) -> Result<()> {
        let open = std::mem::take(&mut self.pipeline);
        let batches = self.program.batches.micro_batches();
        let depth = open.stages.len();
        let mut rounds = Vec::new();
        let mut copy_steps = HashMap::new();
        let mut done = 0;
        while done < batches + depth - 1 {
            let active = (done + 1).saturating_sub(batches)..depth.min(done + 1);
            let count = if active.len() == depth { batches - done } else { 1 };
            let senders = active.start..active.end.min(depth - 1);
            let copies = match copy_steps.get(&senders) {
                Some(&known) => known,
                None => self.pass_on(&open, senders.clone())?,
            };
            copy_steps.insert(senders, copies);
            rounds.push(Rounds { count: count as u64, active, copies });
            done += count;
        }
        let frame = self.close_body().frame;
        self.push_loop(Control::Pipeline(Pipeline { frame, stages: open.stages, rounds }))
    }

    /// The step that copies all that some stages pass on, unless that is nothing.
    fn pass_on(&mut self, open: &OpenPipeline, senders: Range<usize>) -> Result<Option<StepId>> {
        let Some(row) = &open.copies else { return Ok(None) };
        let passed = open.passed[senders].iter().flatten();
        let pairs: Vec<_> = passed.map(|passed| (&passed.source, &passed.buffer)).collect();
        let step = self.step_count();
        self.begin(row, None);
        self.copy_all("pass each stage's tensors to the next", &pairs)?;
        Ok((step < self.step_count()).then(|| StepId::new(step)))
    }
}
