//! What each IPU of a replica does, by the clock.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use super::bubble::slowest_ipu;
use super::roles::{Role, forward_ops, ipus_of, role};
use crate::profile::{Pipeline, Profile, Rounds};
use crate::report::format::{count, counted};

/// How many steady rounds are kept at each end.
const STEADY_ENDS: u64 = 2;

pub(crate) struct Lanes {
    pub(crate) ipus: usize,
    pub(crate) blocks: Vec<Block>,
    /// Ramp-up, the steady rounds and ramp-down, if it has them.
    pub(crate) periods: Vec<Stretch>,
    /// Rounds that have no blocks here.
    pub(crate) gaps: Vec<Stretch>,
    pub(crate) end: u64,
}

pub(crate) struct Block {
    pub(crate) ipus: Range<usize>,
    pub(crate) work: Work,
    /// In a stage of a pipeline. They count from 1.
    pub(crate) micro_batch: Option<u64>,
    pub(crate) start: u64,
    pub(crate) cycles: u64,
    /// Empty if an earlier block has shown them.
    pub(crate) steps: Vec<usize>,
    /// How many blocks, shown or not, share those steps' runs.
    pub(crate) times: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Work {
    SetUp,
    Forward,
    Backward,
    /// The stage in which a micro-batch turns back.
    Both,
    Copies,
    SumOfStages,
    AllReduce,
    Update,
}

/// Rounds that follow each other.
pub(crate) struct Stretch {
    pub(crate) period: &'static str,
    pub(crate) rounds: u64,
    pub(crate) start: u64,
    pub(crate) cycles: u64,
}

impl Work {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::SetUp => "set-up",
            Self::Forward => "forward",
            Self::Backward => "backward",
            Self::Both => "forward and backward",
            Self::Copies => "copies",
            Self::SumOfStages => "sums over stages",
            Self::AllReduce => "all-reduce",
            Self::Update => "updates",
        }
    }
}

impl Block {
    pub(crate) fn name(&self) -> String {
        match self.micro_batch {
            Some(number) => format!("{}, micro-batch {}", self.work.name(), count(number)),
            None => self.work.name().to_owned(),
        }
    }
}

impl Stretch {
    pub(crate) fn name(&self) -> String {
        format!("{}: {}", self.period, counted(self.rounds, "round"))
    }

    pub(crate) fn name_as_gap(&self) -> String {
        format!("{} left out", counted(self.rounds, &format!("{} round", self.period)))
    }
}

impl Lanes {
    /// The ramps of a deep pipeline lose their middles too, to keep its blocks to about `most`.
    pub(crate) fn of(profile: &Profile, most: usize) -> Self {
        let ipus = profile.target.ipus / profile.schedule.replicas;
        let all = profile.steps.len();
        let mut lanes =
            Self { ipus, blocks: Vec::new(), periods: Vec::new(), gaps: Vec::new(), end: 0 };
        let role_of = |step: usize| role(&profile.ops[profile.steps[step].op]);
        let mut rest = 0;
        if let Some(pipeline) = &profile.schedule.pipeline {
            let first = pipeline.stages.first().map_or(0, |stage| stage.steps.start);
            let shared = (0..first).rfind(|&step| role_of(step) != Role::Upkeep);
            let set_up = shared.map_or(0, |step| step + 1);
            lanes.in_turn(profile, 0..set_up, |_| Work::Copies);
            lanes.side_by_side(profile, set_up..first, Work::SetUp);
            lanes.pipeline(profile, pipeline, most);
            let copies = pipeline.rounds.iter().filter_map(|rounds| Some(rounds.copies? + 1));
            rest = copies.chain(pipeline.stages.iter().map(|it| it.steps.end)).max().unwrap_or(0);
        }
        // Updates wait for the end only where gradients are averaged.
        let is_batched = profile.settings.is_batched();
        let before = (rest..all).rfind(|&step| !is_batched || role_of(step) != Role::Update);
        let updates = before.map_or(rest, |step| step + 1);
        let forward = forward_ops(profile);
        lanes.in_turn(profile, rest..updates, |step| match role_of(step) {
            Role::AllReduce => Work::AllReduce,
            Role::Update => Work::Update,
            _ if profile.schedule.pipeline.is_some() => Work::SumOfStages,
            Role::Copies => Work::Copies,
            _ if profile.steps[step].op < forward => Work::Forward,
            _ => Work::Backward,
        });
        lanes.side_by_side(profile, updates..all, Work::Update);
        lanes
    }

    fn in_turn(&mut self, profile: &Profile, steps: Range<usize>, work: impl Fn(usize) -> Work) {
        let kind = |step: usize| (place_of(step, profile), work(step));
        for alike in steps.into_iter().collect::<Vec<_>>().chunk_by(|&a, &b| kind(a) == kind(b)) {
            let (ipus, work) = kind(alike[0]);
            self.end = self.once(profile, ipus, work, alike.to_vec());
        }
    }

    /// Each IPU gets on with its own, unless an op lies on several.
    fn side_by_side(&mut self, profile: &Profile, steps: Range<usize>, work: Work) {
        if steps.clone().any(|step| place_of(step, profile).len() > 1) {
            return self.in_turn(profile, steps, |_| work);
        }
        let mut own = BTreeMap::<usize, Vec<usize>>::new();
        steps.for_each(|step| own.entry(place_of(step, profile).start).or_default().push(step));
        let ends = own.into_iter().map(|(ipu, own)| self.once(profile, ipu..ipu + 1, work, own));
        self.end = ends.max().unwrap_or(self.end);
    }

    /// Adds a block that has all the runs of its steps, and says when it ends.
    fn once(&mut self, run: &Profile, ipus: Range<usize>, work: Work, steps: Vec<usize>) -> u64 {
        let each = steps.iter().map(|&step| &run.steps[step]);
        let cycles = each.map(|it| it.counts.times(it.runs).cycles).fold(0, u64::saturating_add);
        let start = self.end;
        self.add(Block { ipus, work, micro_batch: None, start, cycles, steps, times: 1 })
    }

    fn add(&mut self, block: Block) -> u64 {
        let end = block.start.saturating_add(block.cycles);
        self.blocks.extend((block.cycles > 0).then_some(block));
        end
    }

    fn pipeline(&mut self, profile: &Profile, pipeline: &Pipeline, most: usize) {
        let depth = pipeline.stages.len();
        let period_of = |rounds: &Rounds| match rounds.active.start {
            0 if rounds.active.len() == depth => "steady",
            0 => "ramp-up",
            _ => "ramp-down",
        };
        let works = works(profile, pipeline);
        let mut round = 0;
        let mut shown = HashSet::new();
        for alike in pipeline.rounds.chunk_by(|a, b| period_of(a) == period_of(b)) {
            let period = period_of(&alike[0]);
            let first = round;
            let start = self.end;
            let total: u64 = alike.iter().map(|rounds| rounds.count).sum();
            let ends = match period {
                "steady" => STEADY_ENDS,
                _ => (most / (4 * (depth + self.ipus))).max(1) as u64,
            };
            // A gap would take as much room as a single round.
            let gap = if total > 2 * ends + 1 { first + ends..first + total - ends } else { 0..0 };
            for rounds in alike {
                let last = round + rounds.count;
                while round < last {
                    if gap.contains(&round) {
                        let skipped = gap.end.min(last) - round;
                        self.skip(period, round == gap.start, skipped, length(pipeline, rounds));
                        round += skipped;
                    } else {
                        self.round(profile, pipeline, &works, (rounds, round), &mut shown);
                        round += 1;
                    }
                }
            }
            self.periods.push(Stretch { period, rounds: total, start, cycles: self.end - start });
        }
    }

    fn skip(&mut self, period: &'static str, is_new: bool, rounds: u64, each: u64) {
        self.gaps.extend(is_new.then_some(Stretch {
            period,
            rounds: 0,
            start: self.end,
            cycles: 0,
        }));
        self.end = self.end.saturating_add(each.saturating_mul(rounds));
        if let Some(gap) = self.gaps.last_mut() {
            (gap.rounds, gap.cycles) = (gap.rounds + rounds, self.end - gap.start);
        }
    }

    /// `shown` has the first step of each block so far.
    fn round(
        &mut self,
        profile: &Profile,
        pipeline: &Pipeline,
        works: &[Work],
        (rounds, number): (&Rounds, u64),
        shown: &mut HashSet<usize>,
    ) {
        let mut unshown =
            |steps: Range<usize>| if shown.insert(steps.start) { steps.collect() } else { vec![] };
        let mut free_at = vec![self.end; self.ipus];
        for index in rounds.active.clone() {
            let stage = &pipeline.stages[index];
            free_at[stage.ipu] = self.add(Block {
                ipus: stage.ipu..stage.ipu + 1,
                work: works[index],
                micro_batch: Some(number - index as u64 + 1),
                start: free_at[stage.ipu],
                cycles: stage.cycles,
                steps: unshown(stage.steps.clone()),
                times: profile.schedule.micro_batches,
            });
        }
        self.end = free_at.into_iter().max().unwrap_or(self.end);
        if let Some(step) = rounds.copies {
            let used = pipeline.stages.iter().map(|stage| stage.ipu);
            self.end = self.add(Block {
                ipus: used.clone().min().unwrap_or(0)..used.max().unwrap_or(0) + 1,
                work: Work::Copies,
                micro_batch: None,
                start: self.end,
                cycles: rounds.copy_cycles,
                steps: unshown(step..step + 1),
                times: profile.steps[step].runs.max(1),
            });
        }
    }
}

fn place_of(step: usize, profile: &Profile) -> Range<usize> {
    ipus_of(&profile.ops[profile.steps[step].op], profile)
}

fn length(pipeline: &Pipeline, rounds: &Rounds) -> u64 {
    slowest_ipu(pipeline, rounds.active.clone()).saturating_add(rounds.copy_cycles)
}

/// The backward stages go through the IPUs the other way, and may stop short of the first.
fn works(profile: &Profile, pipeline: &Pipeline) -> Vec<Work> {
    let ipus: Vec<_> = pipeline.stages.iter().map(|stage| stage.ipu).collect();
    let is_turn = |&at: &usize| (at..ipus.len()).all(|later| ipus[later] == ipus[2 * at - later]);
    let turn =
        (ipus.len() / 2..ipus.len()).find(is_turn).filter(|_| profile.settings.has_backward_pass());
    let work = |stage: usize| match turn {
        Some(turn) if stage == turn => Work::Both,
        Some(turn) if stage > turn => Work::Backward,
        _ => Work::Forward,
    };
    (0..ipus.len()).map(work).collect()
}
