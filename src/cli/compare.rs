//! `ipusim compare`.

use std::path::PathBuf;

use clap::Args;

use super::invocation::Invocation;
use super::options::Options;
use super::progress::ProgressLine;
use super::{Status, output};
use crate::answers::Report;
use crate::error::{Result, ensure, invalid};
use crate::model::graph::Dim;
use crate::model::settings::{Results, Setting};
use crate::simulation::Simulation;
use crate::tune::Sweep;

/// Run alternatives, and print what each costs in one table
///
/// Give several models, or repeat any option that takes one value, such as --tiles or --precision. Repeat
/// --layout, --algo, --plan or --dim for one name, and write a flag's two values as --fuse=off --fuse.
/// Every combination runs. With no alternatives, it tries other layouts, plans and algorithms for what
/// costs most.
#[derive(Args)]
#[command(after_help = "\
Examples:
  ipusim compare model.onnx --layout x=linear --layout x=axis-last:0 --layout x=rows:0
  ipusim compare model.onnx --dim batch=64 --dim batch=128 --dim batch=256 --cost-only")]
pub(super) struct CompareCommand {
    #[command(flatten)]
    options: Options,
    /// More models, to compare with the first
    #[arg(value_name = "OTHER", help_heading = None)]
    others: Vec<PathBuf>,
    /// Print the table as CSV
    #[arg(long, conflicts_with = "json", help_heading = "Output")]
    csv: bool,
}

impl CompareCommand {
    fn sweep(&self, progress: &ProgressLine) -> Result<Sweep> {
        let options = &self.options;
        let mut sweep = Sweep::new([]);
        for file in [&options.file].into_iter().chain(&self.others) {
            let (model, factors) = options.load_common(file, progress)?;
            sweep.models.push(model);
            sweep.factors = factors;
        }
        for setting in options.settings.parse()? {
            if let Setting::Dim(dim) = &setting {
                keep_where_it_exists(&dim.name, &mut sweep.models);
            } else if setting.is_for_one_op(&sweep.models[0].graph) {
                sweep.overrides.push(setting);
            }
        }
        let mut varied = sweep.factors.iter().map(|factor| factor[0].key());
        let changes_outputs = varied.find(|key| key.declaration().results == Results::Differ);
        if options.save.is_some() {
            if let Some(key) = changes_outputs {
                return Err(invalid!(
                    "--save keeps one set of outputs, but --{} gives several",
                    key.option()
                ));
            }
            ensure!(
                self.others.is_empty(),
                "--save keeps one set of outputs, but there are several models"
            );
        }
        Ok(sweep)
    }

    pub(super) fn execute(self, invocation: &Invocation<'_>) -> Result<Status> {
        let options = &self.options;
        let progress = ProgressLine::new();
        let sweep = self.sweep(&progress)?;
        if self.csv {
            output::keep_for("--csv")?;
        }
        let expectation = options.expectation(&sweep.models[0])?;
        let mut details = Vec::new();
        let mut status = Status::Done;
        let mut verdicts = String::new();
        let comparison = sweep.compare(|simulation, case| {
            let number = case.index + 1;
            progress.set_heading(&format!("run {number} of {}: ", case.total));
            let (run, detail) = simulation.observed(options.values(), options.wants_reports())?;
            let verdict = options.use_outputs(&run, expectation.as_ref())?;
            if !verdict.passed {
                status = Status::Failed;
                verdicts += &format!("Run {number}:\n{}", verdict.text);
            }
            details.push(detail);
            Ok(run.profile)
        })?;
        options.write_reports(invocation, || {
            let mut report = Report::new(&comparison.title);
            for (run, detail) in comparison.runs.iter().zip(details) {
                let label = comparison.label(run);
                report =
                    report.with_observed(&label, &run.workload, run.profile.clone(), detail)?;
            }
            Ok(report)
        })?;
        drop(progress);
        if expectation.is_some() && status == Status::Done {
            verdicts = "Every run's outputs are as expected.\n".to_owned();
        }
        if self.csv {
            output::print_document(&comparison.csv())?;
            output::warn(&verdicts);
            return Ok(status);
        }
        if options.json {
            output::print_json(&comparison)?;
        } else {
            output::print(&comparison.to_string())?;
        }
        options.remark(&verdicts)?;
        Ok(status)
    }
}

/// Takes a dimension's size away from the models that lack it, as long as some model has it.
fn keep_where_it_exists(name: &str, models: &mut [Simulation]) {
    let dim = Dim::Named(name.to_owned());
    let has_it = |model: &Simulation| {
        model
            .graph
            .inputs
            .iter()
            .flat_map(|input| input.shape.iter().flatten())
            .any(|own| *own == dim)
    };
    if models.iter().any(has_it) {
        for model in models.iter_mut().filter(|model| !has_it(model)) {
            model.settings_mut().dims.remove(name);
        }
    }
}
