//! The exercise that ends a lesson, and judging an attempt at it.

use serde::{Deserialize, Serialize};

use super::command::Options;
use super::goal::Goal;
use super::page::{ExercisePage, listed, one_line};
use super::rules::Rules;
use crate::error::Result;
use crate::simulation::Simulation;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Exercise {
    task: String,
    /// An attempt must meet all of these.
    target: Vec<Goal>,
    may_change: Rules,
    hint: String,
    answer: String,
    /// The options that solve it, as they are typed.
    #[serde(default)]
    pub(crate) solution: String,
    /// What the solution adds to the end of the scenario.
    added_ops: Option<String>,
}

/// The verdict on an attempt at a lesson's exercise.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Attempt {
    /// Whether it meets the target, having changed only what the exercise allows.
    pub passed: bool,
    /// A paragraph that tells the student how it went. Backticks mark code.
    pub text: String,
}

impl Exercise {
    pub(crate) fn page(&self, scenario: &str) -> Result<ExercisePage> {
        Ok(ExercisePage {
            task: one_line(&self.task),
            target: self.target_in_words(),
            hint: one_line(&self.hint),
            answer: one_line(&self.answer),
            solution: self.solution_options()?.pairs(),
            solved_scenario: self.solved_scenario(scenario),
        })
    }

    pub(super) fn check(&self, scenario: &str, attempt: &Simulation) -> Result<Attempt> {
        // A mistake such as a misspelt name gets its own error, before any rule is applied to it.
        attempt.prepare()?;
        let start = Simulation::from_scenario("lesson.toml", scenario)?;
        if let Some(objection) = self.may_change.objection(&start, attempt)? {
            return Ok(Attempt { passed: false, text: objection });
        }
        let solved = self.solved(scenario)?;
        let profile = attempt.profile()?;
        let mut findings = Vec::new();
        for goal in &self.target {
            findings.push(goal.judge(attempt, &profile, &solved)?);
        }
        let passed = findings.iter().all(|finding| finding.is_met);
        if !passed {
            findings.retain(|finding| !finding.is_met);
        }
        let facts: Vec<_> = findings.into_iter().map(|finding| finding.fact).collect();
        let text = if passed {
            format!("Target met: {}.", listed(&facts))
        } else {
            format!("Not yet: {}. The target is: {}.", listed(&facts), self.target_in_words())
        };
        Ok(Attempt { passed, text })
    }

    fn target_in_words(&self) -> String {
        self.target.iter().map(Goal::to_string).collect::<Vec<_>>().join(", ")
    }

    fn solution_options(&self) -> Result<Options> {
        Options::parse(&self.solution.split_whitespace().collect::<Vec<_>>())
    }

    fn solved_scenario(&self, scenario: &str) -> Option<String> {
        self.added_ops.as_ref().map(|ops| format!("{scenario}\n{ops}"))
    }

    fn solved(&self, scenario: &str) -> Result<Simulation> {
        let edited = self.solved_scenario(scenario);
        let text = edited.as_deref().unwrap_or(scenario);
        Ok(self.solution_options()?.applied_to(&Simulation::from_scenario("solution.toml", text)?))
    }
}
