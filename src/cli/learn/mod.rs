//! `ipusim learn`.

mod text;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::{ArgGroup, Args};

use super::settings::TypedSettings;
use super::{Status, output};
use crate::error::{Error, Result, ensure};
use crate::learn::Lesson;
use crate::model::settings::{Arity, Setting};
use crate::report::format::wrapped;
use crate::simulation::Simulation;

/// List the lessons on how an IPU works, take one, or check your answer to its exercise
#[derive(Args)]
#[command(
    group = ArgGroup::new("action").requires("lesson"),
    after_help = "\
The options for the machine and the model apply to the file that --check reads.

Examples:
  ipusim learn ipu
  ipusim learn ipu --scenario > ipu.toml
  ipusim learn ipu --check ipu.toml --tiles 64"
)]
pub(super) struct LearnCommand {
    /// The lesson to take
    lesson: Option<String>,
    /// Print the lesson's scenario, to save and change
    #[arg(long, group = "action")]
    scenario: bool,
    /// Check this scenario, with any options, against the exercise; exit with 1 if it misses
    #[arg(long, value_name = "FILE", group = "action")]
    check: Option<PathBuf>,
    /// Print a hint for the exercise
    #[arg(long, group = "action")]
    hint: bool,
    /// Print the answer to the exercise
    #[arg(long, group = "action")]
    answer: bool,
    #[command(flatten)]
    settings: TypedSettings,
}

impl LearnCommand {
    pub(super) fn execute(self) -> Result<Status> {
        let settings = self.settings.parse()?;
        if let Some(setting) = settings.first() {
            let option = setting.key().option();
            ensure!(self.check.is_some(), "--{option} applies only with --check FILE");
        }
        let Some(name) = &self.lesson else {
            output::print(&text::list())?;
            return Ok(Status::Done);
        };
        let lesson = Lesson::find(name)?;
        if let Some(file) = &self.check {
            return check(lesson, file, settings);
        }
        if self.scenario {
            output::print(lesson.scenario())?;
        } else if self.hint {
            output::print(&text::hint(lesson)?)?;
        } else if self.answer {
            output::print(&text::answer(lesson)?)?;
        } else {
            take(lesson)?;
        }
        Ok(Status::Done)
    }
}

fn check(lesson: &Lesson, file: &Path, settings: Vec<Setting>) -> Result<Status> {
    let simulation = Simulation::load(file)?;
    for (index, setting) in settings.iter().enumerate() {
        let contradicts = |earlier: &Setting| {
            earlier != setting && earlier.competes_with(setting, &simulation.graph)
        };
        ensure!(
            setting.key().arity() == Arity::List || !settings[..index].iter().any(contradicts),
            "--{} gives `{}` several values, and a check takes one",
            setting.key().option(),
            setting.slot().title()
        );
    }
    let attempt = lesson.check(&simulation.with_all(settings))?;
    output::print(&wrapped(&attempt.text, ""))?;
    if !attempt.passed {
        return Ok(Status::Failed);
    }
    output::print(&text::what_follows(lesson))?;
    Ok(Status::Done)
}

fn take(lesson: &Lesson) -> Result<()> {
    let pauses = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    for (index, part) in text::parts(lesson)?.iter().enumerate() {
        if index > 0 {
            output::print("\n")?;
            if pauses && !wants_more()? {
                break;
            }
        }
        output::print(part)?;
    }
    Ok(())
}

fn wants_more() -> Result<bool> {
    output::print("[Enter goes on; q and Enter stops] ")?;
    let mut answer = String::new();
    let read = std::io::stdin()
        .read_line(&mut answer)
        .map_err(|error| Error::io("standard input".as_ref(), error))?;
    output::print("\n")?;
    Ok(read > 0 && !answer.trim().eq_ignore_ascii_case("q"))
}
