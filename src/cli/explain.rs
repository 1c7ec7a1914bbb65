//! `ipusim explain`.

use std::io::IsTerminal;

use clap::Args;

use super::options::Options;
use super::progress::ProgressLine;
use super::{Status, output};
use crate::engine;
use crate::error::Result;
use crate::report::explain::{Explanation, Subject};
use crate::report::summary;

/// Show where a tensor lies and why, or the steps and arithmetic behind an op's cycles
#[derive(Args)]
#[command(after_help = "\
Examples:
  ipusim explain model.onnx x --layout x=rows:0
  ipusim explain model.onnx op:sort --cost-only --json")]
pub(super) struct Explain {
    #[command(flatten)]
    options: Options,
    /// A tensor or an op; tensor:NAME or op:NAME where both exist
    #[arg(help_heading = None)]
    name: String,
}

impl Explain {
    pub(super) fn execute(self) -> Result<Status> {
        let (options, progress) = (&self.options, ProgressLine::new());
        let simulation = options.load(&progress)?;
        let expectation = options.expectation(&simulation)?;
        let (prepared, host) = (simulation.prepare()?, &simulation.host);
        let subject = Subject::find(&self.name, &simulation.graph, &prepared.network)?;
        let lowered = prepared.lower(host)?;
        let without_outputs = |profile| engine::Run { profile, outputs: Vec::new() };
        let engine::Run { profile, outputs } = if options.cost_only {
            without_outputs(prepared.cost(&lowered, host)?)
        } else if options.save.is_some() || expectation.is_some() {
            prepared.run(&lowered, host)?
        } else {
            without_outputs(prepared.profile(&lowered, host)?)
        };
        let explanation =
            Explanation::of(&subject, &simulation.graph, &prepared, &lowered, &profile)?;
        options.write_reports(&[(options.title(), &simulation, &profile)])?;
        drop(progress);
        let verdict = options.use_outputs(&outputs, expectation.as_ref())?;
        if options.json {
            output::print_json(&explanation)?;
        } else {
            let is_plain = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
            output::print(&explanation.text(std::io::stdout().is_terminal() && !is_plain))?;
        }
        options.remark(&summary::out_of_memory(&profile).unwrap_or_default())?;
        options.remark(&verdict.text)?;
        Ok(verdict.status)
    }
}
