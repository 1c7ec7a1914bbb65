//! `ipusim fit`.

use std::path::PathBuf;

use clap::{ArgGroup, Args};

use super::invocation::Invocation;
use super::options::Options;
use super::progress::ProgressLine;
use super::time_limit::TimeLimit;
use super::{Status, interrupt, output};
use crate::answers::{Expectation, OutputCheck};
use crate::error::{Result, ensure};
use crate::model::settings::{Key, Setting, words};
use crate::profile::Profile;
use crate::report::advice::typed;
use crate::report::command_line::CommandLine;
use crate::report::fit::{self as report, Question};
use crate::report::format::wrapped;
use crate::report::summary;
use crate::simulation::{Simulation, Values};
use crate::tune::fit;

/// Find the largest size of a dimension that fits, the fewest IPUs, or the fastest deployment
///
/// A larger size may fit where a smaller one does not, so it looks past the first that fails. Unless
/// the memory share is set, it tries lower ones too.
/// --save, --expect, --html and --trace are for the run that it finds.
#[derive(Args)]
#[command(group = ArgGroup::new("question").required(true), after_help = "\
Examples:
  ipusim fit model.onnx --largest batch
  ipusim fit model.onnx --dim batch=8 --train adam --pipeline 16 --fewest-ipus
  ipusim fit model.onnx --ipus 16 --train adam --fastest batch --global-batch 4096 --out fast.toml")]
pub(super) struct FitCommand {
    #[command(flatten)]
    options: Options,
    /// Find the largest size of this symbolic dimension that fits, or a language model's `context` or `batch`
    #[arg(long, value_name = "DIM", group = "question", help_heading = "Search")]
    largest: Option<String>,
    /// Find the fewest IPUs on which the model fits with --shard, counting those of all replicas
    #[arg(long, group = "question", conflicts_with = "ipus", help_heading = "Search")]
    fewest_ipus: bool,
    /// Find the most samples a second on --ipus. It chooses this batch dimension, and whichever of replicas,
    /// stages, tensor parallelism, memory share, recomputation, sharded or offloaded state and I/O tiles are not set
    #[arg(long, value_name = "DIM", group = "question", help_heading = "Search")]
    fastest: Option<String>,
    /// With --fastest, also choose --pipeline, so that DIM × micro-batches × replicas is N
    #[arg(long, value_name = "N", conflicts_with_all = ["largest", "fewest_ipus"], help_heading = "Search")]
    global_batch: Option<usize>,
    /// With --fastest, write a scenario that reproduces the answer
    #[arg(long, value_name = "FILE.toml", conflicts_with_all = ["largest", "fewest_ipus"], help_heading = "Search")]
    out: Option<PathBuf>,
    #[command(flatten)]
    time_limit: TimeLimit,
}

/// What both kinds of search start from.
struct Job<'a> {
    options: &'a Options,
    invocation: &'a Invocation<'a>,
    progress: ProgressLine,
    simulation: Simulation,
    expectation: Option<Expectation>,
}

/// What both kinds of search print.
struct Answer<'a, T> {
    found: &'a T,
    value: Option<usize>,
    profile: &'a Profile,
    /// What is said of it beside its JSON, if nothing fits.
    verdict: String,
    line: CommandLine,
    outputs: OutputCheck,
}

impl FitCommand {
    pub(super) fn execute(self, invocation: &Invocation<'_>) -> Result<Status> {
        let options = &self.options;
        let progress = ProgressLine::new();
        let simulation = self.time_limit.applied_to(options.load(&progress)?);
        let given = options.settings.parse()?;
        for (search, dim) in [("largest", &self.largest), ("fastest", &self.fastest)] {
            let Some(dim) = dim.as_deref().map(str::trim) else { continue };
            let sought = simulation.size_setting(dim, 0).slot();
            ensure!(
                given.iter().all(|setting| setting.slot() != sought),
                "--{} gives `{dim}` the size that --{search} is to find; leave one of them out",
                sought.key.option()
            );
        }
        ensure!(
            self.global_batch.is_none()
                || given.iter().all(|setting| setting.key() != Key::Pipeline),
            "--global-batch has the search choose --pipeline; leave one of them out"
        );
        options.check_scenario_destination(&simulation, self.out.as_deref())?;
        let expectation = options.expectation(&simulation)?;
        let job = Job { options, invocation, progress, simulation, expectation };
        match &self.fastest {
            Some(dim) => self.find_fastest(job, dim.trim()),
            None => job.find_what_fits(self.largest.as_deref().map(str::trim)),
        }
    }

    fn find_fastest(&self, job: Job<'_>, dim: &str) -> Result<Status> {
        let watcher = &|settings: &[Setting], done: usize| {
            job.progress.set_heading(&format!("try {}, {}: ", done + 1, typed(&words(settings))));
        };
        let found = fit::fastest(&job.simulation, dim, self.global_batch, job.values(), watcher)?;
        job.progress.set_heading("");
        let line = job.line_for(&found.simulation)?.with(&found.settings);
        match &self.out {
            Some(out) if found.value.is_some() && !interrupt::has_come() => found.save(out)?,
            Some(out) => job.progress.suspend(|| output::warn_of_unwritten(out)),
            None => {}
        }
        job.options.write_reports(job.invocation, || found.report_of_command(line.clone()))?;
        let outputs = job.options.use_outputs_of(&found.simulation, job.expectation.as_ref())?;
        let verdict = format!("{} {}", found.verdict(), typed(&found.options));
        job.print(Answer {
            found: &found,
            value: found.value,
            profile: &found.profile,
            verdict,
            line,
            outputs,
        })
    }
}

impl Job<'_> {
    fn values(&self) -> Values {
        if self.options.cost_only { Values::Never } else { Values::IfNeeded }
    }

    fn find_what_fits(self, largest: Option<&str>) -> Result<Status> {
        let question = largest.map_or(Question::FewestIpus, Question::Largest);
        let watcher = &|value: usize, share: f64, done: usize| {
            let case = question.case(value);
            self.progress.set_heading(&format!("try {}, {case} at share {share}: ", done + 1));
        };
        let found = match largest {
            Some(dim) => fit::largest(&self.simulation, dim, self.values(), watcher)?,
            None => fit::fewest_ipus(&self.simulation, self.values(), watcher)?,
        };
        self.progress.set_heading(&format!("{}: ", question.case(question.value_in(&found))));
        let line = self.line_for(&found.simulation)?.with_answer(&found);
        self.options.write_reports(self.invocation, || found.report_of_command(line.clone()))?;
        let outputs = self.options.use_outputs_of(&found.simulation, self.expectation.as_ref())?;
        let verdict = report::verdict(question, &found);
        self.print(Answer {
            found: &found,
            value: found.value,
            profile: &found.profile,
            verdict,
            line,
            outputs,
        })
    }

    /// The user's options for a run of the answer, less the answer itself.
    fn line_for(&self, found: &Simulation) -> Result<CommandLine> {
        let line = self.invocation.command_line(self.options).without(&["save", "html", "trace"]);
        let needs_values = found.prepare()?.op_that_needs_values().is_some();
        // The search needed no weights, and the run that it finds is slow with values.
        if needs_values || self.expectation.is_some() {
            Ok(line)
        } else {
            Ok(line.with_option("cost-only", None))
        }
    }

    fn print<T: std::fmt::Display + serde::Serialize>(
        self,
        answer: Answer<'_, T>,
    ) -> Result<Status> {
        let Answer { found, value, profile, verdict, line, outputs } = answer;
        drop(self.progress);
        if self.options.json {
            output::print_json(found)?;
            if let Some(overflow) = summary::out_of_memory(profile) {
                self.options.remark(&(wrapped(&verdict, "") + &overflow))?;
            }
            self.options.remark(&outputs.text)?;
        } else {
            let text = format!("{found}\n{}:\n  {}\n", report::how_to_run(value), line.text("run"));
            let gap = if outputs.text.is_empty() { "" } else { "\n" };
            output::print(&format!("{}{gap}{text}", outputs.text))?;
        }
        Ok(Status::of(&outputs).or_fit(profile))
    }
}
