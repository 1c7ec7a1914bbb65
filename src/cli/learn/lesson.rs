//! The lessons, and turning one into text with the output of real runs.
//!
//! A lesson's file is a title and then paragraphs. `$ ipusim ...` is run beside the scenario, and
//! its output shown; `> ipusim ...` is left for the student to try; `---` is a pause. The
//! answer follows the last pause.

use std::path::Path;
use std::process::Command;

use crate::error::{Error, Result, ensure, invalid};
use crate::files::write_whole;
use crate::names::{keyword, suggest};
use crate::report::format::{WIDTH, wrapped};

pub(super) struct Lesson {
    pub(super) name: &'static str,
    text: &'static str,
    pub(super) scenario: &'static str,
}

macro_rules! lessons {
    ($($name:literal),+) => {
        &[$(Lesson {
            name: $name,
            text: include_str!(concat!("lessons/", $name, ".txt")),
            scenario: include_str!(concat!("lessons/", $name, ".toml")),
        }),+]
    };
}

pub(super) const LESSONS: &[Lesson] = lessons![
    "tiles",
    "supersteps",
    "workers",
    "views",
    "multicast",
    "reductions",
    "matmul",
    "sorting",
    "loops",
    "memory",
    "pipelines",
    "replicas"
];

impl Lesson {
    pub(super) fn find(typed: &str) -> Result<&'static Self> {
        LESSONS.iter().find(|lesson| lesson.name == keyword(typed)).ok_or_else(|| {
            let advice = suggest(typed, LESSONS.iter().map(|lesson| lesson.name));
            invalid!("there is no lesson `{typed}`; {advice}")
        })
    }

    pub(super) fn title(&self) -> &'static str {
        self.text.lines().next().unwrap_or_default()
    }

    fn file(&self) -> String {
        format!("{}.toml", self.name)
    }

    /// Gives the text between the pauses.
    pub(super) fn parts(&self) -> Result<Vec<String>> {
        let folder =
            tempfile::tempdir().map_err(|error| Error::io(&std::env::temp_dir(), error))?;
        write_whole(&folder.path().join(self.file()), self.scenario.as_bytes())?;
        let lines: Vec<&str> = self.text.lines().collect();
        let mut is_saved = false;
        let mut parts = Vec::new();
        for part in lines.split(|line| *line == "---") {
            let mut paragraphs = Vec::new();
            for lines in part.split(|line| line.is_empty()).filter(|lines| !lines.is_empty()) {
                let mut paragraph = self.paragraph(&lines.join(" "), folder.path())?;
                // The student needs the file before any command that reads it.
                if lines[0].starts_with("$ ") && !is_saved {
                    let save =
                        format!("$ ipusim learn {} --scenario > {}\n", self.name, self.file());
                    paragraph.insert_str(0, &save);
                    is_saved = true;
                }
                paragraphs.push(paragraph);
            }
            parts.push(paragraphs.join("\n"));
        }
        Ok(parts)
    }

    fn paragraph(&self, text: &str, folder: &Path) -> Result<String> {
        if let Some(arguments) = text.strip_prefix("$ ipusim ") {
            return Ok(typed(text) + &self.output_of(arguments, folder)?);
        }
        Ok(match text.strip_prefix("> ") {
            Some(command) => typed(&format!("  {command}")),
            None if text == self.title() => format!("{text}\n{}\n", "=".repeat(text.len())),
            None => wrapped(text, ""),
        })
    }

    /// The command itself is run, so that a lesson shows just what a student would get.
    fn output_of(&self, arguments: &str, folder: &Path) -> Result<String> {
        let program =
            std::env::current_exe().map_err(|error| Error::io("ipusim".as_ref(), error))?;
        let output = Command::new(&program).args(arguments.split(' ')).current_dir(folder).output();
        let output = output.map_err(|error| Error::io(&program, error))?;
        let complaint = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "`ipusim {arguments}` failed: {}", complaint.trim());
        // The profile that follows the steps would bury them.
        let text = String::from_utf8_lossy(&output.stdout);
        let profile = format!("\n{} on ", self.file());
        Ok(text.split(&profile).next().unwrap_or_default().to_owned())
    }
}

/// Continues a long command on further lines, as a shell allows.
fn typed(command: &str) -> String {
    let mut lines = vec![String::new()];
    for (index, option) in command.split(" --").enumerate() {
        let line = lines.last_mut().expect("there is a line");
        match index {
            0 => *line += option,
            _ if line.len() + option.len() + " -- \\".len() <= WIDTH => {
                *line += &format!(" --{option}")
            }
            _ => lines.push(format!("    --{option}")),
        }
    }
    lines.join(" \\\n") + "\n"
}
