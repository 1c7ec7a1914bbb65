//! The result of checking one simulation.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::baseline::Baseline;
use super::budget::Overrun;
use super::changes::{self, ModelChange};
use super::compare::{Difference, Effect, Strictness, differences};
use super::level::Level;
use super::matching;
use crate::profile::{By, Counts, Memory, Profile};

/// How a run stands to its baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    /// Only a budget was asked for.
    NotCompared,
    Same,
    Recorded,
    Better,
    Tolerated,
    Worse,
    /// Nothing is worse, but the check is exact.
    Inexact,
    Missing,
    OtherCostModel,
    OtherTarget,
}

impl Standing {
    pub(crate) fn passes(self) -> bool {
        use Standing::*;
        matches!(self, NotCompared | Same | Recorded | Better | Tolerated)
    }
}

/// What a [`Gate`](crate::Gate) found. It displays as the text that `ipusim check` prints.
///
/// See [`Gate`](crate::Gate) for an example.
#[derive(Clone, Debug)]
#[must_use = "a failed check is not an error: call `assert_passed` or `passed`"]
pub struct Verdict {
    pub(crate) path: PathBuf,
    pub(crate) baseline: Option<PathBuf>,
    /// Whether the files alone gave this run, so that the command line can record it.
    pub(crate) is_from_files: bool,
    pub(crate) level: Level,
    pub(crate) by: Option<By>,
    pub(crate) has_budget: bool,
    pub(crate) standing: Standing,
    pub(crate) totals: Counts,
    pub(crate) elapsed_cycles: u64,
    pub(crate) memory: Memory,
    /// This is the memory that each tile has.
    pub(crate) tile_bytes: u64,
    pub(crate) overruns: Vec<Overrun>,
    pub(crate) differences: Vec<Difference>,
    pub(crate) changes: Vec<ModelChange>,
}

impl Verdict {
    pub(super) fn new(path: &Path, profile: &Profile, overruns: Vec<Overrun>) -> Self {
        Self {
            path: path.to_owned(),
            baseline: None,
            is_from_files: false,
            level: Level::default(),
            by: None,
            has_budget: false,
            standing: Standing::NotCompared,
            totals: profile.totals,
            elapsed_cycles: profile.schedule.elapsed_cycles,
            memory: profile.memory.clone(),
            tile_bytes: profile.target.tile_bytes,
            overruns,
            differences: Vec::new(),
            changes: Vec::new(),
        }
    }

    /// Whether the program fits, keeps to its budget and is acceptable beside its baseline.
    pub fn passed(&self) -> bool {
        self.standing.passes() && self.overruns.is_empty() && self.memory.fits
    }

    /// Asserts that the check passed, for use in tests.
    ///
    /// # Panics
    ///
    /// If the check failed, with the report as the message.
    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.passed(), "\n{self}");
    }

    pub(super) fn compare(&mut self, was: &Baseline, now: &Baseline, strictness: Strictness) {
        let cost_model = changes::of_cost_model(was, now);
        let target = changes::of_target(was, now);
        let ops = matching::ops(was, now);
        let model = changes::of_model(was, now, &ops);
        let has = |what| model.iter().any(|change| change.what == what);
        let is_shifted = has(ModelChange::OP) && has(ModelChange::SHIFTED);
        self.differences = differences(was, now, &ops, strictness, self.level, is_shifted);
        let judged = self
            .differences
            .iter()
            .filter(|difference| difference.op.is_none() || self.level == Level::Ops);
        // The memory share is the planners' setting, and no part of the machine.
        let is_other_target =
            target.iter().any(|change| change.name.as_deref() != Some("memory_share"));
        self.standing = match judged.map(|difference| difference.effect).min() {
            _ if cost_model.is_some() => Standing::OtherCostModel,
            _ if is_other_target => Standing::OtherTarget,
            None => Standing::Same,
            Some(Effect::Worse) => Standing::Worse,
            Some(_) if strictness == Strictness::Exact => Standing::Inexact,
            Some(Effect::Tolerated | Effect::Incidental) => Standing::Tolerated,
            Some(_) => Standing::Better,
        };
        // Figures from another cost model or machine say nothing about the user's model.
        if matches!(self.standing, Standing::OtherCostModel | Standing::OtherTarget) {
            for difference in &mut self.differences {
                difference.effect = Effect::Unjudged;
            }
        }
        self.changes = cost_model.into_iter().chain(target).chain(model).collect();
    }
}
