//! One walk over a program's control, with a clock for each IPU and for each link to the host.

use std::collections::HashMap;
use std::ops::Range;

use super::costing::StepCosts;
use super::transfers::{Direction, Transfer, Transfers};
use crate::profile::timeline::{self, PipelineStage, Rounds, Span, Timeline};
use crate::program::{Control, Pipeline, Program, StepId};
use crate::tiles::IpuSet;

/// A moment, by the two ways to tell the time.
#[derive(Clone, Copy, Default)]
pub(super) struct Time {
    /// As if the host's transfers took no time.
    pub(super) chips: u64,
    pub(super) wall: u64,
}

impl Time {
    fn after(self, cycles: u64) -> Self {
        Self { chips: self.chips.saturating_add(cycles), wall: self.wall.saturating_add(cycles) }
    }

    fn latest(self, other: Self) -> Self {
        Self { chips: self.chips.max(other.chips), wall: self.wall.max(other.wall) }
    }

    /// The moment after `count` periods as long as `period`.
    fn after_each(self, count: u64, period: Self) -> Self {
        Self {
            chips: self.chips.saturating_add(period.chips.saturating_mul(count)),
            wall: self.wall.saturating_add(period.wall.saturating_mul(count)),
        }
    }
}

/// The timeline, and the moment at which the last IPU finishes.
pub(super) fn walk(
    program: &Program,
    costs: &StepCosts,
    transfers: &Transfers,
) -> (Timeline, Time) {
    let clocks = Clocks::new(program.target.ipus);
    let mut walk = Walk { program, costs, transfers, clocks, timeline: Timeline::default() };
    walk.follow(&program.control);
    (walk.timeline, walk.clocks.end())
}

struct Clocks {
    ipus: Vec<Time>,
    /// When each link to the host is taken, in order, on the wall clock. A link carries both
    /// directions at once.
    links: HashMap<(usize, Direction), Vec<Range<u64>>>,
}

impl Clocks {
    fn new(ipus: usize) -> Self {
        Self { ipus: vec![Time::default(); ipus], links: HashMap::new() }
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

    /// An IPU computes nothing while it streams.
    fn stream(&mut self, transfer: &Transfer) {
        for (ipu, cost) in &transfer.parts {
            let start = self.ipus[*ipu].wall;
            let mut end = start.saturating_add(cost.cycles);
            for (&link, &cycles) in &cost.link_cycles {
                let taken = self.links.entry((link, transfer.direction)).or_default();
                end = end.max(book(taken, start, cycles).saturating_add(cost.latency_cycles));
            }
            self.ipus[*ipu].wall = end;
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
}

impl Walk<'_> {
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
            return self.clocks.stream(transfer);
        }
        let step = self.costs.place_of(id.index());
        let ipus = self.costs.steps[step].ipus;
        let cycles = self.costs.steps[step].total_cycles();
        if cycles > 0 {
            let start = self.clocks.work(ipus, cycles).chips;
            self.timeline.spans.push(Span { step, ipus, start, cycles });
        }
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
            cycles: self.costs.total_cycles(stage.steps.clone()) / batches,
            steps: self.costs.place_of(stage.steps.start)..self.costs.place_of(stage.steps.end),
        });
        let mut timed = timeline::Pipeline { stages: stages.collect(), rounds: Vec::new() };
        let mut now = self.clocks.ready(timed.ipus());
        for rounds in &pipeline.rounds {
            let mut clocks = Clocks::new(self.program.target.ipus);
            let mut offsets = Vec::new();
            for index in rounds.active.clone() {
                let stage = &pipeline.stages[index];
                let [input, output] = [stage.steps.start, stage.steps.end - 1].map(|step| {
                    self.transfers
                        .of_step(StepId::new(step))
                        .expect("a stage starts and ends with the host")
                });
                clocks.stream(input);
                offsets.push(clocks.work(IpuSet::one(stage.ipu), timed.stages[index].cycles).chips);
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
            now = now.after_each(rounds.count, work.after(copy_cycles));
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
