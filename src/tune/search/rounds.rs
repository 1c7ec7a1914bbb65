//! A round of the search: choosing the turns that promise most, and judging each by its own rows.

use std::cmp::Reverse;

use super::{Gain, Search, Turn};
use crate::error::Result;
use crate::tune::knapsack::Offer;
use crate::tune::knobs::{ChangeKind, Knob};
use crate::tune::outcome::{Outcome, RowCost};

/// A round leaves out the knobs that promise under one part in this many of what the best does.
const PATIENCE: u64 = 4;
/// About what copying a tensor to another layout takes at the least.
const REMAPPING_CYCLES: u64 = 600;
/// A plan's first moves, seeding a product and keeping its weights, change no layout.
const LOCAL_MOVES: usize = 2;

impl<'a> Search<'a> {
    /// Says whether anything was left to try.
    pub(super) fn round(&mut self) -> Result<bool> {
        let turns = self.promising_turns();
        if turns.is_empty() {
            return Ok(false);
        }
        for turn in &turns {
            self.count_as_tried(turn.knob);
        }
        self.attempt(&turns)?;
        Ok(true)
    }

    /// The most promising turns whose reaches do not meet.
    fn promising_turns(&mut self) -> Vec<Turn> {
        let mut open: Vec<_> = (0..self.states.len())
            .filter_map(|knob| Some((Reverse(self.promise(knob)?), knob)))
            .collect();
        open.sort_unstable();
        let mut is_taken = vec![false; self.best.rows.len()];
        let mut turns = Vec::new();
        let mut least_promise = 0;
        for (Reverse(promise), knob) in open {
            if promise < least_promise {
                break;
            }
            if self.space.knobs[knob].own.iter().any(|&row| is_taken[row]) {
                continue;
            }
            let Some(turn) = self.next_turn(knob) else { continue };
            let reach = self.reach(turn);
            if reach.iter().all(|&row| !is_taken[row]) {
                for &row in reach {
                    is_taken[row] = true;
                }
                turns.push(turn);
                least_promise = least_promise.max(promise / PATIENCE);
            }
        }
        turns
    }

    /// How much trying a knob is worth, unless all its moves have failed.
    fn promise(&self, number: usize) -> Option<u64> {
        let knob = &self.space.knobs[number];
        let state = &self.states[number];
        if state.moves.get().is_some_and(|moves| state.failures >= moves.len()) {
            None
        } else if knob.kind == ChangeKind::Plan
            && state.tried < LOCAL_MOVES
            && self.ceiling.is_none()
        {
            // These are cheap to try everywhere at once.
            Some(u64::MAX)
        } else {
            Some(self.possible_saving(knob) / (state.tried as u64 + 1))
        }
    }

    /// A guess at what better layouts could save in a knob's reach.
    fn waste(&self, knob: &Knob) -> u64 {
        let waste = |row: &RowCost| {
            if row.is_product {
                // A product's exchange hardly depends on where its operands lie.
                row.copy_cycles + row.exchange_and_sync_cycles / 16
            } else {
                (row.copy_cycles + row.exchange_and_sync_cycles) / 2 + row.cycles / 2
            }
        };
        self.best.sum(&knob.reach, waste) as u64
    }

    /// A guess at what turning a knob could save.
    fn possible_saving(&self, knob: &Knob) -> u64 {
        let waste = self.waste(knob) / 2;
        let cycles = match knob.kind {
            ChangeKind::Layout if self.space.constants.contains(knob.tensors[0]) => waste / 32,
            ChangeKind::Layout => waste,
            ChangeKind::Remapping => {
                waste.saturating_sub(REMAPPING_CYCLES * knob.tensors.len() as u64).max(waste / 16)
                    / 2
            }
            ChangeKind::Plan if !self.space.has_planner(knob.nodes[0]) => waste,
            _ => self.best.sum(&knob.own, |row| row.cycles) as u64 / 2 + waste / 2,
        };
        cycles + self.local_cost(&knob.reach, &self.best).bytes_over_ceiling as u64
    }

    /// A knob's next move, if it has one that has not failed and that could pay for itself.
    fn next_turn(&mut self, knob: usize) -> Option<Turn> {
        let count = self.moves(knob).len();
        while self.states[knob].failures < count {
            let turn = Turn { knob, step: (self.states[knob].tried + 1) % count };
            if turn.step != self.states[knob].current && self.could_pay(turn) {
                return Some(turn);
            }
            self.count_as_tried(knob);
        }
        None
    }

    fn could_pay(&self, turn: Turn) -> bool {
        let knob = &self.space.knobs[turn.knob];
        let step = self.move_of(turn);
        if self.ceiling.is_some() {
            !step.plan().is_resident
        } else if knob.kind == ChangeKind::Remapping {
            self.space.price(knob, step) <= self.waste(knob)
        } else {
            self.space.price(knob, step) as i64 <= self.local_cost(&knob.reach, &self.best).cycles
        }
    }

    fn count_as_tried(&mut self, knob: usize) {
        self.states[knob].tried += 1;
        self.states[knob].failures += 1;
    }

    /// The rows whose cost a turn can change. Keeping weights changes no layout.
    fn reach(&self, turn: Turn) -> &'a [usize] {
        let from = self.moves(turn.knob)[self.states[turn.knob].current].plan();
        let to = self.move_of(turn).plan();
        let knob = &self.space.knobs[turn.knob];
        let is_local =
            knob.kind == ChangeKind::Plan && from.split == to.split && from.leader() == to.leader();
        if is_local { &knob.own } else { &knob.reach }
    }

    fn attempt(&mut self, turns: &[Turn]) -> Result<()> {
        let Some(outcome) = self.cost(turns)? else {
            // One of them cannot be made, and the others may still be worth it.
            if turns.len() > 1 {
                for half in turns.chunks(turns.len().div_ceil(2)) {
                    self.attempt(half)?;
                }
            }
            return Ok(());
        };
        let mut gains: Vec<_> =
            turns.iter().filter_map(|&turn| self.judge(turn, &outcome)).collect();
        if let [turn] = *turns
            && !(gains.is_empty() && self.move_of(turn).plan().is_resident)
        {
            // Alone, a turn is judged by the whole run.
            self.adopt_if_better(outcome, &[Gain { turn, saving: 1 }]);
            return Ok(());
        }
        gains.sort_by_key(|gain| Reverse(gain.saving));
        let mut known = (gains.len() == turns.len()).then(|| outcome.clone());
        while !gains.is_empty() {
            let together = match known.take() {
                Some(outcome) => Some(outcome),
                None => self.cost(&gains.iter().map(|gain| gain.turn).collect::<Vec<_>>())?,
            };
            if together.is_some_and(|outcome| self.adopt_if_better(outcome, &gains)) {
                return Ok(());
            }
            gains.truncate(gains.len() / 2);
        }
        // With no costing left to pick the gainers out, all of the turns together may still be better.
        if self.evaluator.costings_left() == 0 {
            let all: Vec<_> = turns.iter().map(|&turn| Gain { turn, saving: 1 }).collect();
            self.adopt_if_better(outcome, &all);
        }
        Ok(())
    }

    /// Notes what a turn gave in a trial, and gives its gain if it should be made at once. One that takes
    /// much memory for its gain waits for [`Self::share_out_memory`].
    fn judge(&mut self, turn: Turn, outcome: &Outcome) -> Option<Gain> {
        let knob = &self.space.knobs[turn.knob];
        let reach = self.reach(turn);
        let before = self.local_cost(reach, &self.best);
        let after = self.local_cost(reach, outcome);
        let bytes_before = self.best.sum(&knob.own, |row| row.resident_bytes);
        let bytes_after = outcome.sum(&knob.own, |row| row.resident_bytes);
        let cycles_saved = before.counted_cycles - after.counted_cycles;
        if knob.kind == ChangeKind::Plan {
            let state = &mut self.states[turn.knob];
            let current = state.current;
            let cost = state.offer(current).map_or(0, |offer| offer.cost);
            state.offers.retain(|offer| offer.step != turn.step && offer.step != current);
            state.offers.push(Offer { step: current, cost, bytes: bytes_before });
            state.offers.push(Offer {
                step: turn.step,
                cost: cost - cycles_saved,
                bytes: bytes_after,
            });
        }
        let is_gain = after < before || (after == before && turn.step == 0);
        let is_worth_its_memory = bytes_after - bytes_before <= cycles_saved.max(0);
        (is_gain && is_worth_its_memory).then(|| Gain { turn, saving: self.saving(before, after) })
    }
}
