//! `ipusim run`.

use clap::{ArgMatches, Args};

use super::command_line::CommandLine;
use super::options::Options;
use super::progress::ProgressLine;
use super::remedies::{self, Shrinkable};
use super::{Status, output};
use crate::answers::Report;

use crate::error::Result;
use crate::graph::Dims;
use crate::model::graph::Dim;
use crate::profile::{By, Profile};
use crate::report::summary;
use crate::simulation::Simulation;
use crate::tune::fit;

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
    /// Add the ops up by type, or by the first DEPTH parts of their scope in the model
    #[arg(long, value_name = "op|type|module[:DEPTH]", help_heading = "Output")]
    by: Option<By>,
    /// Try single changes, and list those that make the model fit or run faster; --html implies it
    #[arg(long, help_heading = "Output")]
    advise: bool,
}

/// Chooses a batch if there is one, or else the outermost dimension that sizes no weight and that `fit`
/// is free to change.
fn shrinkable(options: &Options, simulation: &Simulation, profile: &Profile) -> Option<Shrinkable> {
    let dims = |of_weights: bool| {
        let inputs =
            simulation.graph.inputs.iter().filter(move |input| input.is_weight == of_weights);
        let axes = inputs.flat_map(|input| input.shape.iter().flatten().enumerate());
        axes.filter_map(|(axis, dim)| match dim {
            Dim::Named(name) => Some((axis, name)),
            Dim::Fixed(_) => None,
        })
    };
    let is_from_option = |input: &str| {
        options.inputs.is_some() || options.input.iter().any(|(name, _)| name == input)
    };
    let declared = Dims::of(&simulation.graph, simulation.settings());
    let (_, name) = dims(false)
        .filter(|(_, name)| !declared.is_derived(name))
        .filter(|(_, name)| profile.settings.dims.get(*name).is_some_and(|&size| size > 1))
        .filter(|(_, name)| dims(true).all(|(_, other)| other != *name))
        .filter(|(_, name)| fit::inputs_that_fix(simulation, name).all(is_from_option))
        .min_by_key(|&(axis, name)| (!name.to_lowercase().contains("batch"), axis))?;
    let is_from_values = fit::inputs_that_fix(simulation, name).next().is_some();
    Some(Shrinkable { name: name.clone(), is_from_values })
}

impl RunCommand {
    pub(super) fn execute(self, matches: &ArgMatches) -> Result<Status> {
        let options = &self.options;
        let progress = ProgressLine::new();
        let simulation = options.load(&progress)?;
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
        if self.advise || options.html.is_some() {
            run.profile.advice = Some(simulation.advise()?);
        }
        let profile = &run.profile;
        let title = options.title();
        options.write_reports(|| {
            Ok(Report::new(&title).with_observed(&title, &simulation, profile.clone(), detail))
        })?;
        drop(progress);
        let verdict = options.use_outputs(&run, expectation.as_ref())?;
        if options.json {
            output::print_json(profile)?;
            options.remark(&steps)?;
            options.remark(&summary::out_of_memory(profile).unwrap_or_default())?;
        } else {
            output::print(&(steps + &summary::text(&options.title(), profile, &run.outputs)))?;
        }
        options.remark(&verdict.text)?;
        if !profile.memory.fits && profile.advice.as_ref().is_none_or(Vec::is_empty) {
            let line = CommandLine::of(options, matches);
            let dim = shrinkable(options, &simulation, profile);
            options.remark(&remedies::text(&prepared, profile, &line, dim.as_ref()))?;
        }
        // The process ends here, and freeing its plans one by one would take a few percent of the run.
        std::mem::forget(prepared);
        Ok(Status::of(&verdict).or_fit(profile))
    }
}
