//! Costing the candidates of a search, within an allowance of work that is the same on any machine.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Instant;

use super::front::Simulation;
use super::moves::Move;
use super::prepared::{Forward, Prepared, Values};
use super::score::Figures;
use crate::engine::{CutShort, Cutoff, Host};
use crate::error::{Error, ErrorKind, Result};
use crate::profile::Profile;
use crate::tensor::Fingerprint;

/// The work that a search may do, in costings from nothing, and the least in its own units.
const COSTINGS: u64 = 36;
const LEAST_WORK: u64 = 28_000_000;
/// Work is counted in messages that are scheduled. A new exchange also counts this many for each tile,
/// for the plans around it. Any step counts some, and one more for so many tiles (all from timings).
const WORK_A_TILE: u64 = 4;
const WORK_A_STEP: u64 = 200;
const TILES_A_WORK: u64 = 6;

/// A candidate, and what it costs.
pub(crate) struct Trial {
    pub(crate) candidate: Prepared,
    pub(crate) profile: Profile,
    pub(crate) figures: Figures,
}

/// A trial, or why its candidate does not suit the model. That is no reason for a search to end.
pub(crate) type Attempt = std::result::Result<Trial, Error>;

#[derive(Clone, Copy)]
enum Allowance {
    Unlimited,
    Costings(usize),
    Work(u64),
}

/// Candidates share their simulation's cache, so each costing works out only what is new in it.
pub(crate) struct Evaluator {
    /// It reports for the search as a whole, and the costings report nothing.
    host: Host,
    /// The host heeds it once there is a trial to show.
    cutoff: Option<Cutoff>,
    cut_short: Option<CutShort>,
    values: Values,
    allowance: Allowance,
    costings: usize,
    work: u64,
    scheduled: HashSet<Fingerprint>,
    /// Those of every trial.
    seen: Vec<Figures>,
}

impl Evaluator {
    pub(crate) fn new(host: &Host, values: Values) -> Self {
        Self {
            host: host.clone(),
            cutoff: None,
            cut_short: None,
            values,
            allowance: Allowance::Unlimited,
            costings: 0,
            work: 0,
            scheduled: HashSet::new(),
            seen: Vec::new(),
        }
    }

    /// For a search that the host's time limit, which starts now, or Ctrl-C may end early.
    pub(crate) fn for_search(host: &Host, values: Values) -> Self {
        let deadline = host.time_limit.and_then(|limit| Instant::now().checked_add(limit));
        let mut evaluator = Self::new(host, values);
        evaluator.cutoff = Some(Cutoff { deadline, interrupt: host.interrupt });
        evaluator
    }

    pub(crate) fn cut_short(&self) -> Option<CutShort> {
        self.cut_short
    }

    /// A search that was cut short has not failed.
    pub(crate) fn unless_cut_short(&self, searched: Result<()>) -> Result<()> {
        match searched {
            Err(error) if error.kind() == ErrorKind::Stopped && self.cut_short.is_some() => Ok(()),
            other => other,
        }
    }

    /// For the last steps of a search, which have limits of their own.
    pub(crate) fn lift_allowance(&mut self) {
        self.allowance = Allowance::Unlimited;
    }

    /// Allows so many costings in all, or else a multiple of the work that has been done so far.
    pub(crate) fn allow(&mut self, costings: Option<usize>) {
        self.allowance = costings
            .map_or(Allowance::Work((COSTINGS * self.work).max(LEAST_WORK)), Allowance::Costings);
    }

    pub(crate) fn costings(&self) -> usize {
        self.costings
    }

    /// An allowance of work refuses no costing, so a search must watch [`Self::percent_spent`].
    pub(crate) fn costings_left(&self) -> usize {
        match self.allowance {
            _ if self.cut_short.is_some() => 0,
            Allowance::Costings(most) => most.saturating_sub(self.costings),
            Allowance::Unlimited | Allowance::Work(_) => usize::MAX,
        }
    }

    pub(crate) fn percent_spent(&self) -> u64 {
        match self.allowance {
            _ if self.cut_short.is_some() => 100,
            Allowance::Unlimited => 0,
            Allowance::Costings(most) => (100 * self.costings / most) as u64,
            Allowance::Work(most) => 100 * self.work / most,
        }
    }

    pub(crate) fn seen(&self) -> &[Figures] {
        &self.seen
    }

    pub(crate) fn report(&self, activity: &str, subject: &str, done: usize, total: usize) {
        self.host.report(activity, subject, done, total);
    }

    /// For a candidate that must suit the model.
    pub(crate) fn cost(&mut self, candidate: Prepared) -> Result<Trial> {
        let profile = candidate.profile(self.values, &self.host.quiet())?;
        Ok(self.record(candidate, profile))
    }

    /// Counts a candidate that its caller has costed.
    pub(crate) fn record(&mut self, candidate: Prepared, profile: Profile) -> Trial {
        if let Some(cutoff) = self.cutoff {
            self.host.cutoff = cutoff;
            cutoff.await_interrupt(true);
        }
        self.costings += 1;
        for step in &profile.steps {
            let tiles = step.kernel_tiles as u64;
            self.work += WORK_A_STEP + tiles / TILES_A_WORK;
            if self.scheduled.insert(step.exchange) {
                self.work +=
                    step.counts.messages / profile.schedule.replicas as u64 + WORK_A_TILE * tiles;
            }
        }
        let figures = Figures::of(&profile);
        self.seen.push(figures);
        Trial { candidate, profile, figures }
    }

    /// It fails only if no candidate could do better, as when a file cannot be read or the search is
    /// asked to stop.
    pub(crate) fn attempt(&mut self, candidate: Result<Prepared>) -> Result<Attempt> {
        match self.host.go_on().and(candidate).and_then(|candidate| self.cost(candidate)) {
            Ok(trial) => Ok(Ok(trial)),
            Err(error) if error.kind() == ErrorKind::Stopped => {
                self.cut_short = self.host.cutoff.reached();
                Err(error)
            }
            Err(error) if matches!(error.kind(), ErrorKind::Io(_) | ErrorKind::Malformed) => {
                Err(error)
            }
            Err(refusal) => {
                self.costings += 1;
                self.work += self.work / self.costings as u64;
                Ok(Err(refusal))
            }
        }
    }

    /// The simulation is given the search's host, so that any costings that its places take are cut short too.
    pub(crate) fn forward(&self, simulation: &Simulation) -> Result<Arc<Forward>> {
        simulation.clone().on_host(self.host.clone()).forward()
    }

    /// `None` if the moves do not suit the model, or if no costings or no time are left.
    pub(crate) fn try_moves(&mut self, base: &Prepared, moves: &[Move]) -> Result<Option<Trial>> {
        if self.costings_left() == 0 {
            return Ok(None);
        }
        match self.attempt(base.after(moves, &self.host.quiet())) {
            Ok(attempt) => Ok(attempt.ok()),
            Err(error) => self.unless_cut_short(Err(error)).map(|()| None),
        }
    }
}

impl Drop for Evaluator {
    fn drop(&mut self) {
        if let Some(cutoff) = self.cutoff {
            cutoff.await_interrupt(false);
        }
    }
}
