//! `ipusim compare`.

use clap::{ArgMatches, Args};
use serde::Serialize;

use super::options::Options;
use super::progress::ProgressLine;
use super::run::simulate;
use super::setting::Factor;
use super::{Status, output};
use crate::error::{Result, ensure, limit};
use crate::lower::{Simulation, Source};
use crate::model::settings::Setting;
use crate::ops::algorithms_of;
use crate::profile::{FORMAT, Profile};
use crate::report::comparison::Comparison;
use crate::tensor::{Layout, Mapping, Rule};

const MAX_RUNS: usize = 1000;

/// Run alternatives, and print what each costs in one table
///
/// Repeat --layout or --algo for one key, --dim for one name, or --target, --tiles or --ipus. Every
/// combination runs. With no alternatives, it tries the plain layouts of the largest input and each
/// op type's other algorithms.
#[derive(Args)]
#[command(after_help = "\
Examples:
  ipusim compare model.onnx --layout x=linear --layout x=axis-last:0 --layout x=rows:0
  ipusim compare model.onnx --dim batch=64 --dim batch=128 --dim batch=256 --cost-only")]
pub(super) struct Compare {
    #[command(flatten)]
    options: Options,
    /// Print the table as CSV
    #[arg(long, conflicts_with = "json", help_heading = "Output")]
    csv: bool,
}

/// The settings that vary, and each run's value of each.
type Plan = (Vec<Setting>, Vec<Vec<String>>);

#[derive(Serialize)]
struct Document<'a> {
    format: u32,
    runs: Vec<&'a Profile>,
}

impl Compare {
    pub(super) fn execute(self, matches: &ArgMatches) -> Result<Status> {
        let (options, progress) = (&self.options, ProgressLine::new());
        let ((base, mut factors), expectation) =
            (options.load_common(&progress)?, options.expectation()?);
        factors.sort_by_key(|factor| self.position(&factor.0, matches));
        // An op's own algorithm overrides its type's, also when the type's is what varies.
        let mut own = options.settings();
        own.retain(|(setting, _)| {
            let is_fixed = !factors.is_empty() && factors.iter().all(|f| f.0 != *setting);
            is_fixed && setting.is_for_one_op(&base)
        });
        let (settings, plan) =
            if factors.is_empty() { obvious(&base)? } else { combinations(factors)? };
        let changes_outputs = settings.iter().any(|setting| matches!(setting, Setting::Dim(_)));
        ensure!(
            options.save.is_none() || !changes_outputs,
            "--save keeps one set of outputs, but --dim gives several"
        );
        let simulation = |levels: &Vec<String>| {
            let own = own.iter().map(|(setting, value)| (setting, value));
            let mut given: Vec<_> = settings.iter().zip(levels).chain(own).collect();
            given.sort_by_key(|entry| entry.0.is_for_one_op(&base));
            given.into_iter().try_fold(base.clone(), |simulation, (setting, value)| {
                setting.apply(simulation, value)
            })
        };
        let simulations = plan.iter().map(simulation).collect::<Result<Vec<_>>>()?;
        // A mistake in the last alternative is refused before the first one runs.
        simulations.iter().skip(1).try_for_each(|simulation| simulation.prepare().map(drop))?;

        let (mut runs, mut status, mut verdicts) = (Vec::new(), Status::Done, String::new());
        for (index, (levels, simulation)) in plan.into_iter().zip(&simulations).enumerate() {
            progress.set_heading(&format!("run {} of {}: ", index + 1, simulations.len()));
            let run = simulate(simulation, options.cost_only)?;
            let verdict = options.use_outputs(&run.outputs, expectation.as_ref())?;
            if verdict.status != Status::Done {
                status = verdict.status;
                verdicts += &format!("Run {}:\n{}", index + 1, verdict.text);
            }
            runs.push((levels, run.profile));
        }
        let label = |levels: &[String]| {
            let each = settings
                .iter()
                .zip(levels)
                .map(|(setting, level)| format!("{}={level}", setting.name()));
            each.collect::<Vec<_>>().join(", ")
        };
        let labelled = runs
            .iter()
            .zip(&simulations)
            .map(|(run, simulation)| (label(&run.0), simulation, &run.1));
        options.write_reports(&labelled.collect::<Vec<_>>())?;
        drop(progress);
        if expectation.is_some() && status == Status::Done {
            verdicts = "Every run's outputs are as expected.\n".to_owned();
        }
        let comparison = Comparison {
            factors: settings.iter().map(|setting| setting.name().to_owned()).collect(),
            runs,
        };
        if self.csv {
            output::print(&comparison.csv())?;
            output::warn(&verdicts);
            return Ok(status);
        }
        if options.json {
            output::print_json(&Document {
                format: FORMAT,
                runs: comparison.runs.iter().map(|run| &run.1).collect(),
            })?;
        } else {
            output::print(&comparison.text(&options.title()))?;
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

/// Every combination, with the first factor changing slowest.
fn combinations(factors: Vec<Factor>) -> Result<Plan> {
    if factors.iter().fold(1, |runs: usize, factor| runs.saturating_mul(factor.1.len())) > MAX_RUNS
    {
        return Err(limit!(
            "that is over the limit of {MAX_RUNS} combinations; give fewer alternatives"
        ));
    }
    let plan = factors.iter().fold(vec![Vec::new()], |plan: Vec<Vec<String>>, (_, values)| {
        plan.iter()
            .flat_map(|run| {
                values.iter().map(|value| [&run[..], std::slice::from_ref(value)].concat())
            })
            .collect()
    });
    Ok((factors.into_iter().map(|factor| factor.0).collect(), plan))
}

/// The file as it stands; then the plain layouts of its largest input that differ; then, one at a
/// time, the other algorithms of each type of op in it.
fn obvious(base: &Simulation) -> Result<Plan> {
    let prepared = base.prepare()?;
    let network = &prepared.network;
    let mut factors: Vec<Factor> = Vec::new();
    let inputs = network.tensors.iter().filter(|tensor| matches!(tensor.source, Source::Input(_)));
    if let Some(input) = inputs.rev().max_by_key(|input| input.kind.len()) {
        let first = base.settings.layouts.get(&input.name).cloned().unwrap_or(Rule::Auto.into());
        let axes =
            (0..input.kind.rank() as i64).flat_map(|axis| [Rule::AxisLast(axis), Rule::Rows(axis)]);
        let (mut names, mut seen) = (vec![first.to_string()], Vec::new());
        for layout in [Rule::Linear].into_iter().chain(axes).map(Layout::from) {
            let structure =
                Mapping::from_layout(&layout, &input.kind, prepared.target.total_tiles())?
                    .structure();
            if !seen.contains(&structure) && layout != first {
                names.push(layout.to_string());
            }
            seen.push(structure);
        }
        factors.push((Setting::Layout(input.name.clone()), names));
    }
    for (index, node) in network.live_nodes() {
        let setting = Setting::Algorithm(node.op_type.clone());
        if let Some(current) = prepared.choices.algorithm(network, index)
            && factors.iter().all(|factor| factor.0 != setting)
        {
            let others = algorithms_of(&node.op_type)
                .iter()
                .filter(|a| !a.needs_values && a.name != current.name);
            factors.push((
                setting,
                [current].into_iter().chain(others).map(|a| a.name.to_owned()).collect(),
            ));
        }
    }
    let first: Vec<String> = factors.iter().map(|factor| factor.1[0].clone()).collect();
    let mut plan = vec![first.clone()];
    for (index, (_, values)) in factors.iter().enumerate() {
        plan.extend(values[1..].iter().map(|value| {
            let mut levels = first.clone();
            levels[index] = value.clone();
            levels
        }));
    }
    Ok((factors.into_iter().map(|factor| factor.0).collect(), plan))
}
