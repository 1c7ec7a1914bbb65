//! One iteration's timeline in blocks that are few enough to draw, in a lane for each IPU of a replica.

use std::collections::HashSet;
use std::ops::Range;

use crate::profile::Profile;
use crate::profile::timeline::{Pipeline, PipelineStage, Rounds, Span};
use crate::report::format::{count, counted};
use crate::tiles::{IpuSet, Phase, Purpose};

/// How many steady rounds are kept at each end.
const STEADY_ENDS: u64 = 2;

pub(crate) struct Lanes {
    pub(crate) ipus: usize,
    pub(crate) blocks: Vec<LaneBlock>,
    /// Ramp-up, the steady rounds and ramp-down, if it has them.
    pub(crate) periods: Vec<RoundRange>,
    /// Rounds that have no blocks here.
    pub(crate) gaps: Vec<RoundRange>,
    pub(crate) end: u64,
}

pub(crate) struct LaneBlock {
    pub(crate) ipus: IpuSet,
    pub(crate) activity: LaneActivity,
    /// Only a stage of a pipeline has a micro-batch. They count from 1.
    pub(crate) micro_batch: Option<u64>,
    pub(crate) start: u64,
    pub(crate) cycles: u64,
    /// The list is empty if an earlier block has shown them.
    pub(crate) steps: Vec<usize>,
    /// How many blocks, shown or not, share those steps' runs.
    pub(crate) times: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LaneActivity {
    SetUp,
    Forward,
    Backward,
    /// The stage in which a micro-batch turns back does both.
    Both,
    Copies,
    SumOfStages,
    AllReduce,
    Update,
    /// The IPU waits for streaming memory.
    Streaming,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum PipelinePeriod {
    RampUp,
    Steady,
    RampDown,
}

/// Rounds that follow each other.
pub(crate) struct RoundRange {
    period: PipelinePeriod,
    pub(crate) rounds: u64,
    pub(crate) start: u64,
    pub(crate) cycles: u64,
}

impl LaneActivity {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::SetUp => "set-up",
            Self::Forward => "forward",
            Self::Backward => "backward",
            Self::Both => "forward and backward",
            Self::Copies => "copies",
            Self::SumOfStages => "sums in a replica",
            Self::AllReduce => "all-reduce",
            Self::Update => "updates",
            Self::Streaming => "streaming",
        }
    }

    /// Classifies a step that is outside any pipeline.
    pub(crate) fn of_span(profile: &Profile, span: &Span) -> Self {
        let row = &profile.ops[profile.steps[span.step].op].row;
        let pipeline = profile.schedule.timeline.pipeline.as_ref();
        // A row's sums and counters start before the pipeline in which it does its work.
        let prepares = pipeline.is_some_and(|pipeline| span.step < pipeline.stages[0].steps.start);
        match (row.phase, row.purpose) {
            _ if profile.steps[span.step].phases.stream > 0 => Self::Streaming,
            (_, Purpose::Copy) => Self::Copies,
            (Phase::Setup, _) => Self::SetUp,
            _ if prepares => Self::SetUp,
            (Phase::Forward, _) => Self::Forward,
            (Phase::Backward, _) => Self::Backward,
            (Phase::Reduce, Purpose::AllReduce) => Self::AllReduce,
            (Phase::Reduce, _) => Self::SumOfStages,
            (Phase::Update, _) => Self::Update,
        }
    }

    fn of_stage(profile: &Profile, stage: &PipelineStage) -> Self {
        let steps = &profile.steps[stage.steps.clone()];
        let has = |phase| steps.iter().any(|step| profile.ops[step.op].phase == phase);
        match (has(Phase::Forward), has(Phase::Backward)) {
            (true, true) => Self::Both,
            (false, true) => Self::Backward,
            (_, false) => Self::Forward,
        }
    }
}

impl LaneBlock {
    pub(crate) fn name(&self) -> String {
        match self.micro_batch {
            Some(number) => format!("{}, micro-batch {}", self.activity.name(), count(number)),
            None => self.activity.name().to_owned(),
        }
    }
}

impl PipelinePeriod {
    fn of(rounds: &Rounds, depth: usize) -> Self {
        match rounds.active.start {
            0 if rounds.active.len() == depth => Self::Steady,
            0 => Self::RampUp,
            _ => Self::RampDown,
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::RampUp => "ramp-up",
            Self::Steady => "steady",
            Self::RampDown => "ramp-down",
        }
    }
}

impl RoundRange {
    pub(crate) fn period_name(&self) -> &'static str {
        self.period.name()
    }

    pub(crate) fn name(&self) -> String {
        format!("{}: {}", self.period.name(), counted(self.rounds, "round"))
    }

    pub(crate) fn name_as_gap(&self) -> String {
        format!("{} left out", counted(self.rounds, &format!("{} round", self.period.name())))
    }
}

impl Lanes {
    /// The ramps of a deep pipeline lose their middles too, to keep its blocks to about `most`.
    pub(crate) fn of(profile: &Profile, most: usize) -> Self {
        let timeline = &profile.schedule.timeline;
        let mut lanes = Self {
            ipus: profile.target.ipus / profile.schedule.replicas,
            blocks: Vec::new(),
            periods: Vec::new(),
            gaps: Vec::new(),
            end: timeline.end,
        };
        lanes.add_spans(profile, &timeline.spans);
        if let Some(pipeline) = &timeline.pipeline {
            let activities =
                pipeline.stages.iter().map(|stage| LaneActivity::of_stage(profile, stage));
            let mut drawing = PipelineDrawer {
                profile,
                pipeline,
                activities: activities.collect(),
                shown: HashSet::new(),
            };
            drawing.add_to(&mut lanes, most);
        }
        lanes.blocks.retain(|block| block.cycles > 0);
        lanes.blocks.sort_by_key(|block| block.start);
        lanes
    }

    /// A span lengthens the block before it on its IPUs, if that is of the same kind and has no pause.
    fn add_spans(&mut self, profile: &Profile, spans: &[Span]) {
        let mut latest: Vec<Option<usize>> = vec![None; self.ipus];
        for span in spans {
            let activity = LaneActivity::of_span(profile, span);
            let lane = span.ipus.first().unwrap_or(0);
            if let Some(block) = latest[lane].map(|index| &mut self.blocks[index])
                && (block.ipus, block.activity) == (span.ipus, activity)
                && block.start.saturating_add(block.cycles) == span.start
            {
                block.cycles = block.cycles.saturating_add(span.cycles);
                block.steps.push(span.step);
                continue;
            }
            latest[lane] = Some(self.blocks.len());
            self.blocks.push(LaneBlock {
                ipus: span.ipus,
                activity,
                micro_batch: None,
                start: span.start,
                cycles: span.cycles,
                steps: vec![span.step],
                times: profile.schedule.iterations,
            });
        }
    }
}

/// Draws a pipeline's rounds.
struct PipelineDrawer<'a> {
    profile: &'a Profile,
    pipeline: &'a Pipeline,
    /// Each stage has an entry.
    activities: Vec<LaneActivity>,
    /// The steps that some block has.
    shown: HashSet<Range<usize>>,
}

impl PipelineDrawer<'_> {
    fn add_to(&mut self, lanes: &mut Lanes, most: usize) {
        let depth = self.pipeline.stages.len();
        let mut first = 0;
        for same_period in self
            .pipeline
            .rounds
            .chunk_by(|a, b| PipelinePeriod::of(a, depth) == PipelinePeriod::of(b, depth))
        {
            let period = PipelinePeriod::of(&same_period[0], depth);
            let total: u64 = same_period.iter().map(|rounds| rounds.count).sum();
            let stretch = |rounds: Range<u64>| {
                let start = start_of(same_period, rounds.start);
                let cycles = start_of(same_period, rounds.end) - start;
                RoundRange { period, rounds: rounds.end - rounds.start, start, cycles }
            };
            lanes.periods.push(stretch(0..total));
            let kept = match period {
                PipelinePeriod::Steady => STEADY_ENDS,
                _ => (most / (4 * (depth + lanes.ipus))).max(1) as u64,
            };
            // A gap would take as much room as a single round.
            let gap = if total > 2 * kept + 1 { kept..total - kept } else { 0..0 };
            for nth in (0..gap.start).chain(gap.end..total) {
                let (rounds, within) = locate(same_period, nth);
                self.round(&mut lanes.blocks, rounds, rounds.start_of(within), first + nth);
            }
            if !gap.is_empty() {
                lanes.gaps.push(stretch(gap));
            }
            first += total;
        }
    }

    fn round(&mut self, blocks: &mut Vec<LaneBlock>, rounds: &Rounds, start: u64, number: u64) {
        for (index, &offset) in rounds.active.clone().zip(&rounds.offsets) {
            let stage = &self.pipeline.stages[index];
            blocks.push(LaneBlock {
                ipus: stage.ipus,
                activity: self.activities[index],
                micro_batch: Some(number - index as u64 + 1),
                start: start.saturating_add(offset),
                cycles: stage.cycles,
                steps: self.unless_shown(stage.steps.clone()),
                times: self.profile.schedule.runs_of_a_stage(),
            });
        }
        if let Some(step) = rounds.copies {
            blocks.push(LaneBlock {
                ipus: self.pipeline.ipus(),
                activity: LaneActivity::Copies,
                micro_batch: None,
                start: start.saturating_add(rounds.work_cycles),
                cycles: rounds.copy_cycles,
                steps: self.unless_shown(step..step + 1),
                times: self.profile.steps[step].runs.max(1),
            });
        }
    }

    fn unless_shown(&mut self, steps: Range<usize>) -> Vec<usize> {
        if self.shown.insert(steps.clone()) { steps.collect() } else { Vec::new() }
    }
}

/// Finds the entry that holds the `nth` of these rounds, and that round's number within it.
fn locate(all: &[Rounds], mut nth: u64) -> (&Rounds, u64) {
    let (last, earlier) = all.split_last().expect("a period has a round");
    for rounds in earlier {
        if nth < rounds.count {
            return (rounds, nth);
        }
        nth -= rounds.count;
    }
    (last, nth)
}

/// When the `nth` of these rounds starts. The one after the last starts as that ends.
fn start_of(all: &[Rounds], nth: u64) -> u64 {
    let (rounds, within) = locate(all, nth);
    rounds.start_of(within)
}
