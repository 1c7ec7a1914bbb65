//! The moves that are made for all ops at once: saving memory while it is short, and spending it while
//! it is not.

use super::{Gain, Search, Turn};
use crate::error::Result;
use crate::tune::knapsack::{self, Item};

/// The most costings for each sharing out, which correct its guess at the room.
const MAX_CORRECTIONS: usize = 4;

impl Search<'_> {
    /// While memory is short, tries ever lower memory shares.
    pub(super) fn try_lower_shares(&mut self) -> Result<()> {
        if self.ceiling.is_none() {
            return Ok(());
        }
        let frugal: Vec<_> =
            self.space.knobs.iter().map(|knob| self.space.frugal_plans(knob)).collect();
        for halving in 0..frugal.iter().map(Vec::len).max().unwrap_or(0) {
            let mut turns = Vec::new();
            for (knob, plans) in frugal.iter().enumerate() {
                if let Some(plan) = plans.get(halving)
                    && let Some(step) =
                        self.moves(knob).iter().position(|step| step.plan() == *plan)
                    && step != self.states[knob].current
                {
                    turns.push(Turn { knob, step });
                }
            }
            if self.ceiling.is_some()
                && !turns.is_empty()
                && let Some(outcome) = self.cost(&turns)?
            {
                let gain = |&turn: &Turn| {
                    let own = &self.space.knobs[turn.knob].own;
                    Gain {
                        turn,
                        saving: self.saving(
                            self.local_cost(own, &self.best),
                            self.local_cost(own, &outcome),
                        ),
                    }
                };
                let gains: Vec<_> = turns.iter().map(gain).collect();
                self.adopt_if_better(outcome, &gains);
            }
        }
        Ok(())
    }

    /// Shares out spare memory by what the plans gave when they were tried. Says whether that gained.
    pub(super) fn share_out_memory(&mut self) -> Result<bool> {
        let mut margin = 0;
        let mut has_gained = false;
        for _ in 0..MAX_CORRECTIONS {
            let gains = self.best_use_of_room(margin);
            let turns: Vec<_> = gains.iter().map(|gain| gain.turn).collect();
            if turns.is_empty() {
                break;
            }
            let Some(outcome) = self.cost(&turns)? else { break };
            let excess = outcome.figures.excess_bytes as i64;
            if self.adopt_if_better(outcome, &gains) {
                has_gained = true;
            } else if excess == 0 {
                break;
            }
            margin += excess + excess / 4;
        }
        Ok(has_gained)
    }

    /// The turns that would save most, and still leave `margin` bytes free on each IPU's fullest tile.
    fn best_use_of_room(&self, margin: i64) -> Vec<Gain> {
        if self.ceiling.is_some() {
            return Vec::new();
        }
        let mut room: Vec<_> = self.best.room.iter().map(|room| room - margin).collect();
        let mut items = Vec::new();
        let mut current_offers = Vec::new();
        for (knob, state) in self.states.iter().enumerate() {
            let Some(current) = state.offer(state.current) else { continue };
            // Other choices interact, and so are never made on old figures.
            let leader_of = |step: usize| self.moves(knob)[step].plan().leader();
            let mut offers = state.offers.clone();
            offers.retain(|offer| leader_of(offer.step) == leader_of(current.step));
            if offers.iter().all(|offer| offer.bytes <= 0) {
                continue;
            }
            let mut ipus = Vec::new();
            for row in self.space.knobs[knob].own.iter().map(|&row| self.best.rows[row]) {
                room[row.ipu] += row.resident_bytes as i64;
                ipus.push(row.ipu);
            }
            items.push(Item { offers, ipus });
            current_offers.push((knob, current));
        }
        let mut gains = Vec::new();
        for (taken, (knob, current)) in
            knapsack::solve(&items, room).into_iter().zip(current_offers)
        {
            if taken.step != current.step {
                gains.push(Gain {
                    turn: Turn { knob, step: taken.step },
                    saving: current.cost - taken.cost,
                });
            }
        }
        gains
    }
}
