//! The parts of a run that the program has control for: the stages of a pipeline, and the work before
//! and after it that each IPU does alone.

use crate::error::{Result, ensure};
use crate::graph::{Label, Network, Phase};
use crate::program::{ProgramBuilder, Sent};
use crate::tensor::Tensor;

pub(super) struct Parts<'a> {
    network: &'a Network,
    /// The one in hand.
    part: (Phase, usize),
    first_step: usize,
}

impl<'a> Parts<'a> {
    pub(super) fn new(network: &'a Network) -> Self {
        Self { network, part: (Phase::Share, 0), first_step: 0 }
    }

    /// Moves on to a node's part, and says whether that is a new one. `begin` opens the node's row.
    pub(super) fn enter(
        &mut self,
        node: &Label,
        builder: &mut ProgramBuilder,
        tensors: &[Option<Tensor>],
        begin: impl Fn(&mut ProgramBuilder),
    ) -> Result<bool> {
        let part = node.part();
        ensure!(part >= self.part, "a `like:` layout makes it wait for a tensor of a later stage");
        let is_new = part != self.part;
        if is_new {
            self.leave(builder, tensors, part.0 == Phase::Forward)?;
        }
        begin(builder);
        if is_new && part.0 == Phase::Forward {
            for &ipu in self.network.stages.iter().take(part.1 + 1).skip(builder.stage_count()) {
                builder.begin_stage(ipu);
                if builder.stage_count() <= part.1 {
                    builder.end_stage(Vec::new());
                }
            }
        }
        if is_new {
            (self.part, self.first_step) = (part, builder.step_count());
        }
        Ok(is_new)
    }

    pub(super) fn finish(
        &self,
        builder: &mut ProgramBuilder,
        tensors: &[Option<Tensor>],
    ) -> Result<()> {
        self.leave(builder, tensors, false)
    }

    fn leave(
        &self,
        builder: &mut ProgramBuilder,
        tensors: &[Option<Tensor>],
        has_more_stages: bool,
    ) -> Result<()> {
        let network = self.network;
        match self.part {
            (Phase::Setup | Phase::Update, _) => builder.overlap_from(self.first_step),
            (Phase::Forward, stage) if builder.stage_count() > 0 => {
                let own = network.outputs.iter().enumerate().filter(|(_, (name, id))| {
                    network.sent(name) == Sent::ForEachBatch
                        && network.maker(*id).is_some_and(|it| it.stage == stage)
                });
                builder.end_stage(
                    own.filter_map(|(number, it)| Some((number, tensors[it.1.0].clone()?)))
                        .collect(),
                );
                if !has_more_stages {
                    builder.close_pipeline()?;
                }
            }
            _ => {}
        }
        Ok(())
    }
}
