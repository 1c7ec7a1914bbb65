//! `ipusim tune`.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;

use super::options::Options;
use super::progress::ProgressLine;
use super::{Status, output};
use crate::error::Result;
use crate::model::scenario;
use crate::profile::FORMAT;
use crate::report::format::count;
use crate::report::tuning;
use crate::tune::{Objective, Tuning, tune};

/// Search for the best layouts and algorithms
///
/// It changes the layouts of inputs and weights, re-maps tensors between ops and chooses algorithms,
/// leaving alone whatever the file or the options fix. The same command gives the same result.
#[derive(Args)]
#[command(after_help = "\
Examples:
  ipusim tune model.onnx --dim batch=8 --out tuned.toml
  ipusim tune model.onnx --layout x=linear --objective memory --out tuned.toml")]
pub(super) struct Tune {
    #[command(flatten)]
    options: Options,
    /// Write a scenario that reproduces the result
    #[arg(long, value_name = "TUNED.toml", help_heading = "Search")]
    out: Option<PathBuf>,
    /// What to make smallest, among programs that fit
    #[arg(long, value_enum, ignore_case = true, default_value_t = Objective::Cycles, help_heading = "Search")]
    objective: Objective,
    /// The most candidates to cost
    #[arg(long, value_name = "N", default_value_t = 300, value_parser = clap::value_parser!(u32).range(1..=1_000_000), help_heading = "Search")]
    evaluations: u32,
}

impl Tune {
    pub(super) fn execute(self) -> Result<Status> {
        let (options, progress) = (&self.options, ProgressLine::new());
        let simulation = options.load(&progress)?;
        let expectation = options.expectation(&simulation)?;
        if let Some(out) = &self.out {
            options.check_destinations(&simulation, Some(out))?;
            scenario::check_destination(out, &simulation.graph)?;
        }
        let tuning = tune(&simulation, self.objective, self.evaluations as usize)?;
        let needs_values = options.save.is_some() || expectation.is_some();
        let outputs = if needs_values { tuning.tuned.run()?.outputs } else { Vec::new() };
        options.write_reports(&[
            ("before".to_owned(), &simulation, &tuning.before),
            ("after".to_owned(), &tuning.tuned, &tuning.after),
        ])?;
        drop(progress);
        let verdict = options.use_outputs(&outputs, expectation.as_ref())?;
        self.out.iter().try_for_each(|out| write(out, &tuning))?;
        if options.json {
            output::print_json(&document(&tuning))?;
        } else {
            output::print(&tuning::text(&options.title(), &tuning))?;
        }
        options.remark(&verdict.text).map(|()| verdict.status.or_fit(&tuning.after))
    }
}

fn document(tuning: &Tuning) -> serde_json::Value {
    json!({
        "format": FORMAT,
        "before": tuning.before,
        "after": tuning.after,
        "changes": tuning.changes,
        "frontier": tuning.frontier,
        "evaluated": tuning.evaluated,
        "stopped": tuning.stopped.to_string(),
    })
}

fn write(path: &Path, Tuning { before, after, tuned, .. }: &Tuning) -> Result<()> {
    // Values that have no file of their own would be written out in full, so only those stay that a
    // shape depends on.
    let mut lean = tuned.clone();
    for (name, given) in tuned.settings.values.iter().filter(|entry| entry.1.own_file().is_none()) {
        lean.settings.values.remove(name);
        if lean.prepare().is_err() {
            lean.settings.values.insert(name.clone(), given.clone());
        }
    }
    let [before, after] = [before, after].map(|profile| count(profile.schedule.elapsed_cycles));
    let comment = format!("Written by `ipusim tune`: an estimated {after} cycles, from {before}.");
    scenario::write(path, &tuned.path, &lean.settings, &comment)
}
