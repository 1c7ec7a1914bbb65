//! `ipusim run`.

use clap::Args;

use super::invocation::Invocation;
use super::options::Options;
use super::progress::ProgressLine;
use super::time_limit::TimeLimit;
use super::{Status, output};
use crate::answers::Report;
use crate::error::{Result, ensure};
use crate::profile::By;
use crate::report::remedies::Remedies;
use crate::report::{advice, phrases, summary};

/// Simulate a model or a scenario, and print its profile
#[derive(Args)]
#[command(after_help = "\
Examples:
  ipusim run model.onnx --input x=x.npy --save outputs.npz
  ipusim run model.onnx --dim batch=8 --layout x=rows:0 --cost-only --json")]
pub(super) struct RunCommand {
    #[command(flatten)]
    options: Options,
    /// On a small run, show what each step sends, and the values that it leaves on each tile
    #[arg(long, conflicts_with = "cost_only", help_heading = "Output")]
    steps: bool,
    /// Add the ops up by type, or by module, which is the first DEPTH parts of an op's path in the model
    #[arg(long, value_name = "op|type|module[:DEPTH]", help_heading = "Output")]
    by: Option<By>,
    /// Try single changes, and list those that make the model fit or run faster; --html implies it
    #[arg(long, help_heading = "Output")]
    advise: bool,
    #[command(flatten)]
    time_limit: TimeLimit,
}

impl RunCommand {
    pub(super) fn execute(self, invocation: &Invocation<'_>) -> Result<Status> {
        let options = &self.options;
        let advises = self.advise || options.html.is_some();
        ensure!(
            advises || !self.time_limit.is_given(),
            "--time-limit is for a search; add --advise"
        );
        let progress = ProgressLine::new();
        let simulation = self.time_limit.applied_to(options.load(&progress)?);
        let expectation = options.expectation(&simulation)?;
        let steps = if self.steps { simulation.steps()? + "\n" } else { String::new() };
        let prepared = simulation.prepare()?;
        let host = &simulation.host;
        let (mut run, detail) = prepared.observed(
            &prepared.lower(host)?,
            options.values(),
            options.wants_reports(),
            host,
        )?;
        run.profile.groups = self.by.map(|by| run.profile.grouped(by));
        let verdict = options.use_outputs(&run, expectation.as_ref())?;
        let title = options.title();
        if !options.json {
            let text = format!("{steps}{}", summary::text(&title, &run.profile, &run.outputs));
            progress.suspend(|| output::print(&text))?;
        }
        let printed_notes = run.profile.notes.len();
        if advises {
            simulation.add_advice(&mut run.profile)?;
        }
        let profile = &run.profile;
        options.write_reports(invocation, || {
            let report = Report::of_command(&title, invocation.command_line(options));
            report.with_observed(&title, &simulation, profile.clone(), detail)
        })?;
        drop(progress);
        if options.json {
            output::print_json(profile)?;
            options.remark(&steps)?;
            options.remark(&summary::out_of_memory(profile).unwrap_or_default())?;
        } else {
            options.remark(
                &(advice::text(profile) + &phrases::notes(&profile.notes[printed_notes..])),
            )?;
        }
        options.remark(&verdict.text)?;
        if !profile.memory.fits && profile.advice.as_ref().is_none_or(Vec::is_empty) {
            let remedies = Remedies::of(&prepared, profile, &invocation.command_line(options));
            options.remark(&remedies.text())?;
        }
        // The process ends here, and freeing its plans one by one would take a few percent of the run.
        std::mem::forget(prepared);
        Ok(Status::of(&verdict).or_fit(profile))
    }
}
