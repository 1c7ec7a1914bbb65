//! `ipusim learn`.

mod lesson;

use std::io::IsTerminal;

use clap::Args;

use self::lesson::{LESSONS, Lesson};
use super::output;
use crate::error::{Error, Result};

/// List the lessons on how an IPU works, or take one
#[derive(Args)]
#[command(after_help = "\
Examples:
  ipusim learn tiles
  ipusim learn tiles --scenario > tiles.toml")]
pub(super) struct LearnCommand {
    /// The lesson to take
    lesson: Option<String>,
    /// Print the lesson's scenario, to save and change
    #[arg(long, requires = "lesson")]
    scenario: bool,
}

impl LearnCommand {
    pub(super) fn execute(self) -> Result<()> {
        match self.lesson.as_deref().map(Lesson::find).transpose()? {
            Some(lesson) if self.scenario => output::print(lesson.scenario),
            Some(lesson) => take(lesson),
            None => {
                let line = |lesson: &Lesson| format!("{:12}{}\n", lesson.name, lesson.title());
                output::print(&LESSONS.iter().map(line).collect::<String>())
            }
        }
    }
}

fn take(lesson: &Lesson) -> Result<()> {
    let pauses = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
    for (index, part) in lesson.parts()?.iter().enumerate() {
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
