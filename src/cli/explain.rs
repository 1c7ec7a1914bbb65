//! `ipusim explain`.

use std::io::IsTerminal;
use std::path::PathBuf;

use clap::Args;

use super::invocation::Invocation;
use super::options::Options;
use super::progress::ProgressLine;
use super::{Status, output};
use crate::answers::Report;

use crate::error::{Result, invalid};
use crate::model::layout_file;
use crate::report::explain::Subject;
use crate::report::summary;
use crate::simulation::Values;

/// Show where a tensor lies and why, or the steps and arithmetic behind an op's cycles
#[derive(Args)]
#[command(after_help = "\
Examples:
  ipusim explain model.onnx x --layout x=rows:0
  ipusim explain model.onnx x --save-layout x.json
  ipusim explain model.onnx op:sort --cost-only --json")]
pub(super) struct ExplainCommand {
    #[command(flatten)]
    options: Options,
    /// A tensor or an op; tensor:NAME or op:NAME where both exist
    #[arg(help_heading = None)]
    name: String,
    /// Write the tensor's mapping, as each tile's intervals or as each element's tile, for `--layout file:`
    #[arg(long, value_name = "FILE.json|FILE.npy", help_heading = "Output")]
    save_layout: Option<PathBuf>,
}

impl ExplainCommand {
    pub(super) fn execute(self, invocation: &Invocation<'_>) -> Result<Status> {
        let options = &self.options;
        let progress = ProgressLine::new();
        let simulation = options.load(&progress)?;
        let expectation = options.expectation(&simulation)?;
        let prepared = simulation.prepare()?;
        let host = &simulation.host;
        let subject = Subject::find(&self.name, &prepared.network)?;
        let lowered = prepared.lower(host)?;
        if let Some(path) = &self.save_layout {
            options.check_destinations(&simulation, Some(path))?;
            let Subject::Tensor(name, _) = &subject else {
                return Err(invalid!("--save-layout needs a tensor, and `{}` is an op", self.name));
            };
            layout_file::write(path, prepared.view(&lowered, name)?)?;
        }
        let needs_outputs = options.cost_only || options.save.is_some() || expectation.is_some();
        let values = if needs_outputs { options.values() } else { Values::IfNeeded };
        let (run, detail) = prepared.observed(&lowered, values, options.wants_reports(), host)?;
        let explanation = prepared.explain(&subject, &lowered, &run.profile)?;
        let title = options.title();
        options.write_reports(invocation, || {
            let report = Report::of_command(&title, invocation.command_line(options));
            report.with_observed(&title, &simulation, run.profile.clone(), detail)
        })?;
        drop(progress);
        let verdict = options.use_outputs(&run, expectation.as_ref())?;
        if options.json {
            output::print_json(&explanation)?;
        } else {
            let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
            output::print(&explanation.text(std::io::stdout().is_terminal() && !is_plain))?;
        }
        options.remark(&summary::out_of_memory(&run.profile).unwrap_or_default())?;
        options.remark(&verdict.text)?;
        Ok(Status::of(&verdict))
    }
}
