//! The search. One costing tries a move on each of many knobs, whose reaches do not meet, so that the
//! rows of the profile say what each gained. The gainers are then confirmed together.

use std::cell::OnceCell;
use std::cmp::Reverse;

use super::knapsack::{self, Item, Offer};
use super::knobs::{ChangeKind, Knob, Move, Space};
use super::objective::{Figures, Objective, Stop};
use super::trial::{Burden, Row, Trial, Trials};
use crate::engine::Host;

/// Every combination is tried if there are no more than this, of no more knobs than that.
const MAX_COMBINATIONS: usize = 300;
const MAX_COMBINED: usize = 4;
/// Spare memory is shared out again when so many hundredths of the search have been spent.
const LAPS: [u64; 5] = [6, 25, 50, 75, 92];
/// The most costings for each sharing out, which correct its guess at the room.
const FILLINGS: usize = 4;
/// A round leaves out the knobs that promise under one part in this many of what the best does.
const PATIENCE: u64 = 4;
/// About what copying a tensor to another layout takes at the least.
const REMAPPING_CYCLES: u64 = 600;

/// Seeding a product, and keeping its weights.
const LOCAL_MOVES: usize = 2;

/// A knob's number and a move's.
type Turn = (usize, usize);

/// What is known of a knob.
#[derive(Default)]
pub(super) struct State {
    moves: OnceCell<Vec<Move>>,
    at: usize,
    /// How many moves it has tried, in all and since anything in its reach last changed.
    tried: usize,
    failures: usize,
    /// Of the moves that it has tried, with costs that count from any one of them.
    offers: Vec<(usize, Offer)>,
    /// Of the objective.
    pub(super) saved: i64,
    /// The costing that last changed it, and what that gave.
    pub(super) changed: Option<(usize, Figures)>,
}

impl State {
    pub(super) fn current(&self) -> &Move {
        self.moves.get().map_or(&Move::Default, |moves| &moves[self.at])
    }

    fn offer(&self, step: usize) -> Option<Offer> {
        self.offers.iter().find(|it| it.0 == step).map(|it| it.1)
    }
}

pub(super) struct Search<'a> {
    space: &'a Space<'a>,
    host: &'a Host,
    objective: Objective,
    pub(super) trials: Trials<'a>,
    pub(super) states: Vec<State>,
    pub(super) best: Trial,
    /// Whether memory was short at the start.
    lists_frugal: bool,
    /// While memory is short, the bytes that every op should come under.
    ceiling: Option<u64>,
}

fn sum(rows: &[usize], trial: &Trial, figure: impl Fn(&Row) -> u64) -> i64 {
    rows.iter().map(|&row| figure(&trial.rows[row])).fold(0, u64::saturating_add).min(1 << 60)
        as i64
}

impl<'a> Search<'a> {
    pub(super) fn new(
        space: &'a Space<'a>,
        host: &'a Host,
        objective: Objective,
        (trials, best): (Trials<'a>, Trial),
    ) -> Self {
        let states = space.knobs.iter().map(|_| State::default()).collect();
        let lists_frugal = objective == Objective::Memory || best.figures.excess_bytes > 0;
        let mut search =
            Self { space, host, objective, trials, states, best, lists_frugal, ceiling: None };
        search.set_ceiling();
        search
    }

    pub(super) fn run(&mut self) -> Stop {
        if self.states.is_empty() {
            return Stop::NothingOpen;
        }
        if self.try_every_combination() {
            return Stop::Exhausted;
        }
        self.lower_shares();
        for lap in LAPS {
            while self.trials.spent() < lap && self.round() {}
            self.fill();
        }
        while self.trials.spent() < 100 {
            if !self.round() && !self.fill() {
                return Stop::Settled;
            }
        }
        Stop::Limit
    }

    fn set_ceiling(&mut self) {
        let Figures { max_tile_bytes: peak, excess_bytes, .. } = self.best.figures;
        self.ceiling = match self.objective {
            Objective::Memory => Some((peak - peak / 8).min(peak - excess_bytes)),
            _ => (excess_bytes > 0).then_some(peak - excess_bytes),
        };
    }

    fn moves(&self, knob: usize) -> &[Move] {
        let list = || self.space.moves(&self.space.knobs[knob], self.lists_frugal);
        self.states[knob].moves.get_or_init(list)
    }

    fn cost(&mut self, turns: &[Turn]) -> Option<Trial> {
        let mut choices = self.best.choices.clone();
        let best = self.objective.figure(&self.best.figures);
        for &(knob, step) in turns {
            self.space.knobs[knob].set(&mut choices, &self.moves(knob)[step]);
        }
        let spent = self.trials.spent().min(100) as usize;
        self.host.report("searching; the best so far is", &best.to_string(), spent, 100);
        self.trials.cost(choices)
    }

    fn burden(&self, rows: &[usize], trial: &Trial) -> Burden {
        let over = |row: &Row| row.peak_bytes.saturating_sub(self.ceiling.unwrap_or(u64::MAX));
        let counted = |row: &Row| {
            if self.objective == Objective::Exchange { row.exchange } else { row.cycles }
        };
        Burden {
            over: sum(rows, trial, over),
            counted: sum(rows, trial, counted),
            all: sum(rows, trial, |row| row.cycles),
        }
    }

    /// Lower is better. Among equal peaks, it prefers the one that fewer ops come near.
    fn score(&self, trial: &Trial) -> impl Ord + use<> {
        let Figures { excess_bytes, max_tile_bytes, cycles, .. } = trial.figures;
        let Burden { over, all, .. } =
            self.burden(&(0..trial.rows.len()).collect::<Vec<_>>(), trial);
        let peak = if self.objective == Objective::Memory { max_tile_bytes } else { 0 };
        let changes = trial.choices.layouts.len()
            + trial.choices.plans.len()
            + trial.choices.algorithms.len();
        (excess_bytes, peak, over, self.objective.figure(&trial.figures), cycles, all, changes)
    }

    /// Makes `trial` the best, and shares what it saved among the turns by their gains.
    fn adopt(&mut self, trial: Trial, turns: &[(Turn, i64)]) {
        let figure = |trial: &Trial| self.objective.figure(&trial.figures) as i128;
        let mut left = figure(&self.best) - figure(&trial);
        let mut gains: i128 = turns.iter().map(|it| i128::from(it.1)).sum();
        let mut is_changed = vec![false; trial.rows.len()];
        for (nth, &((knob, step), gain)) in turns.iter().enumerate() {
            let share = match gains {
                0 => left / (turns.len() - nth) as i128,
                _ => left.saturating_mul(gain.into()) / gains,
            };
            (left, gains) = (left - share, gains - i128::from(gain));
            let state = &mut self.states[knob];
            (state.at, state.changed) = (step, Some((self.trials.count, trial.figures)));
            state.saved += share as i64;
            self.space.knobs[knob].reach.iter().for_each(|&row| is_changed[row] = true);
        }
        let was_short = self.ceiling.is_some();
        self.best = trial;
        self.set_ceiling();
        for (knob, state) in self.space.knobs.iter().zip(&mut self.states) {
            if was_short || knob.reach.iter().any(|&row| is_changed[row]) {
                state.failures = 0;
            }
        }
    }

    fn adopt_if_better(&mut self, trial: Option<Trial>, turns: &[(Turn, i64)]) -> bool {
        let better = trial.filter(|trial| self.score(trial) < self.score(&self.best));
        better.map(|trial| self.adopt(trial, turns)).is_some()
    }

    /// Says whether there were few enough.
    fn try_every_combination(&mut self) -> bool {
        let knobs = 0..self.states.len();
        let count = || knobs.clone().map(|knob| self.moves(knob).len()).product::<usize>();
        if knobs.len() > MAX_COMBINED || count() > self.trials.left().min(MAX_COMBINATIONS) {
            return false;
        }
        let all = knobs.fold(vec![Vec::new()], |all: Vec<Vec<Turn>>, knob| {
            let each = all.iter().flat_map(|turns| {
                (0..self.moves(knob).len()).map(move |step| [&turns[..], &[(knob, step)]].concat())
            });
            each.collect()
        });
        let mut best = (self.score(&self.best), &all[0]);
        for turns in &all[1..] {
            best = self
                .cost(turns)
                .map(|it| (self.score(&it), turns))
                .into_iter()
                .fold(best, Ord::min);
        }
        // One at a time, to learn what each saves.
        for &turn in best.1.iter().filter(|turn| turn.1 > 0) {
            let mut choices = self.best.choices.clone();
            self.space.knobs[turn.0].set(&mut choices, &self.moves(turn.0)[turn.1]);
            self.trials.cost_again(choices).into_iter().for_each(|it| self.adopt(it, &[(turn, 1)]));
        }
        true
    }

    /// While memory is short, tries ever lower shares for all ops at once.
    fn lower_shares(&mut self) {
        let knobs = self.space.knobs.iter().filter(|_| self.ceiling.is_some());
        let frugal: Vec<_> = knobs.map(|knob| self.space.frugal(knob)).collect();
        for halving in 0..frugal.iter().map(Vec::len).max().unwrap_or(0) {
            let turn = |(knob, moves): (usize, &Vec<Move>)| {
                let step = moves
                    .get(halving)
                    .and_then(|it| self.moves(knob).iter().position(|step| step == it));
                step.filter(|&step| step != self.states[knob].at).map(|step| (knob, step))
            };
            let turns: Vec<_> = frugal.iter().enumerate().filter_map(turn).collect();
            let Some(trial) =
                (self.ceiling.is_some() && !turns.is_empty()).then(|| self.cost(&turns)).flatten()
            else {
                continue;
            };
            let gain = |&turn: &Turn| {
                let own = |trial| self.burden(&self.space.knobs[turn.0].own, trial);
                (turn, own(&self.best).figure(self.objective) - own(&trial).figure(self.objective))
            };
            let turns: Vec<_> = turns.iter().map(gain).collect();
            self.adopt_if_better(Some(trial), &turns);
        }
    }

    /// A guess at what better layouts could save in a knob's reach.
    fn waste(&self, knob: &Knob) -> u64 {
        // A product's exchange hardly depends on where its operands lie.
        let waste = |row: &Row| {
            if row.is_product {
                row.copies + row.exchange / 16
            } else {
                (row.copies + row.exchange) / 2 + row.cycles / 2
            }
        };
        sum(&knob.reach, &self.best, waste) as u64
    }

    /// A guess at what turning a knob could save.
    fn stake(&self, knob: &Knob) -> u64 {
        let waste = self.waste(knob) / 2;
        let cycles = match knob.kind {
            ChangeKind::Layout if self.space.constants.contains(knob.tensors[0]) => waste / 32,
            ChangeKind::Layout => waste,
            ChangeKind::Remapping => {
                waste.saturating_sub(REMAPPING_CYCLES * knob.tensors.len() as u64).max(waste / 16)
                    / 2
            }
            ChangeKind::Plan if !self.space.has_planner[knob.nodes[0].0] => waste,
            _ => sum(&knob.own, &self.best, |row| row.cycles) as u64 / 2 + waste / 2,
        };
        cycles + self.burden(&knob.reach, &self.best).over as u64
    }

    /// A knob's next move, if it has one that has not failed.
    fn next_move(&mut self, knob: usize) -> Option<usize> {
        let count = self.moves(knob).len();
        while self.states[knob].failures < count {
            let step = (self.states[knob].tried + 1) % count;
            let own = &self.space.knobs[knob];
            let next = &self.moves(knob)[step];
            let could_pay = match (self.ceiling, own.kind) {
                (Some(_), _) => !next.plan().is_resident,
                (_, ChangeKind::Remapping) => self.space.price(own, next) <= self.waste(own),
                _ => self.space.price(own, next) as i64 <= self.burden(&own.reach, &self.best).all,
            };
            if step != self.states[knob].at && could_pay {
                return Some(step);
            }
            self.pass_over(knob);
        }
        None
    }

    fn pass_over(&mut self, knob: usize) {
        let state = &mut self.states[knob];
        (state.tried, state.failures) = (state.tried + 1, state.failures + 1);
    }

    /// The rows whose cost a turn can change. Keeping weights changes no layout.
    fn reach(&self, (knob, step): Turn) -> &'a [usize] {
        let from = self.states[knob].current().plan();
        let to = self.moves(knob)[step].plan();
        let knob = &self.space.knobs[knob];
        let is_local = knob.kind == ChangeKind::Plan
            && (&from.split, from.leader()) == (&to.split, to.leader());
        if is_local { &knob.own } else { &knob.reach }
    }

    /// The most promising turns whose reaches do not meet.
    fn batch(&mut self) -> Vec<Turn> {
        let promise = |(at, (knob, state)): (usize, (&Knob, &State))| {
            let is_open = state.moves.get().is_none_or(|moves| state.failures < moves.len());
            // A plan's first moves change no layout, and so are cheap to try everywhere.
            let is_first = knob.kind == ChangeKind::Plan
                && state.tried < LOCAL_MOVES
                && self.ceiling.is_none();
            let promise =
                || if is_first { u64::MAX } else { self.stake(knob) / (state.tried as u64 + 1) };
            is_open.then(|| (Reverse(promise()), at))
        };
        let mut open: Vec<_> =
            self.space.knobs.iter().zip(&self.states).enumerate().filter_map(promise).collect();
        open.sort_unstable();
        let mut is_taken = vec![false; self.best.rows.len()];
        let mut turns = Vec::new();
        let mut least = 0;
        for (Reverse(promise), knob) in open {
            if promise < least {
                break;
            }
            if self.space.knobs[knob].own.iter().any(|&row| is_taken[row]) {
                continue;
            }
            let Some(step) = self.next_move(knob) else { continue };
            let reach = self.reach((knob, step));
            if reach.iter().all(|&row| !is_taken[row]) {
                reach.iter().for_each(|&row| is_taken[row] = true);
                turns.push((knob, step));
                least = least.max(promise / PATIENCE);
            }
        }
        turns
    }

    /// Says whether anything was left to try.
    fn round(&mut self) -> bool {
        let turns = self.batch();
        turns.iter().for_each(|turn| self.pass_over(turn.0));
        self.attempt(&turns);
        !turns.is_empty()
    }

    fn attempt(&mut self, turns: &[Turn]) {
        if turns.is_empty() {
            return;
        }
        let Some(trial) = self.cost(turns) else {
            if turns.len() > 1 {
                turns.chunks(turns.len().div_ceil(2)).for_each(|half| self.attempt(half));
            }
            return;
        };
        let mut gainers: Vec<_> =
            turns.iter().filter_map(|&turn| self.judge(turn, &trial)).collect();
        if let [turn] = *turns
            && !(gainers.is_empty() && self.moves(turn.0)[turn.1].plan().is_resident)
        {
            // Alone, a turn is judged by the whole run.
            self.adopt_if_better(Some(trial), &[(turn, 1)]);
            return;
        }
        gainers.sort_by_key(|gainer| Reverse(gainer.1));
        let mut costed = (gainers.len() == turns.len()).then_some(trial);
        while !gainers.is_empty() {
            let turns: Vec<_> = gainers.iter().map(|gainer| gainer.0).collect();
            let trial = costed.take().or_else(|| self.cost(&turns));
            if self.adopt_if_better(trial, &gainers) {
                return;
            }
            gainers.truncate(gainers.len() / 2);
        }
    }

    /// Notes what a turn gave in a trial. It gives the gain, if the turn should be made at once. One that
    /// takes much memory for its gain waits for [`Self::fill`].
    fn judge(&mut self, turn: Turn, trial: &Trial) -> Option<(Turn, i64)> {
        let (knob, step) = turn;
        let reach = self.reach(turn);
        let before = self.burden(reach, &self.best);
        let after = self.burden(reach, trial);
        let own = &self.space.knobs[knob].own;
        let [had, bytes] = [&self.best, trial].map(|it| sum(own, it, |row| row.resident_bytes));
        let gain = before.counted - after.counted;
        let state = &mut self.states[knob];
        if self.space.knobs[knob].kind == ChangeKind::Plan {
            let now = state.offer(state.at).map_or(0, |offer| offer.cost);
            state.offers.retain(|it| it.0 != step && it.0 != state.at);
            state.offers.push((state.at, Offer { cost: now, bytes: had }));
            state.offers.push((step, Offer { cost: now - gain, bytes }));
        }
        let is_gain = after < before || (after == before && step == 0);
        let counted = before.figure(self.objective) - after.figure(self.objective);
        (is_gain && bytes - had <= gain.max(0)).then_some((turn, counted))
    }

    /// Shares out spare memory by what the plans gave when they were tried. Says whether that gained.
    fn fill(&mut self) -> bool {
        let mut margin = 0;
        let mut has_gained = false;
        for _ in 0..FILLINGS {
            let turns = self.sharing_out(margin);
            let moved: Vec<_> = turns.iter().map(|turn| turn.0).collect();
            let Some(trial) = (!moved.is_empty()).then(|| self.cost(&moved)).flatten() else {
                break;
            };
            let excess = trial.figures.excess_bytes as i64;
            if self.adopt_if_better(Some(trial), &turns) {
                has_gained = true;
            } else if excess == 0 {
                break;
            }
            margin += excess + excess / 4;
        }
        has_gained
    }

    fn sharing_out(&self, margin: i64) -> Vec<(Turn, i64)> {
        let mut room = self.best.room.clone();
        let mut items = Vec::new();
        let mut held = Vec::new();
        room.iter_mut().for_each(|room| *room -= margin);
        for (knob, state) in self.states.iter().enumerate().filter(|_| self.ceiling.is_none()) {
            // Other choices interact, and so are never made on old figures.
            let leader = state.current().plan().leader();
            let offers =
                state.offers.iter().filter(|it| self.moves(knob)[it.0].plan().leader() == leader);
            let offers: Vec<_> = offers.copied().collect();
            let Some(now) =
                state.offer(state.at).filter(|_| offers.iter().any(|it| it.1.bytes > 0))
            else {
                continue;
            };
            let own = self.space.knobs[knob].own.iter().map(|&row| self.best.rows[row]);
            own.clone().for_each(|row| room[row.ipu] += row.resident_bytes as i64);
            items.push(Item { offers, ipus: own.map(|row| row.ipu).collect() });
            held.push((knob, now));
        }
        let turn = |(step, (knob, now)): (usize, (usize, Offer))| {
            let state = &self.states[knob];
            Some(((knob, step), now.cost - state.offer(step).filter(|_| step != state.at)?.cost))
        };
        knapsack::solve(&items, room).into_iter().zip(held).filter_map(turn).collect()
    }
}
