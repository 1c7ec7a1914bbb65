//! The parts of a run: the stages of a pipeline, and the periods before and after it.

use crate::error::{Result, ensure};
use crate::graph::{Network, Period, Slot};
use crate::program::{ProgramBuilder, Sent};
use crate::tensor::Tensor;

pub(super) struct Parts<'a> {
    network: &'a Network,
    /// The part that is being lowered, as [`Slot::part`] gives it.
    current: (Period, usize),
    /// The stage that has begun and not ended.
    open_stage: Option<usize>,
}

impl<'a> Parts<'a> {
    pub(super) fn new(network: &'a Network) -> Self {
        Self { network, current: (Period::Share, 0), open_stage: None }
    }

    /// Moves on to the part of a slot, and says whether that is a new one.
    pub(super) fn enter(
        &mut self,
        slot: Slot,
        builder: &mut ProgramBuilder,
        views: &[Option<Tensor>],
    ) -> Result<bool> {
        let part = slot.part();
        ensure!(
            part >= self.current,
            "a `like:` layout makes it wait for a tensor of a later stage"
        );
        if part == self.current {
            return Ok(false);
        }
        self.current = part;
        if slot.period.is_for_each_batch() && !self.network.stages.is_empty() {
            while self.open_stage < Some(slot.stage) {
                self.begin_next_stage(builder, views);
            }
        } else {
            self.close_pipeline(builder, views)?;
        }
        Ok(true)
    }

    fn begin_next_stage(&mut self, builder: &mut ProgramBuilder, views: &[Option<Tensor>]) {
        match self.open_stage {
            Some(stage) => builder.end_stage(self.outputs_of(stage, views)),
            None => builder.open_pipeline(),
        }
        let next = self.open_stage.map_or(0, |stage| stage + 1);
        builder.begin_stage(self.network.stages[next]);
        self.open_stage = Some(next);
    }

    /// Ends the pipeline, if one is open.
    pub(super) fn close_pipeline(
        &mut self,
        builder: &mut ProgramBuilder,
        views: &[Option<Tensor>],
    ) -> Result<()> {
        let Some(stage) = self.open_stage.take() else { return Ok(()) };
        builder.end_stage(self.outputs_of(stage, views));
        builder.close_pipeline()
    }

    /// Those that a stage gives to the host for each micro-batch, with their numbers.
    fn outputs_of(&self, stage: usize, views: &[Option<Tensor>]) -> Vec<(usize, Tensor)> {
        let mut own = Vec::new();
        for (number, output) in self.network.outputs.iter().enumerate() {
            let is_made_here =
                self.network.maker(output.id).is_some_and(|maker| maker.slot.stage == stage);
            if let Some(view) = &views[output.id.0]
                && is_made_here
                && output.sent == Sent::ForEachBatch
            {
                own.push((number, view.clone()));
            }
        }
        own
    }
}
