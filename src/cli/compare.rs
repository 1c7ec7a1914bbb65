//! `ipusim compare`.

use clap::{ArgMatches, Args};
use serde::Serialize;

use super::options::Options;
use super::progress::ProgressLine;
use super::run::simulate;
use super::{Status, output};
use crate::error::{Result, invalid};
use crate::model::settings::Setting;
use crate::profile::{FORMAT, Profile};
use crate::report::comparison::Comparison;
use crate::simulation::Sweep;

/// Run alternatives, and print what each costs in one table
///
/// Repeat --layout, --algo or --plan for one key, --dim for one name, or --target, --tiles, --ipus,
/// --pipeline, --replicas or --train. Every combination runs. With no alternatives, it tries other
/// layouts, plans and algorithms for what costs most.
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

#[derive(Serialize)]
struct Document<'a> {
    format: u32,
    runs: Vec<&'a Profile>,
}

impl Compare {
    pub(super) fn execute(self, matches: &ArgMatches) -> Result<Status> {
        let (options, progress) = (&self.options, ProgressLine::new());
        let (base, mut factors) = options.load_common(&progress)?;
        let expectation = options.expectation(&base)?;
        factors.sort_by_key(|factor| self.position(&factor.0, matches));
        let Sweep { settings, plan, simulations } = Sweep::new(&base, factors, options.settings())?;
        let changes_outputs = settings.iter().find(|setting| {
            matches!(
                setting,
                Setting::Dim(_) | Setting::Pipeline | Setting::Replicas | Setting::Train
            )
        });
        if let (Some(_), Some(setting)) = (&options.save, changes_outputs) {
            let option = setting.option();
            return Err(invalid!("--save keeps one set of outputs, but --{option} gives several"));
        }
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
        options.write_reports(&labelled.collect::<Vec<_>>(), None)?;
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
