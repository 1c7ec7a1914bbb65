//! Lessons as text for a terminal.

use crate::error::Result;
use crate::learn::{Block, ExercisePage, Lesson};
use crate::report::format::{WIDTH, wrapped};

pub(super) fn list() -> String {
    let line = |lesson: &Lesson| format!("{:12}{}\n", lesson.name(), lesson.title());
    Lesson::all().iter().map(line).collect()
}

/// Gives the text between the pauses, with the exercise last.
pub(super) fn parts(lesson: &Lesson) -> Result<Vec<String>> {
    let page = lesson.page()?;
    let mut is_saved = false;
    let mut parts = Vec::new();
    let mut paragraphs = vec![heading(&page.title, "=")];
    for part in &page.parts {
        for block in part {
            paragraphs.push(match block {
                Block::Text { text } => wrapped(text, ""),
                Block::Picture(picture) => picture.text.clone(),
                Block::Command { command, output, .. } => {
                    let mut shown = continued(&format!("$ {command}")) + output;
                    // The student needs the file before any command that reads it.
                    if !is_saved && command.contains(&lesson.file()) {
                        shown.insert_str(0, &format!("$ {}\n", save_command(lesson)));
                        is_saved = true;
                    }
                    shown
                }
            });
        }
        parts.push(paragraphs.join("\n"));
        paragraphs.clear();
    }
    parts.push(exercise(lesson, &page.exercise));
    Ok(parts)
}

fn exercise(lesson: &Lesson, exercise: &ExercisePage) -> String {
    let name = lesson.name();
    let file = lesson.file();
    let paragraphs = [
        heading("Exercise", "-"),
        wrapped(&exercise.task, ""),
        wrapped(&format!("Target: {}.", exercise.target), ""),
        format!(
            "Edit {file} or add options like those above, and check your attempt:\n  \
             ipusim learn {name} --check {file}\n"
        ),
        format!("If you are stuck:\n  ipusim learn {name} --hint\n"),
    ];
    paragraphs.join("\n")
}

pub(super) fn hint(lesson: &Lesson) -> Result<String> {
    let exercise = lesson.exercise().page(lesson.scenario())?;
    let hint = wrapped(&exercise.hint, "");
    Ok(format!("{hint}\nIf you are still stuck:\n  ipusim learn {} --answer\n", lesson.name()))
}

pub(super) fn answer(lesson: &Lesson) -> Result<String> {
    let exercise = lesson.exercise().page(lesson.scenario())?;
    let mut paragraphs = vec![wrapped(&exercise.answer, "")];
    paragraphs.extend(exercise.solved_scenario);
    let options = &lesson.exercise().solution;
    if !options.is_empty() {
        let check = format!("  ipusim learn {} --check {} {options}", lesson.name(), lesson.file());
        paragraphs.push(continued(&check));
    }
    Ok(paragraphs.join("\n"))
}

/// Points a student who has passed to the answer's explanation and to the next lesson.
pub(super) fn what_follows(lesson: &Lesson) -> String {
    let mut text = format!("Why it works: ipusim learn {} --answer\n", lesson.name());
    let mut from_here = Lesson::all().iter().skip_while(|other| other.name() != lesson.name());
    if let Some(next) = from_here.nth(1) {
        text += &format!("Next lesson:  ipusim learn {}\n", next.name());
    }
    text
}

fn save_command(lesson: &Lesson) -> String {
    format!("ipusim learn {} --scenario > {}", lesson.name(), lesson.file())
}

fn heading(title: &str, underline: &str) -> String {
    format!("{title}\n{}\n", underline.repeat(title.chars().count()))
}

/// Continues a long command on further lines, as a shell allows.
fn continued(command: &str) -> String {
    let mut options = command.split(" --");
    let mut line = options.next().unwrap_or_default().to_owned();
    let mut text = String::new();
    for option in options {
        if line.len() + option.len() + " -- \\".len() > WIDTH {
            text += &format!("{line} \\\n");
            line = "   ".to_owned();
        }
        line += &format!(" --{option}");
    }
    text + &line + "\n"
}
