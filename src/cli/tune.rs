//! `ipusim tune`.

use std::path::PathBuf;

use clap::Args;

use super::invocation::Invocation;
use super::options::Options;
use super::progress::ProgressLine;
use super::time_limit::TimeLimit;
use super::{Status, interrupt, output};
use crate::error::Result;

use crate::simulation::Objective;

/// Search a whole model for the best plans, layouts and algorithms
///
/// It chooses how each op is split, which weights stay on the tiles that use them, the layouts of inputs
/// and of the tensors between ops, algorithms, and the cuts between stages. It leaves alone whatever the
/// file or the options fix. The same command gives the same result, unless --time-limit or Ctrl-C ends it.
#[derive(Args)]
#[command(after_help = "\
Examples:
  ipusim tune model.onnx --dim batch=8 --out tuned.toml
  ipusim tune model.onnx --layout x=linear --objective memory --out tuned.toml")]
pub(super) struct TuneCommand {
    #[command(flatten)]
    options: Options,
    /// Write a scenario that reproduces the result
    #[arg(long, value_name = "TUNED.toml", help_heading = "Search")]
    out: Option<PathBuf>,
    /// What to make smallest, among programs that fit: cycles from start to finish, cycles of exchange and sync, or
    /// bytes on the fullest tile
    #[arg(
        long,
        value_name = "cycles|exchange|memory",
        default_value = "cycles",
        help_heading = "Search"
    )]
    objective: Objective,
    /// The most candidates to simulate [default: as many as take the time of a few dozen cost-only
    /// runs, or a few seconds]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000), help_heading = "Search")]
    evaluations: Option<u32>,
    #[command(flatten)]
    time_limit: TimeLimit,
}

impl TuneCommand {
    pub(super) fn execute(self, invocation: &Invocation<'_>) -> Result<Status> {
        let options = &self.options;
        let progress = ProgressLine::new();
        let simulation = self.time_limit.applied_to(options.load(&progress)?);
        let expectation = options.expectation(&simulation)?;
        options.check_scenario_destination(&simulation, self.out.as_deref())?;
        let tuning =
            simulation.tune(self.objective, self.evaluations.map(|count| count as usize))?;
        options.write_reports(invocation, || tuning.report())?;
        let verdict = options.use_outputs_of(&tuning.tuned, expectation.as_ref())?;
        drop(progress);
        match &self.out {
            Some(out) if interrupt::has_come() => output::warn_of_unwritten(out),
            Some(out) => tuning.save(out)?,
            None => {}
        }
        if options.json {
            output::print_json(&tuning)?;
        } else {
            output::print(&tuning.to_string())?;
        }
        options.remark(&verdict.text)?;
        Ok(Status::of(&verdict).or_fit(&tuning.after))
    }
}
