//! `ipusim fit`.

use clap::{ArgGroup, Args};

use super::invocation::Invocation;
use super::options::Options;
use super::progress::ProgressLine;
use super::{Status, output};
use crate::error::{Result, ensure};

use crate::report::fit::{self as report, Question};
use crate::report::format::wrapped;
use crate::report::summary;
use crate::simulation::Values;
use crate::tune::fit;

/// Find the largest size of a dimension that fits, or the fewest IPUs
///
/// A larger size may fit where a smaller one does not, so it looks past the first that fails. Unless
/// the memory share is set, it tries lower ones too.
/// --save, --expect, --html and --trace are for the run that it finds.
#[derive(Args)]
#[command(group = ArgGroup::new("question").required(true), after_help = "\
Examples:
  ipusim fit model.onnx --largest batch
  ipusim fit model.onnx --dim batch=8 --train adam --pipeline 16 --fewest-ipus")]
pub(super) struct FitCommand {
    #[command(flatten)]
    options: Options,
    /// Find the largest size of this symbolic dimension that fits, or a language model's `context` or `batch`
    #[arg(long, value_name = "DIM", group = "question", help_heading = "Search")]
    largest: Option<String>,
    /// Find the fewest IPUs on which the model fits with --shard, counting those of all replicas
    #[arg(long, group = "question", conflicts_with = "ipus", help_heading = "Search")]
    fewest_ipus: bool,
}

impl FitCommand {
    pub(super) fn execute(self, invocation: &Invocation<'_>) -> Result<Status> {
        let options = &self.options;
        let progress = ProgressLine::new();
        let dim = self.largest.as_deref().map(str::trim);
        let question = dim.map_or(Question::FewestIpus, Question::Largest);
        let simulation = options.load(&progress)?;
        if let Some(dim) = dim {
            let sought = simulation.size_setting(dim, 0).slot();
            ensure!(
                options.settings.parse()?.iter().all(|setting| setting.slot() != sought),
                "--{} gives `{dim}` the size that --largest is to find; leave one of them out",
                sought.key.option()
            );
        }
        let expectation = options.expectation(&simulation)?;
        let watcher = &|value: usize, share: f64, done: usize| {
            let case = question.case(value);
            progress.set_heading(&format!("try {}, {case} at share {share}: ", done + 1));
        };
        let values = if options.cost_only { Values::Never } else { Values::IfNeeded };
        let found = match dim {
            Some(dim) => fit::largest(&simulation, dim, values, watcher)?,
            None => fit::fewest_ipus(&simulation, values, watcher)?,
        };
        let case = question.case(question.value_in(&found));
        progress.set_heading(&format!("{case}: "));
        let mut line = invocation.command_line(options).without(&["save", "html", "trace"]);
        let needs_values = found.simulation.prepare()?.op_that_needs_values().is_some();
        // The search needed no weights, and the largest run that fits is slow with values.
        if !needs_values && expectation.is_none() {
            line = line.with_option("cost-only", None);
        }
        let line = line.with_answer(&found);
        options.write_reports(invocation, || found.report_of_command(line.clone()))?;
        let verdict = options.use_outputs_of(&found.simulation, expectation.as_ref())?;
        drop(progress);
        if options.json {
            let profile = &found.profile;
            output::print_json(&found)?;
            if let Some(overflow) = summary::out_of_memory(profile) {
                options.remark(&(wrapped(&report::verdict(question, &found), "") + &overflow))?;
            }
            options.remark(&verdict.text)?;
        } else {
            let text =
                format!("{found}\n{}:\n  {}\n", report::how_to_run(&found), line.text("run"));
            let gap = if verdict.text.is_empty() { "" } else { "\n" };
            output::print(&format!("{}{gap}{text}", verdict.text))?;
        }
        Ok(Status::of(&verdict).or_fit(&found.profile))
    }
}
