//! The command line: arguments, progress and exit codes.

mod catalogue;
mod check;
mod compare;
mod examples;

mod explain;
mod fit;
mod generate;
mod interrupt;
mod invocation;
mod learn;
mod options;
mod output;
mod progress;
mod results;
mod run;
mod settings;
#[cfg(unix)]
mod signals;
mod time_limit;
mod tune;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::invocation::Invocation;
use crate::answers::OutputCheck;
use crate::error::Result;
use crate::model::settings::TargetChoice;
use crate::report::format::printable;

/// How a command ended, as its exit code.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    Done = 0,
    Failed = 1,
    BadInput = 2,
    DoesNotFit = 3,
}

impl Status {
    fn of(outputs: &OutputCheck) -> Self {
        if outputs.passed { Self::Done } else { Self::Failed }
    }
    /// A command that is otherwise done says whether its program fits.
    fn or_fit(self, profile: &crate::Profile) -> Self {
        if self == Self::Done && !profile.memory.fits { Self::DoesNotFit } else { self }
    }
}

/// Simulates Graphcore's IPU on real values, and measures what a tensor layout costs.
#[derive(Parser)]
#[command(
    name = "ipusim",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  ipusim example sort > sort.toml && ipusim compare sort.toml
  ipusim run model.onnx --input x=x.npy --html report.html
  ipusim fit model.onnx --largest batch
  ipusim learn

Exit codes: 0 done, 1 a check or --expect failed, 2 bad input, 3 does not fit in tile memory."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Run(run::RunCommand),
    Compare(compare::CompareCommand),
    Explain(explain::ExplainCommand),
    Tune(tune::TuneCommand),
    Fit(fit::FitCommand),
    Generate(generate::GenerateCommand),
    Check(check::CheckCommand),
    Learn(learn::LearnCommand),
    /// List the supported ops and their algorithms
    #[command(after_help = "Example:\n  ipusim ops --json")]
    Ops {
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },
    /// List the targets, or print one as TOML to edit
    #[command(after_help = "Example:\n  ipusim targets mk2 > mine.toml")]
    Targets {
        /// mk1, mk2, bow, c600, or a target file
        name: Option<String>,
    },
    /// List the example scenarios, or print one
    #[command(after_help = "Example:\n  ipusim example sort > sort.toml")]
    Example {
        /// One of those that `ipusim example` lists
        name: Option<String>,
    },
    /// Print a script that completes ipusim's commands and options in a shell
    #[command(after_help = "Example:\n  source <(ipusim completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// Runs the `ipusim` command with the process's arguments.
pub fn main() -> ExitCode {
    ExitCode::from(command(std::env::args_os()))
}

/// Runs the command as the process's only work, and gives its exit code. The first word is its name.
pub fn command(words: impl IntoIterator<Item = OsString>) -> u8 {
    #[cfg(unix)]
    signals::wait_for_writes();
    let words: Vec<_> = words.into_iter().collect();
    let status = match Cli::command().try_get_matches_from(&words) {
        Ok(matches) => {
            let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
            let matches = matches.subcommand().map_or(&matches, |(_, own)| own);
            execute(cli.command, &Invocation { words: &words[1..], matches })
        }
        Err(usage) if usage.use_stderr() => usage.exit(),
        Err(help) => output::print_help(&help).map(|()| Status::Done),
    };
    let status = status.unwrap_or_else(|error| {
        output::warn(&format!("error: {}\n", printable(&error.to_string())));
        Status::BadInput
    });
    #[cfg(unix)]
    signals::end_if_interrupted();
    status as u8
}

fn execute(command: Command, invocation: &Invocation<'_>) -> Result<Status> {
    match command {
        Command::Run(run) => return run.execute(invocation),
        Command::Compare(compare) => return compare.execute(invocation),
        Command::Explain(explain) => return explain.execute(invocation),
        Command::Learn(learn) => return learn.execute(),
        Command::Tune(tune) => return tune.execute(invocation),
        Command::Fit(fit) => return fit.execute(invocation),
        Command::Generate(generate) => return generate.execute(invocation),
        Command::Check(check) => return check.execute(),
        Command::Example { name } => output::print(&examples::text(name.as_deref())?)?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "ipusim", &mut script);
            output::print(&String::from_utf8_lossy(&script))?;
        }
        Command::Ops { json: true } => output::print_json(&catalogue::ops_json())?,
        Command::Ops { json: false } => output::print(&catalogue::ops())?,
        Command::Targets { name: None } => output::print(&catalogue::targets())?,
        Command::Targets { name: Some(name) } => {
            output::print(&TargetChoice::of(&name, "".as_ref()).load()?.to_toml())?
        }
    }
    Ok(Status::Done)
}
