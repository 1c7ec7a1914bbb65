//! `ipusim check`.

use std::path::PathBuf;

use clap::{Args, ValueEnum};

use super::progress::ProgressLine;
use super::{Status, output};
use crate::engine::Host;
use crate::error::{Result, invalid};
use crate::gate::{Gate, Level, Suite};
use crate::profile::By;
use crate::report::check;
use crate::report::format::printable;
use crate::threads::MAX_THREADS;

/// Fail if a scenario or a model costs more than its baseline or its budget
#[derive(Args)]
#[command(after_help = "\
Cycles, exchange cycles, bytes sent and bytes received may not rise, in total or in any op, and nor
may peak tile memory. The baseline of NAME.toml or NAME.onnx is NAME.baseline.json beside it.

Examples:
  ipusim check models --update
  ipusim check models --tolerance 2% --format markdown
  ipusim check models --level totals --by module")]
pub(super) struct CheckCommand {
    /// Scenarios, ONNX models, or folders to search for them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Record the baselines instead of comparing with them
    #[arg(long, conflicts_with_all = ["tolerance", "exact"])]
    update: bool,
    /// How far a figure may rise above its baseline, such as 2% [default: 0%]
    #[arg(long, value_name = "PERCENT", value_parser = percentage, allow_hyphen_values = true)]
    tolerance: Option<f64>,
    /// Fail if any figure differs from its baseline, even for the better
    #[arg(long, conflicts_with = "tolerance")]
    exact: bool,
    /// What may fail: a rise in any op, a rise in the totals, or only budgets, which need no baseline
    #[arg(long, value_name = "ops|totals|budgets", default_value = "ops")]
    level: Level,
    /// Add up the ops that moved [default: op, or type if they are many]
    #[arg(long, value_name = "op|type|module[:DEPTH]", conflicts_with = "update")]
    by: Option<By>,
    /// The form of the report
    #[arg(long, value_enum, default_value_t = Format::Text, ignore_case = true)]
    format: Format,
    /// Print one JSON document
    #[arg(long, conflicts_with = "format")]
    json: bool,
    /// Host threads [default: all]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=MAX_THREADS as i64))]
    threads: Option<u16>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Markdown,
    Junit,
}

/// The sign is required, since `0.02` could mean 2% or 0.02%.
fn percentage(typed: &str) -> Result<f64> {
    let number = typed.trim().strip_suffix('%').or((typed == "0").then_some(typed));
    let percent = number.and_then(|number| number.trim().parse::<f64>().ok());
    let percent = percent.filter(|percent| percent.is_finite() && *percent >= 0.0);
    percent.ok_or_else(|| invalid!("expected a percentage from 0 with its sign, such as 2%"))
}

impl CheckCommand {
    pub(super) fn execute(self) -> Result<Status> {
        let mut gate = Gate::new().exact(self.exact).update(self.update).level(self.level);
        if let Some(percent) = self.tolerance {
            gate = gate.tolerance_percent(percent);
        }
        if let Some(by) = self.by {
            gate = gate.by(by);
        }
        if let Some(threads) = self.threads {
            gate = gate.threads(threads.into());
        }
        let progress = ProgressLine::new();
        let host = Host { progress: Some(progress.reporter()), ..Host::default() };
        let suite = Suite::check(&gate, &self.paths, host)?;
        drop(progress);
        match self.format {
            _ if self.json => output::print_json(&suite)?,
            Format::Text => output::print(&suite.text_without_causes())?,
            Format::Markdown => output::print(&suite.to_markdown())?,
            Format::Junit => output::print(&suite.to_junit())?,
        }
        for case in &suite.cases {
            if let Err(error) = &case.outcome {
                let message = check::error_message(&case.path, error);
                output::warn(&format!("error: {}\n", printable(&message)));
            }
        }
        Ok(match (suite.errors(), suite.failed()) {
            (0, 0) => Status::Done,
            (0, _) => Status::Failed,
            _ => Status::BadInput,
        })
    }
}
