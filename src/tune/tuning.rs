//! The search for the best plans, layouts, algorithms and cuts of a whole graph.

use std::collections::HashSet;

use serde::Serialize;

use super::bound::LowerBound;
use super::changes::{self, Change};
use super::cuts;
use super::knobs::{ChangeKind, Space};
use super::outcome::{Outcome, RowNumbers};
use super::search::Search;
use super::stop::Stop;
use crate::error::{Result, ensure, invalid};

use crate::profile::{Chooser, FORMAT, Profile};
use crate::simulation::{Evaluator, Figures, Objective, Simulation, Values};

/// What a search found. It displays as the text of `ipusim tune`, and serialises to that command's JSON.
///
/// See [`Simulation::tune`] for an example.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Tuning {
    format: u32,
    /// What was made smallest.
    pub objective: Objective,
    /// Under the user's settings.
    pub before: Profile,
    /// With the changes. It is never worse.
    pub after: Profile,
    /// In the order in which they were made.
    pub changes: Vec<Change>,
    /// How far any search could go.
    pub lower_bound: LowerBound,
    /// Results that no other beats in both cycles and memory, fastest first.
    pub frontier: Vec<Figures>,
    /// How many costings the search took, besides those that settled the cuts between stages.
    pub evaluated: usize,
    pub(crate) stopped: Stop,
    /// The user's simulation with the changes made.
    #[serde(skip)]
    pub tuned: Simulation,
    #[serde(skip)]
    pub(crate) given: Simulation,
}

impl Simulation {
    /// Searches what the settings leave open, and gives the same answer on any machine. `evaluations` is
    /// the most costings; without it, the search takes as long as a few dozen cost-only runs, or some
    /// seconds on a small model. Up to 27 more settle the cuts between stages.
    ///
    /// ```
    /// use ipusim::{Objective, Simulation};
    ///
    /// let tuning = Simulation::load("examples/median.toml")?.tiles(64).tune(Objective::Cycles, None)?;
    /// assert!(tuning.after.totals.cycles <= tuning.before.totals.cycles);
    /// assert!(tuning.lower_bound.cycles < tuning.after.totals.cycles);
    /// assert_eq!(tuning.tuned.cost()?, tuning.after);
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn tune(&self, objective: Objective, evaluations: Option<usize>) -> Result<Tuning> {
        ensure!(evaluations != Some(0), "`evaluations` must be at least 1");
        let host = &self.host;
        let mut evaluator = Evaluator::for_search(host, Values::Never);
        let prepared = self.prepare()?;
        if let Some((op, algorithm)) = prepared.op_that_needs_values() {
            return Err(invalid!(
                "op `{op}` uses {algorithm}, whose cost depends on values; tune needs another algorithm"
            ));
        }
        let lowered = prepared.lower(host)?;
        let before = prepared.run(&lowered, Values::Never, host)?.profile;

        let first = evaluator.record(prepared.clone(), before);
        evaluator.allow(evaluations);
        let space = Space::new(&prepared, &lowered, RowNumbers::new(&first.profile));
        let mut search =
            Search::new(&space, &mut evaluator, objective, Outcome::of(&first, &space.rows));
        let stopped = search.run()?;
        let found = search.best.figures;
        let before = first.profile;

        let (mut changes, settings) = changes::of(&space, &search.states, &before)?;
        let mut untuned = self.clone();
        untuned.settings_mut().dims.clone_from(&prepared.network.dims);
        let with_changes = settings.into_iter().fold(untuned.clone(), Simulation::with);
        let seen = evaluator.seen().to_vec();
        let evaluated = evaluator.costings();
        evaluator.lift_allowance();
        let settled = cuts::settle(&with_changes, &prepared, found, objective, &mut evaluator)?;
        let figures = settled.figures;
        let mut tuned = settled.candidate.simulation().clone();
        let mut after = settled.profile;
        if objective.score(&figures) >= objective.score(&first.figures) {
            after = untuned.cost()?;
            tuned = untuned;
            changes.clear();
        } else if figures != found {
            changes.push(Change {
                kind: ChangeKind::Cuts,
                subject: "stages' starts".to_owned(),
                names: Vec::new(),
                layer: String::new(),
                from: cuts::starts(&before),
                to: cuts::starts(&after),
                saved: objective.figure(&found) as i64 - objective.figure(&figures) as i64,
                figures,
            });
        }
        let frontier = frontier([seen, vec![Figures::of(&after)]].concat());
        Ok(Tuning {
            format: FORMAT,
            objective,
            lower_bound: LowerBound::of(&prepared, &after),
            before,
            after,
            changes,
            frontier,
            evaluated,
            stopped: evaluator.cut_short().map_or(stopped, Stop::CutShort),
            tuned,
            given: self.clone(),
        })
    }
}

impl Tuning {
    /// The result's profile, which credits the search with the layouts that it chose.
    pub(crate) fn credited(&self) -> Profile {
        let layouts = self.changes.iter().filter(|change| change.kind == ChangeKind::Layout);
        let names: HashSet<_> = layouts.flat_map(|change| &change.names).collect();
        let mut after = self.after.clone();
        for input in after.inputs.iter_mut().filter(|input| names.contains(&input.name)) {
            input.chooser = Chooser::User;
            "the search".clone_into(&mut input.chosen_by);
        }
        after
    }

    /// Writes a scenario that includes the model and reproduces the result.
    pub fn save(&self, path: impl AsRef<std::path::Path>) -> Result<()> {
        let before = self.before.schedule.elapsed_cycles;
        let after = self.after.schedule.elapsed_cycles;
        let comment =
            format!("Written by `ipusim tune`: an estimated {after} cycles, from {before}.");
        self.tuned.save_scenario(path.as_ref(), &comment)
    }
}

fn frontier(mut seen: Vec<Figures>) -> Vec<Figures> {
    // What is faster only because it does not fit is no result.
    let least = seen.iter().map(|figures| figures.excess_bytes).min();
    seen.retain(|figures| figures.excess_bytes == 0 || least > Some(0));
    seen.sort_by_key(|figures| (figures.cycles, figures.max_tile_bytes));
    // A saving of under a fiftieth is no trade worth showing.
    seen.dedup_by(|slower, kept| slower.max_tile_bytes * 50 > kept.max_tile_bytes * 49);
    seen
}
