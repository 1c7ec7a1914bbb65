//! The course, and the files that it is read from.
//!
//! A lesson is a name in [`LESSONS`] and two files in `lessons/`. `NAME.toml` is its scenario, and
//! `NAME.lesson.toml` is a [`Script`].

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::command;
use super::exercise::{Attempt, Exercise};
use super::page::{Block, LessonPage, Picture, one_line};
use crate::error::{Result, invalid};
use crate::names::{keyword, suggest};
use crate::simulation::Simulation;

macro_rules! lessons {
    ($($name:literal,)+) => {
        vec![$(Lesson::read(
            $name,
            include_str!(concat!("lessons/", $name, ".toml")),
            include_str!(concat!("lessons/", $name, ".lesson.toml")),
        )),+]
    };
}

static LESSONS: LazyLock<Vec<Lesson>> = LazyLock::new(|| {
    lessons![
        "ipu",
        "tiles",
        "scenarios",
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
        "replicas",
        "streaming",
        "cache",
        "bert",
    ]
});

/// One lesson of the course on how an IPU works, as `ipusim learn` gives it.
///
/// ```
/// use ipusim::{Lesson, Simulation};
///
/// let lesson = Lesson::find("supersteps")?;
/// let start = Simulation::from_scenario("mine.toml", lesson.scenario())?;
/// assert!(!lesson.check(&start)?.passed);
/// assert!(lesson.check(&start.set("layout", "b=like:a")?)?.passed);
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Debug)]
pub struct Lesson {
    name: &'static str,
    scenario: &'static str,
    script: Script,
}

/// What a lesson says and asks.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Script {
    title: String,
    /// The student may pause between parts. Each is paragraphs with blank lines between them. A
    /// paragraph is prose, a `$ ipusim ...` command whose output is shown, or `[picture NAME]`.
    parts: Vec<String>,
    exercise: Exercise,
    #[serde(default)]
    pictures: BTreeMap<String, Picture>,
}

impl Lesson {
    fn read(name: &'static str, scenario: &'static str, script: &str) -> Self {
        let script = toml::from_str(script)
            .unwrap_or_else(|error| panic!("the built-in {name}.lesson.toml is wrong: {error}"));
        Self { name, scenario, script }
    }

    /// Lists the lessons in the order in which to take them.
    pub fn all() -> &'static [Self] {
        &LESSONS
    }

    /// Finds a lesson by its name.
    pub fn find(name: &str) -> Result<&'static Self> {
        LESSONS.iter().find(|lesson| keyword(lesson.name) == keyword(name)).ok_or_else(|| {
            let hint = suggest(name, LESSONS.iter().map(Self::name));
            invalid!("there is no lesson `{name}`; {hint}")
        })
    }

    /// The name that [`find`](Self::find) takes.
    pub fn name(&self) -> &str {
        self.name
    }

    /// The heading of its page.
    pub fn title(&self) -> &str {
        &self.script.title
    }

    /// The text of the scenario that its demonstrations run and its exercise starts from.
    pub fn scenario(&self) -> &str {
        self.scenario
    }

    /// Runs the demonstrations, and gives the whole lesson with their output.
    pub fn page(&self) -> Result<LessonPage> {
        let simulation = self.simulation()?;
        let mut parts = Vec::new();
        for part in &self.script.parts {
            let part = part.replace("\r\n", "\n");
            let blocks = part.split("\n\n").map(|paragraph| self.block(paragraph, &simulation));
            parts.push(blocks.collect::<Result<_>>()?);
        }
        Ok(LessonPage {
            name: self.name,
            title: self.script.title.clone(),
            scenario: self.scenario,
            parts,
            exercise: self.exercise().page(self.scenario)?,
        })
    }

    /// Judges an attempt at the exercise. One that changes more than the exercise allows does not pass.
    /// It is an error if the simulation cannot run.
    pub fn check(&self, attempt: &Simulation) -> Result<Attempt> {
        self.exercise().check(self.scenario, attempt)
    }

    pub(crate) fn exercise(&self) -> &Exercise {
        &self.script.exercise
    }

    /// The name under which the lesson's commands expect its scenario.
    pub(crate) fn file(&self) -> String {
        format!("{}.toml", self.name)
    }

    fn simulation(&self) -> Result<Simulation> {
        Simulation::from_scenario(&self.file(), self.scenario)
    }

    fn block(&self, paragraph: &str, simulation: &Simulation) -> Result<Block> {
        let text = one_line(paragraph);
        if let Some(typed) = text.strip_prefix("$ ") {
            return command::demonstrate(typed, self.scenario, simulation);
        }
        if let Some(name) = text.strip_prefix("[picture ").and_then(|rest| rest.strip_suffix(']')) {
            let picture = self.script.pictures.get(name);
            let picture = picture.ok_or_else(|| invalid!("there is no picture `{name}`"))?;
            return Ok(Block::Picture(picture.clone()));
        }
        Ok(Block::Text { text })
    }
}
