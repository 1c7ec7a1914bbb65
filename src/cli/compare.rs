//! `ipusim compare`.

use std::path::PathBuf;

use clap::{ArgMatches, Args};

use super::options::Options;
use super::progress::ProgressLine;
use super::{Status, output};
use crate::answers::Report;
use crate::error::{Result, invalid};
use crate::model::graph::Dim;
use crate::model::settings::Setting;
use crate::simulation::{Simulation, Sweep};

/// Run alternatives, and print what each costs in one table
///
/// Give several models, or repeat --layout, --algo or --plan for one key, --dim for one name, or
/// --target, --tiles, --ipus, --memory-share, --pipeline, --replicas, --train, --precision or --partials.
/// Every combination runs. With no alternatives, it tries other layouts, plans and algorithms for what
/// costs most.
#[derive(Args)]
#[command(after_help = "\
Examples:
  ipusim compare model.onnx --layout x=linear --layout x=axis-last:0 --layout x=rows:0
  ipusim compare model.onnx --dim batch=64 --dim batch=128 --dim batch=256 --cost-only")]
pub(super) struct Compare {
    #[command(flatten)]
    options: Options,
    /// More models, to compare with the first
    #[arg(value_name = "OTHER", help_heading = None)]
    others: Vec<PathBuf>,
    /// Print the table as CSV
    #[arg(long, conflicts_with = "json", help_heading = "Output")]
    csv: bool,
}

impl Compare {
    fn sweep(&self, matches: &ArgMatches, progress: &ProgressLine) -> Result<Sweep> {
        let options = &self.options;
        let mut sweep = Sweep::new([]);
        for file in [&options.file].into_iter().chain(&self.others) {
            let model;
            (model, sweep.factors) = options.load_common(file, progress)?;
            sweep.models.push(model);
        }
        // A dimension need only be one of the models'.
        for (setting, _) in options.settings() {
            let Setting::Dim(name) = setting else { continue };
            let has_it = |model: &Simulation| {
                let mut dims = model.graph.inputs.iter().flat_map(|it| it.shape.iter().flatten());
                dims.any(|dim| matches!(dim, Dim::Named(own) if *own == name))
            };
            if sweep.models.iter().any(has_it) {
                sweep
                    .models
                    .iter_mut()
                    .filter(|it| !has_it(it))
                    .for_each(|it| _ = it.settings.dims.remove(&name));
            }
        }
        sweep.factors.sort_by_key(|factor| self.position(&factor.0, matches));
        sweep.overrides = options.settings();
        sweep.overrides.retain(|given| given.0.is_for_one_op(&sweep.models[0]));
        let changes_outputs = sweep.factors.iter().map(|factor| &factor.0).find(|setting| {
            use Setting::*;
            matches!(setting, Dim(_) | Pipeline | Replicas | Train | Precision | Partials)
        });
        match (&options.save, changes_outputs, self.others.is_empty()) {
            (Some(_), Some(setting), _) => Err(invalid!(
                "--save keeps one set of outputs, but --{} gives several",
                setting.option()
            )),
            (Some(_), _, false) => {
                Err(invalid!("--save keeps one set of outputs, but there are several models"))
            }
            _ => Ok(sweep),
        }
    }

    pub(super) fn execute(self, matches: &ArgMatches) -> Result<Status> {
        let options = &self.options;
        let progress = ProgressLine::new();
        let sweep = self.sweep(matches, &progress)?;
        if self.csv {
            output::keep_for("--csv")?;
        }
        let expectation = options.expectation(&sweep.models[0])?;
        let mut details = Vec::new();
        let mut status = Status::Done;
        let mut verdicts = String::new();
        let comparison = sweep.compare(|simulation, [index, count]| {
            progress.set_heading(&format!("run {} of {count}: ", index + 1));
            let (run, detail) = simulation.observed(options.values(), options.wants_reports())?;
            let verdict = options.use_outputs(&run.outputs, expectation.as_ref())?;
            if verdict.status != Status::Done {
                status = verdict.status;
                verdicts += &format!("Run {}:\n{}", index + 1, verdict.text);
            }
            details.push(detail);
            Ok(run.profile)
        })?;
        options.write_reports(|| {
            let runs =
                comparison.simulations.iter().zip(comparison.runs()).zip(details).enumerate();
            Ok(runs.fold(
                Report::new(&comparison.title),
                |report, (nth, ((simulation, run), detail))| {
                    report.with_observed(&comparison.label(nth), simulation, run.1.clone(), detail)
                },
            ))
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
        options.remark(&verdicts).map(|()| status)
    }

    /// Where on the command line a setting is first given.
    fn position(&self, setting: &Setting, matches: &ArgMatches) -> Option<usize> {
        let given = self.options.settings().into_iter().map(|entry| entry.0);
        let nth = given
            .filter(|other| other.option() == setting.option())
            .position(|other| other == *setting)?;
        matches.indices_of(&setting.option().replace('-', "_"))?.nth(nth)
    }
}
