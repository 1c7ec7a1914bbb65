//! `ipusim run`.

use clap::Args;

use super::options::Options;
use super::progress::ProgressLine;
use super::{Status, output};
use crate::engine;
use crate::error::Result;
use crate::lower::Simulation;
use crate::report::summary;

/// Simulate a model or a scenario, and print its profile
#[derive(Args)]
#[command(after_help = "\
Examples:
  ipusim run model.onnx --input x=x.npy --save outputs.npz
  ipusim run model.onnx --dim batch=8 --layout x=rows:0 --cost-only --json")]
pub(super) struct Run {
    #[command(flatten)]
    options: Options,
}

/// A run with no outputs if it is cost-only.
pub(super) fn simulate(simulation: &Simulation, cost_only: bool) -> Result<engine::Run> {
    if cost_only {
        Ok(engine::Run { profile: simulation.cost()?, outputs: Vec::new() })
    } else {
        simulation.run()
    }
}

impl Run {
    pub(super) fn execute(self) -> Result<Status> {
        let (options, progress) = (&self.options, ProgressLine::new());
        let (simulation, expectation) = (options.load(&progress)?, options.expectation()?);
        let engine::Run { profile, outputs } = simulate(&simulation, options.cost_only)?;
        options.write_reports(&[(options.title(), &simulation, &profile)])?;
        drop(progress);
        let verdict = options.use_outputs(&outputs, expectation.as_ref())?;
        if options.json {
            output::print_json(&profile)?;
            options.remark(&summary::out_of_memory(&profile).unwrap_or_default())?;
        } else {
            output::print(&summary::text(&options.title(), &profile, &outputs))?;
        }
        options.remark(&verdict.text).map(|()| verdict.status.or_fit(&profile))
    }
}
