//! Costing one set of choices, within an allowance of work that is the same on any machine.

use std::collections::{HashMap, HashSet};

use super::objective::{Figures, Objective};
use crate::engine::Host;
use crate::graph::{Network, NodeId};
use crate::lower::Choices;
use crate::profile::Profile;
use crate::simulation::Prepared;
use crate::tensor::Fingerprint;

/// The work that a search may do, in costings from nothing, and the least in its own units.
const COSTINGS: u64 = 36;
const LEAST_WORK: u64 = 28_000_000;
/// Work is counted in messages that are scheduled. A new exchange also counts this many for each tile,
/// for the plans around it. Any step counts some, and one more for so many tiles (all from timings).
const WORK_A_TILE: u64 = 4;
const WORK_A_STEP: u64 = 200;
const TILES_A_WORK: u64 = 6;

/// A number for each row of the profile, which no choice changes.
pub(super) struct Rows(HashMap<String, usize>);

impl Rows {
    pub(super) fn new(profile: &Profile) -> Self {
        Self(profile.ops.iter().map(|op| op.name.clone()).zip(0..).collect())
    }

    /// Ascending, and each once.
    pub(super) fn of(&self, network: &Network, nodes: impl Iterator<Item = NodeId>) -> Vec<usize> {
        let mut rows: Vec<_> =
            nodes.filter_map(|it| self.0.get(&network.node(it).row.name).copied()).collect();
        rows.sort_unstable();
        rows.dedup();
        rows
    }
}

/// What one op cost.
#[derive(Clone, Copy, Default)]
pub(super) struct Row {
    pub(super) cycles: u64,
    /// With sync.
    pub(super) exchange: u64,
    pub(super) copies: u64,
    pub(super) is_product: bool,
    /// On the fullest tile while it runs.
    pub(super) peak_bytes: u64,
    pub(super) resident_bytes: u64,
    pub(super) ipu: usize,
}

/// What some rows cost together. Less is better, field by field.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) struct Burden {
    /// Bytes over the search's ceiling.
    pub(super) over: i64,
    /// The cycles that the objective counts.
    pub(super) counted: i64,
    pub(super) all: i64,
}

impl Burden {
    pub(super) fn figure(self, objective: Objective) -> i64 {
        if objective == Objective::Memory { self.over } else { self.counted }
    }
}

pub(super) struct Trial {
    pub(super) choices: Choices,
    pub(super) figures: Figures,
    pub(super) rows: Vec<Row>,
    /// The bytes that are free on each IPU's fullest tile, or less than none.
    pub(super) room: Vec<i64>,
}

pub(super) struct Trials<'a> {
    prepared: &'a Prepared,
    host: Host,
    pub(super) rows: Rows,
    pub(super) count: usize,
    /// If the user has set one, in place of the allowance.
    limit: Option<usize>,
    work: u64,
    allowance: u64,
    known: HashSet<Fingerprint>,
    /// The figures of all.
    pub(super) seen: Vec<Figures>,
}

impl<'a> Trials<'a> {
    /// Gives the trial of the user's own choices, whose profile is `first`.
    pub(super) fn new(
        prepared: &'a Prepared,
        host: &Host,
        first: &Profile,
        limit: Option<usize>,
    ) -> (Self, Trial) {
        let mut trials = Self {
            prepared,
            host: host.quiet(),
            rows: Rows::new(first),
            count: 1,
            limit,
            work: 0,
            allowance: 0,
            known: HashSet::new(),
            seen: Vec::new(),
        };
        let trial = trials.record(prepared.choices.clone(), first);
        trials.allowance = (COSTINGS * trials.work).max(LEAST_WORK);
        (trials, trial)
    }

    /// How much of the search has been spent, in hundredths.
    pub(super) fn spent(&self) -> u64 {
        if self.host.go_on().is_err() {
            return 100;
        }
        self.limit.map_or(100 * self.work / self.allowance, |it| (100 * self.count / it) as u64)
    }

    /// The costings that the user's limit still allows, with the first.
    pub(super) fn left(&self) -> usize {
        self.limit.map_or(usize::MAX, |limit| (limit - self.count).saturating_add(1))
    }

    /// `None` past the user's limit, and for choices that cannot be lowered, such as a circle of `like:`.
    pub(super) fn cost(&mut self, choices: Choices) -> Option<Trial> {
        if self.left() <= 1 {
            return None;
        }
        self.count += 1;
        self.cost_again(choices)
    }

    /// For choices that have been counted.
    pub(super) fn cost_again(&mut self, choices: Choices) -> Option<Trial> {
        let lowered = self.prepared.lower_with(&choices, &self.host);
        let Ok(profile) = lowered.and_then(|it| self.prepared.cost(&it, &self.host)) else {
            self.work += self.work / self.count as u64;
            return None;
        };
        Some(self.record(choices, &profile))
    }

    fn record(&mut self, choices: Choices, profile: &Profile) -> Trial {
        let target = &self.prepared.target;
        let mut rows = vec![Row::default(); self.rows.0.len()];
        let numbers: Vec<_> = profile.ops.iter().map(|op| self.rows.0.get(&op.name)).collect();
        for (op, &number) in
            profile.ops.iter().zip(&numbers).filter_map(|it| Some((it.0, (*it.1)?)))
        {
            rows[number] = Row {
                cycles: op.counts.cycles,
                exchange: op.counts.exchange_cycles + op.counts.sync_cycles,
                copies: op.counts.copy_cycles,
                is_product: op.counts.macs > 0,
                ipu: op.tiles[0] / target.tiles,
                ..Row::default()
            };
        }
        for step in &profile.steps {
            let tiles = step.kernel_tiles as u64;
            self.work += WORK_A_STEP + tiles / TILES_A_WORK;
            if self.known.insert(step.exchange) {
                self.work +=
                    step.counts.messages / profile.schedule.replicas as u64 + WORK_A_TILE * tiles;
            }
            if let Some(row) = numbers[step.op].map(|&number| &mut rows[number]) {
                row.peak_bytes = row.peak_bytes.max(step.peak_bytes);
                row.resident_bytes += step.resident_bytes;
            }
        }
        let peaks = profile.tiles.peak_bytes.chunks(target.tiles).take(target.ipus);
        let room = peaks.map(|it| target.tile_bytes as i64 - *it.iter().max().unwrap_or(&0) as i64);
        self.seen.push(Figures::of(profile));
        Trial { choices, figures: Figures::of(profile), rows, room: room.collect() }
    }
}
