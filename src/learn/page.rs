//! A lesson as a terminal or a browser shows it.

use serde::{Deserialize, Serialize};

/// A lesson with the output of its demonstrations, to be serialised.
///
/// It has a `name`, a `title`, a `scenario`, its `parts` and an `exercise`. A part is a list of blocks,
/// each with a `kind`:
///
/// | Kind | Has |
/// |---|---|
/// | `text` | `text`: one paragraph, in which backticks mark code |
/// | `picture` | `svg`, and the same drawing as `text` |
/// | `command` | `command` as it is typed, its `output`, and the `options` of its first run |
///
/// The exercise has a `task`, a `target`, a `hint`, an `answer`, the options of a `solution` and, if
/// that needs other ops, a `solved_scenario`. Options are pairs, as
/// [`Simulation::set`](crate::Simulation::set) takes them.
#[derive(Clone, Debug, Serialize)]
pub struct LessonPage {
    pub(crate) name: &'static str,
    pub(crate) title: String,
    pub(crate) scenario: &'static str,
    pub(crate) parts: Vec<Vec<Block>>,
    pub(crate) exercise: ExercisePage,
}

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub(crate) enum Block {
    Text { text: String },
    Picture(Picture),
    Command { command: String, options: Vec<[String; 2]>, output: String },
}

/// One drawing, for a browser and for a terminal.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Picture {
    svg: String,
    pub(crate) text: String,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct ExercisePage {
    pub(crate) task: String,
    pub(crate) target: String,
    pub(crate) hint: String,
    pub(crate) answer: String,
    pub(crate) solution: Vec<[String; 2]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) solved_scenario: Option<String>,
}

/// Joins the lines of a paragraph.
pub(super) fn one_line(paragraph: &str) -> String {
    paragraph.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Lists phrases as a sentence does: "a, b and c".
pub(super) fn listed(phrases: &[String]) -> String {
    match phrases {
        [] => String::new(),
        [only] => only.clone(),
        [most @ .., last] => format!("{} and {last}", most.join(", ")),
    }
}
