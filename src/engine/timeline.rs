//! One walk over a program's control, with a clock for each IPU and for each link to the host.

use std::collections::HashMap;
use std::ops::Range;

use super::costing::StepCosts;
use super::transfers::{Direction, Transfer, Transfers};
use crate::profile::StepProfile;
use crate::profile::timeline::{self, PipelineStage, Rounds, Span, Timeline};
use crate::program::{Control, Pipeline, Program, StageControl, StepId};
use crate::tiles::IpuSet;

/// A moment, by the three ways to tell the time.
#[derive(Clone, Copy, Default)]
struct Time {
    /// As if the host's transfers took no time.
    chips: u64,
    /// As if each IPU stopped for its transfers.
    wall: u64,
    /// As if I/O tiles streamed for other rounds of a pipeline while each round runs.
    overlapped: u64,
}

impl Time {
    fn joined(self, other: Self, join: impl Fn(u64, u64) -> u64) -> Self {
        Self {
            chips: join(self.chips, other.chips),
            wall: join(self.wall, other.wall),
            overlapped: join(self.overlapped, other.overlapped),
        }
    }

    fn after(self, cycles: u64) -> Self {
        self.after_each(1, Self { chips: cycles, wall: cycles, overlapped: cycles })
    }

    fn latest(self, other: Self) -> Self {
        self.joined(other, u64::max)
    }

    /// The moment after `count` periods as long as `period`.
    fn after_each(self, count: u64, period: Self) -> Self {
        self.joined(period, |start, each| start.saturating_add(each.saturating_mul(count)))
    }
}

/// The timeline of one iteration, and the wall cycles of all. The IPUs start each iteration together.
pub(super) fn walk(program: &Program, costs: &StepCosts, transfers: &Transfers) -> (Timeline, u64) {
    let iterations = program.batches.iterations() as u64;
    let clocks = Clocks::new(program.target.ipus);
    let timeline = Timeline { iterations, ..Timeline::default() };
    let mut walk = Walk { program, costs, transfers, clocks, timeline, unhidden_cycles: 0 };
    walk.follow(&program.control);
    let end = walk.clocks.end();
    walk.timeline.end = end.chips;
    let (first, each_later) = if program.target.io_tiles == 0 {
        (end.wall, end.wall)
    } else {
        let first = end.overlapped.saturating_add(walk.unhidden_cycles).min(end.wall);
        (first, end.overlapped.max(walk.clocks.busiest_stream()).min(first))
    };
    (walk.timeline, first.saturating_add(each_later.saturating_mul(iterations - 1)))
}

struct Clocks {
    ipus: Vec<Time>,
    /// When each link to the host is taken, in order, on the wall clock. A link carries both
    /// directions at once.
    links: HashMap<(usize, Direction), Vec<Range<u64>>>,
    /// For how long each IPU has streamed each way.
    streams: HashMap<(usize, Direction), u64>,
}

impl Clocks {
    fn new(ipus: usize) -> Self {
        Self { ipus: vec![Time::default(); ipus], links: HashMap::new(), streams: HashMap::new() }
    }

    fn end(&self) -> Time {
        self.ipus.iter().copied().fold(Time::default(), Time::latest)
    }

    /// When the last of these IPUs is free.
    fn ready(&self, ipus: IpuSet) -> Time {
        ipus.iter().map(|ipu| self.ipus[ipu]).fold(Time::default(), Time::latest)
    }

    fn set(&mut self, ipus: IpuSet, time: Time) {
        for ipu in ipus.iter() {
            self.ipus[ipu] = time;
        }
    }

    /// The IPUs wait for each other, and then all work for so long. Gives the start.
    fn work(&mut self, ipus: IpuSet, cycles: u64) -> Time {
        let start = self.ready(ipus);
        self.set(ipus, start.after(cycles));
        start
    }

    /// The least time that the transfers so far need, if all else hides behind them.
    fn busiest_stream(&self) -> u64 {
        let links =
            self.links.values().map(|taken| taken.iter().map(|span| span.end - span.start).sum());
        links.chain(self.streams.values().copied()).max().unwrap_or(0)
    }

    /// On the wall clock, an IPU computes nothing while it streams.
    fn stream(&mut self, transfer: &Transfer) {
        for (ipu, cost) in &transfer.parts {
            let start = self.ipus[*ipu].wall;
            let mut end = start.saturating_add(cost.cycles);
            for (&link, &cycles) in &cost.link_cycles {
                let taken = self.links.entry((link, transfer.direction)).or_default();
                end = end.max(book(taken, start, cycles).saturating_add(cost.latency_cycles));
            }
            self.ipus[*ipu].wall = end;
            *self.streams.entry((*ipu, transfer.direction)).or_default() += cost.cycles;
        }
    }
}

/// Takes the first gap of so many cycles from `earliest` on, and gives its end.
fn book(taken: &mut Vec<Range<u64>>, earliest: u64, cycles: u64) -> u64 {
    let mut start = earliest;
    let mut place = 0;
    while let Some(next) = taken.get(place)
        && next.start < start.saturating_add(cycles)
    {
        start = start.max(next.end);
        place += 1;
    }
    let end = start.saturating_add(cycles);
    taken.insert(place, start..end);
    end
}

struct Walk<'a> {
    program: &'a Program,
    costs: &'a StepCosts,
    transfers: &'a Transfers,
    clocks: Clocks,
    timeline: Timeline,
    /// The transfers that start and end an iteration, which no other work of its own can hide.
    unhidden_cycles: u64,
}

impl<'a> Walk<'a> {
    fn follow(&mut self, control: &[Control]) {
        for item in control {
            match item {
                &Control::Step(step) => self.take_step(step),
                Control::Pipeline(pipeline) => self.pipeline(pipeline),
                Control::Repeat { .. } | Control::While(_) | Control::Branch(_) => self.fold(item),
            }
        }
    }

    fn take_step(&mut self, id: StepId) {
        if let Some(transfer) = self.transfers.of_step(id) {
            self.unhidden_cycles += transfer.cycles;
            return self.clocks.stream(transfer);
        }
        let step = self.costs.place_of(id.index());
        let ipus = self.costs.steps[step].ipus;
        let cycles = self.cycles_of(id.index()..id.index() + 1);
        if cycles > 0 {
            let start = self.clocks.work(ipus, cycles).chips;
            self.timeline.spans.push(Span { step, ipus, start, cycles });
        }
    }

    /// The time that some steps hold their IPUs up in one iteration.
    fn cycles_of(&self, steps: Range<usize>) -> u64 {
        let each = self.costs.within(steps).iter().map(StepProfile::unhidden_cycles);
        each.fold(0, u64::saturating_add) / self.timeline.iterations
    }

    /// How long some control takes on the chips, if they all start it together.
    fn alone(&self, control: &[Control]) -> u64 {
        let clocks = Clocks::new(self.program.target.ipus);
        let timeline = Timeline { iterations: self.timeline.iterations, ..Timeline::default() };
        let mut walk = Self { clocks, timeline, ..*self };
        walk.follow(control);
        walk.clocks.end().chips
    }

    /// The host's transfers that start and end a stage.
    fn transfers_of(&self, stage: &StageControl) -> [&'a Transfer; 2] {
        [stage.steps.start, stage.steps.end - 1].map(|step| {
            self.transfers
                .of_step(StepId::new(step))
                .expect("a stage starts and ends with the host")
        })
    }

    /// The IPUs of a loop start each trip together. All trips then take as long as one in which each
    /// step lasts for all its runs. The steps of a branch's cheaper side have no runs.
    fn fold(&mut self, item: &Control) {
        let ipus = self.ipus_of(item);
        self.clocks.work(ipus, 0);
        for (part, _) in item.parts() {
            self.follow(part);
        }
        self.clocks.work(ipus, 0);
    }

    fn ipus_of(&self, item: &Control) -> IpuSet {
        if let Control::Step(step) = item {
            let steps = self.costs.within(step.index()..step.index() + 1).iter();
            return steps.map(|step| step.ipus).next().unwrap_or_default();
        }
        let items = item.parts().into_iter().flat_map(|(part, _)| part);
        items.fold(IpuSet::default(), |ipus, item| ipus | self.ipus_of(item))
    }

    /// All its IPUs start each round together.
    fn pipeline(&mut self, pipeline: &Pipeline) {
        let batches = self.program.batches.micro_batches() as u64;
        let stages = pipeline.stages.iter().map(|stage| PipelineStage {
            ipu: stage.ipu,
            ipus: (stage.ipu..stage.ipu + self.program.target.stage_ipus).collect(),
            cycles: self.alone(&stage.control) / batches,
            steps: self.costs.place_of(stage.steps.start)..self.costs.place_of(stage.steps.end),
        });
        let mut timed = timeline::Pipeline { stages: stages.collect(), rounds: Vec::new() };
        let mut now = self.clocks.ready(timed.ipus());
        for rounds in &pipeline.rounds {
            let mut clocks = Clocks::new(self.program.target.ipus);
            let mut offsets = Vec::new();
            for index in rounds.active.clone() {
                let stage = &pipeline.stages[index];
                let [input, output] = self.transfers_of(stage);
                clocks.stream(input);
                offsets
                    .push(clocks.work(timed.stages[index].ipus, timed.stages[index].cycles).chips);
                clocks.stream(output);
            }
            let work = clocks.end();
            let copies = rounds.copies.map(|step| self.costs.place_of(step.index()));
            let copy_cycles = copies.map_or(0, |step| self.costs.steps[step].counts.cycles);
            timed.rounds.push(Rounds {
                count: rounds.count,
                start: now.chips,
                active: rounds.active.clone(),
                offsets,
                work_cycles: work.chips,
                copies,
                copy_cycles,
            });
            let mut round = work.after(copy_cycles);
            round.overlapped = round.overlapped.max(clocks.busiest_stream());
            now = now.after_each(rounds.count, round);
        }
        if let Some((first, last)) = pipeline.stages.first().zip(pipeline.stages.last()) {
            let [input, _] = self.transfers_of(first);
            let [_, output] = self.transfers_of(last);
            self.unhidden_cycles += input.cycles + output.cycles;
        }
        self.clocks.set(timed.ipus(), now);
        self.timeline.pipeline = Some(timed);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_transfer_takes_the_first_gap_that_holds_it() {
        let mut taken = vec![10..20, 25..40];
        let ends =
            [(0, 10), (12, 6), (12, 5)].map(|(from, cycles)| super::book(&mut taken, from, cycles));
        assert_eq!(ends, [10, 46, 25]);
        assert_eq!(taken, [0..10, 10..20, 20..25, 25..40, 40..46]);
    }
}
