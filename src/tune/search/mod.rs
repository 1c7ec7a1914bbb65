//! The search over layouts, algorithms and plans. One costing tries a move on each of many knobs, whose
//! reaches do not meet, so that the rows of the profile say what each gained. The gainers are then
//! confirmed together.

mod memory;
mod rounds;

use std::cell::OnceCell;

use super::knapsack::Offer;
use super::knobs::Space;
use super::outcome::{Outcome, RowCost};
use super::stop::Stop;
use crate::error::Result;
use crate::simulation::{Evaluator, Figures, Move, Objective, Score};

/// Every combination is tried if there are no more than this, of no more knobs than that.
const MAX_COMBINATIONS: usize = 300;
const MAX_COMBINED_KNOBS: usize = 4;
/// Spare memory is shared out again when so many percent of the allowance have been spent.
const SHARING_POINTS: [u64; 5] = [6, 25, 50, 75, 92];

/// One of the moves of one knob. Each knob's first move is its default.
#[derive(Clone, Copy, PartialEq)]
struct Turn {
    knob: usize,
    step: usize,
}

/// A turn, and how much of the objective it saves.
#[derive(Clone, Copy)]
struct Gain {
    turn: Turn,
    saving: i64,
}

/// What is known of a knob.
#[derive(Default)]
pub(super) struct KnobState {
    moves: OnceCell<Vec<Move>>,
    /// The number of the move that the best trial has.
    current: usize,
    /// How many moves it has tried in all.
    tried: usize,
    /// How many it has tried since anything in its reach last changed.
    failures: usize,
    offers: Vec<Offer>,
    /// Its share of the objective's fall.
    pub(super) saved: i64,
    pub(super) last_change: Option<Adoption>,
}

/// When a trial became the best.
#[derive(Clone, Copy)]
pub(super) struct Adoption {
    pub(super) costing: usize,
    pub(super) figures: Figures,
}

impl KnobState {
    /// Its move, unless that is its default.
    pub(super) fn chosen(&self) -> Option<&Move> {
        if self.current == 0 { None } else { self.moves.get()?.get(self.current) }
    }

    fn offer(&self, step: usize) -> Option<Offer> {
        self.offers.iter().copied().find(|offer| offer.step == step)
    }
}

/// What some rows cost together. Less is better, field by field.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct LocalCost {
    bytes_over_ceiling: i64,
    /// Those that the objective counts.
    counted_cycles: i64,
    cycles: i64,
}

/// How the search ranks its trials. Less is better, field by field.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    excess_bytes: u64,
    /// It is zero unless memory is the objective.
    peak_bytes: u64,
    /// Among equal peaks, the one that fewer ops come near is nearer to falling.
    bytes_over_ceiling: i64,
    score: Score,
    cycles_of_all_ops: i64,
    choices: usize,
}

pub(super) struct Search<'a> {
    space: &'a Space<'a>,
    evaluator: &'a mut Evaluator,
    objective: Objective,
    pub(super) states: Vec<KnobState>,
    pub(super) best: Outcome,
    was_short_of_memory: bool,
    /// While memory is short, the bytes that every op should come under.
    ceiling: Option<u64>,
}

impl<'a> Search<'a> {
    pub(super) fn new(
        space: &'a Space<'a>,
        evaluator: &'a mut Evaluator,
        objective: Objective,
        first: Outcome,
    ) -> Self {
        let ceiling = ceiling(objective, &first.figures);
        let states = space.knobs.iter().map(|_| KnobState::default()).collect();
        Self {
            space,
            evaluator,
            objective,
            states,
            best: first,
            was_short_of_memory: ceiling.is_some(),
            ceiling,
        }
    }

    pub(super) fn run(&mut self) -> Result<Stop> {
        if self.states.is_empty() {
            return Ok(Stop::NothingOpen);
        }
        if let Some(combinations) = self.few_combinations() {
            self.try_all(&combinations)?;
            return Ok(Stop::Exhausted);
        }
        self.try_lower_shares()?;
        for point in SHARING_POINTS {
            while self.evaluator.percent_spent() < point && self.round()? {}
            self.share_out_memory()?;
        }
        while self.evaluator.percent_spent() < 100 {
            if !self.round()? && !self.share_out_memory()? {
                return Ok(Stop::Settled);
            }
        }
        Ok(Stop::Limit)
    }

    fn moves(&self, knob: usize) -> &[Move] {
        self.states[knob]
            .moves
            .get_or_init(|| self.space.moves(&self.space.knobs[knob], self.was_short_of_memory))
    }

    fn move_of(&self, turn: Turn) -> &Move {
        &self.moves(turn.knob)[turn.step]
    }

    /// The best trial with these turns made. Some cannot be lowered, such as a circle of `like:`.
    fn cost(&mut self, turns: &[Turn]) -> Result<Option<Outcome>> {
        let best = self.objective.figure(&self.best.figures).to_string();
        let spent = self.evaluator.percent_spent().min(100) as usize;
        self.evaluator.report("searching; the best so far is", &best, spent, 100);
        let moves: Vec<_> = turns.iter().map(|&turn| self.move_of(turn).clone()).collect();
        let trial = self.evaluator.try_moves(&self.best.candidate, &moves)?;
        Ok(trial.map(|trial| Outcome::of(&trial, &self.space.rows)))
    }

    fn local_cost(&self, rows: &[usize], outcome: &Outcome) -> LocalCost {
        let ceiling = self.ceiling.unwrap_or(u64::MAX);
        let counted = |row: &RowCost| match self.objective {
            Objective::Exchange => row.exchange_and_sync_cycles,
            Objective::Cycles | Objective::Memory => row.cycles,
        };
        LocalCost {
            bytes_over_ceiling: outcome.sum(rows, |row| row.peak_bytes.saturating_sub(ceiling)),
            counted_cycles: outcome.sum(rows, counted),
            cycles: outcome.sum(rows, |row| row.cycles),
        }
    }

    /// How much of the objective a change of local cost saves.
    fn saving(&self, before: LocalCost, after: LocalCost) -> i64 {
        match self.objective {
            Objective::Memory => before.bytes_over_ceiling - after.bytes_over_ceiling,
            Objective::Cycles | Objective::Exchange => before.counted_cycles - after.counted_cycles,
        }
    }

    fn rank(&self, outcome: &Outcome) -> Rank {
        let figures = &outcome.figures;
        let whole = self.local_cost(&(0..outcome.rows.len()).collect::<Vec<_>>(), outcome);
        let choices = &outcome.candidate.choices;
        Rank {
            excess_bytes: figures.excess_bytes,
            peak_bytes: if self.objective == Objective::Memory {
                figures.max_tile_bytes
            } else {
                0
            },
            bytes_over_ceiling: whole.bytes_over_ceiling,
            score: self.objective.score(figures),
            cycles_of_all_ops: whole.cycles,
            choices: choices.layouts.len() + choices.plans.len() + choices.algorithms.len(),
        }
    }

    /// Makes a trial the best, and shares what it saved among its turns in proportion to their gains.
    fn adopt(&mut self, outcome: Outcome, gains: &[Gain]) {
        let figure = |outcome: &Outcome| i128::from(self.objective.figure(&outcome.figures));
        let mut unshared = figure(&self.best) - figure(&outcome);
        let mut claims: i128 = gains.iter().map(|gain| i128::from(gain.saving)).sum();
        let mut is_changed = vec![false; outcome.rows.len()];
        for (done, &Gain { turn, saving }) in gains.iter().enumerate() {
            let share = match claims {
                0 => unshared / (gains.len() - done) as i128,
                _ => unshared.saturating_mul(saving.into()) / claims,
            };
            unshared -= share;
            claims -= i128::from(saving);
            let state = &mut self.states[turn.knob];
            state.current = turn.step;
            state.saved += share as i64;
            state.last_change =
                Some(Adoption { costing: self.evaluator.costings(), figures: outcome.figures });
            for &row in &self.space.knobs[turn.knob].reach {
                is_changed[row] = true;
            }
        }
        for (knob, state) in self.space.knobs.iter().zip(&mut self.states) {
            if self.ceiling.is_some() || knob.reach.iter().any(|&row| is_changed[row]) {
                state.failures = 0;
            }
        }
        self.ceiling = ceiling(self.objective, &outcome.figures);
        self.best = outcome;
    }

    /// Says whether it was better.
    fn adopt_if_better(&mut self, outcome: Outcome, gains: &[Gain]) -> bool {
        let is_better = self.rank(&outcome) < self.rank(&self.best);
        if is_better {
            self.adopt(outcome, gains);
        }
        is_better
    }

    /// Every combination of moves, the defaults first, if there are few enough to try.
    fn few_combinations(&self) -> Option<Vec<Vec<Turn>>> {
        if self.states.len() > MAX_COMBINED_KNOBS {
            return None;
        }
        let count: usize = (0..self.states.len()).map(|knob| self.moves(knob).len()).product();
        if count > MAX_COMBINATIONS || count - 1 > self.evaluator.costings_left() {
            return None;
        }
        let mut combinations = vec![Vec::new()];
        for knob in 0..self.states.len() {
            let mut longer = Vec::new();
            for turns in &combinations {
                longer.extend(
                    (0..self.moves(knob).len())
                        .map(|step| [turns, &[Turn { knob, step }][..]].concat()),
                );
            }
            combinations = longer;
        }
        Some(combinations)
    }

    fn try_all(&mut self, combinations: &[Vec<Turn>]) -> Result<()> {
        let mut tried = vec![(&combinations[0], self.best.clone())];
        for turns in &combinations[1..] {
            if let Some(outcome) = self.cost(turns)? {
                tried.push((turns, outcome));
            }
        }
        let &(winner, _) =
            tried.iter().min_by_key(|(_, outcome)| self.rank(outcome)).expect("one was tried");
        // Its turns are adopted one at a time, to learn what each saves.
        let mut so_far = combinations[0].clone();
        let mut gains = Vec::new();
        for &turn in winner.iter().filter(|turn| turn.step > 0) {
            so_far[turn.knob] = turn;
            gains.push(Gain { turn, saving: 1 });
            if let Some((_, outcome)) = tried.iter().find(|(turns, _)| **turns == so_far) {
                self.adopt(outcome.clone(), &std::mem::take(&mut gains));
            }
        }
        Ok(())
    }
}

/// The bytes that every op should come under, if memory is short.
fn ceiling(objective: Objective, figures: &Figures) -> Option<u64> {
    let peak = figures.max_tile_bytes;
    let room = peak - figures.excess_bytes;
    match objective {
        Objective::Memory => Some(room.min(peak - peak / 8)),
        Objective::Cycles | Objective::Exchange => (room < peak).then_some(room),
    }
}
