//! The search: exhaustive where the space is small, and otherwise a descent over one knob at a time.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::objective::{Figures, Objective, Stop};
use super::space::{Kind, Knob};
use crate::engine::Host;
use crate::error::Result;
use crate::lower::Choices;
use crate::simulation::Prepared;
use crate::threads::Threads;

/// How many alternatives of a knob one visit tries, for the least and for the most promising knob.
const BATCH: [usize; 2] = [2, 8];

#[derive(Clone)]
pub(super) struct Trial {
    pub(super) choices: Choices,
    pub(super) figures: Figures,
    /// Each op's cycles, by its name.
    op_cycles: HashMap<String, u64>,
}

pub(super) struct Search<'a> {
    prepared: &'a Prepared,
    host: &'a Host,
    objective: Objective,
    limit: usize,
    pub(super) evaluated: usize,
    pub(super) best: Trial,
    /// The figures of everything evaluated.
    pub(super) seen: Vec<Figures>,
}

/// Costs one set of choices on one thread. Exchanges and plans that it shares with earlier ones come
/// from the cache.
pub(super) fn evaluate(prepared: &Prepared, choices: Choices) -> Result<Trial> {
    let host = Host { threads: Threads::ONE, progress: None };
    let profile = prepared.cost(&prepared.lower_with(&choices, &host)?, &host)?;
    let figures = Figures::of(&profile);
    Ok(Trial {
        choices,
        figures,
        op_cycles: profile.ops.into_iter().map(|op| (op.name, op.counts.cycles)).collect(),
    })
}

impl<'a> Search<'a> {
    pub(super) fn new(
        prepared: &'a Prepared,
        host: &'a Host,
        objective: Objective,
        limit: usize,
    ) -> Result<Self> {
        let best = evaluate(prepared, prepared.choices.clone())?;
        Ok(Self { prepared, host, objective, limit, evaluated: 1, seen: vec![best.figures], best })
    }

    pub(super) fn run(&mut self, knobs: &[Knob]) -> Stop {
        let combinations =
            knobs.iter().fold(1, |count: usize, knob| count.saturating_mul(knob.moves.len()));
        if combinations > self.limit {
            return self.descend(knobs);
        }
        let start = vec![self.best.choices.clone()];
        let mut all = knobs.iter().fold(start, |all, knob| {
            all.iter()
                .flat_map(|choices| knob.moves.iter().map(|step| step.applied_to(choices)))
                .collect()
        });
        // The last is every default, which is where the search began.
        all.pop();
        self.try_all(all);
        if knobs.is_empty() { Stop::NothingOpen } else { Stop::Exhausted }
    }

    /// Evaluates candidates on all threads, keeps the best, and says whether it is new. A candidate
    /// that cannot be lowered, such as a circle of `like:`, is passed over.
    fn try_all(&mut self, mut candidates: Vec<Choices>) -> bool {
        candidates.truncate(self.limit - self.evaluated);
        let best = self.best.figures.cycles.to_string();
        self.host.report(
            "searching; the fewest cycles so far are",
            &best,
            self.evaluated,
            self.limit,
        );
        self.evaluated += candidates.len();
        let trials =
            self.host.threads.map(candidates, |choices| evaluate(self.prepared, choices).ok());
        let before = self.best.figures;
        for trial in trials.into_iter().flatten() {
            self.seen.push(trial.figures);
            if self.objective.score(&trial.figures) < self.objective.score(&self.best.figures) {
                self.best = trial;
            }
        }
        self.best.figures != before
    }

    /// Goes round the knobs, trying a few more alternatives of each, and more of those that feed
    /// costly ops. A knob is settled once all of its alternatives have failed on the same best.
    fn descend(&mut self, knobs: &[Knob]) -> Stop {
        let (mut next, mut failures) = (vec![0; knobs.len()], vec![0; knobs.len()]);
        loop {
            let stakes = self.stakes(knobs);
            let highest = stakes.iter().copied().max().unwrap_or(0).max(1);
            let mut open: Vec<usize> =
                (0..knobs.len()).filter(|&k| failures[k] < knobs[k].moves.len()).collect();
            if open.is_empty() {
                return Stop::Settled;
            }
            // Layouts that are free to choose go first, unless little is at stake on them.
            open.sort_by_key(|&k| (stakes[k] * 20 < highest, knobs[k].kind, Reverse(stakes[k])));
            for k in open {
                let knob = &knobs[k];
                let by_stake =
                    BATCH[0] + ((BATCH[1] - BATCH[0]) as u64 * stakes[k] / highest) as usize;
                let is_first_creation =
                    knob.kind == Kind::Layout && next[k] == 0 && stakes[k] * 20 >= highest;
                let count = by_stake.max(if is_first_creation { knob.plain } else { 0 });
                let count = count.min(knob.moves.len() - failures[k]);
                let moves = knob.moves.iter().cycle().skip(next[k] % knob.moves.len()).take(count);
                let candidates = moves.map(|step| step.applied_to(&self.best.choices));
                let candidates =
                    candidates.filter(|choices| *choices != self.best.choices).collect();
                if self.try_all(candidates) {
                    failures.fill(0);
                }
                next[k] += count;
                failures[k] += count;
                if self.evaluated == self.limit {
                    return Stop::Limit;
                }
            }
        }
    }

    /// For each knob, the cycles of the ops that it feeds, and of those further on at half the weight
    /// for each op between. Views pass all of theirs on.
    fn stakes(&self, knobs: &[Knob]) -> Vec<u64> {
        let network = &self.prepared.network;
        let (mut of_tensor, mut of_node) =
            (vec![0; network.tensors.len()], vec![0; network.nodes.len()]);
        for (index, node) in network.live_nodes().rev() {
            let own = self.best.op_cycles.get(&node.name).copied().unwrap_or(0);
            let onward = node.outputs.iter().map(|id| of_tensor[id.0]).max().unwrap_or(0);
            of_node[index.0] = if own == 0 { onward } else { own + onward / 2 };
            node.op.inputs.iter().for_each(|input| {
                of_tensor[input.id.0] = of_node[index.0].max(of_tensor[input.id.0])
            });
        }
        knobs
            .iter()
            .map(|knob| knob.nodes.iter().map(|&node| of_node[node.0]).max().unwrap_or(0))
            .collect()
    }
}
