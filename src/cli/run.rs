//! `ipusim run`.

use clap::Args;

use super::options::Options;
use super::progress::ProgressLine;
use super::{Status, output};
use crate::engine;
use crate::error::Result;
use crate::report::{steps, summary};
use crate::simulation::Simulation;

/// Simulate a model or a scenario, and print its profile
#[derive(Args)]
#[command(after_help = "\
Examples:
  ipusim run model.onnx --input x=x.npy --save outputs.npz
  ipusim run model.onnx --dim batch=8 --layout x=rows:0 --cost-only --json")]
pub(super) struct Run {
    #[command(flatten)]
    options: Options,
    /// On a small run, show what each step sends, and the values that it leaves on each tile
    #[arg(long, conflicts_with = "cost_only", help_heading = "Output")]
    steps: bool,
}

/// A run with no outputs if it is cost-only.
pub(super) fn simulate(simulation: &Simulation, cost_only: bool) -> Result<engine::Run> {
    if cost_only {
        Ok(engine::Run { profile: simulation.cost()?, outputs: Vec::new() })
    } else {
        simulation.run()
    }
}

/// A run, and its steps as text.
fn watch(simulation: &Simulation) -> Result<(engine::Run, String)> {
    let (prepared, host) = (simulation.prepare()?, &simulation.host);
    let lowered = prepared.lower(host)?;
    prepared.network.read_weights().map_err(|e| e.at(&simulation.path))?;
    let recording = lowered.program.watch(host).map_err(|e| e.at(&simulation.path))?;
    let run = prepared.run(&lowered, host)?;
    let text = steps::text(&lowered.program, &recording, &run.profile);
    Ok((run, text + "\n"))
}

impl Run {
    pub(super) fn execute(self) -> Result<Status> {
        let (options, progress) = (&self.options, ProgressLine::new());
        let simulation = options.load(&progress)?;
        let expectation = options.expectation(&simulation)?;
        let (engine::Run { profile, outputs }, steps) = if self.steps {
            watch(&simulation)?
        } else {
            (simulate(&simulation, options.cost_only)?, String::new())
        };
        options.write_reports(&[(options.title(), &simulation, &profile)])?;
        drop(progress);
        let verdict = options.use_outputs(&outputs, expectation.as_ref())?;
        if options.json {
            output::print_json(&profile)?;
            options.remark(&steps)?;
            options.remark(&summary::out_of_memory(&profile).unwrap_or_default())?;
        } else {
            output::print(&(steps + &summary::text(&options.title(), &profile, &outputs)))?;
        }
        options.remark(&verdict.text).map(|()| verdict.status.or_fit(&profile))
    }
}
