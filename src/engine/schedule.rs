//! The profile's summary of the timeline: the time, the rate, and each IPU's part.

use std::collections::BTreeMap;

use super::costing::StepCosts;
use super::timeline;
use super::transfers::Transfers;
use crate::profile::timeline::{Span, Timeline, covered};
use crate::profile::{Schedule, Stage};
use crate::program::Program;
use crate::tiles::Phase;

/// `peaks` has the highest use of memory on each tile.
pub(super) fn of(
    program: &Program,
    costs: &StepCosts,
    transfers: &Transfers,
    peaks: &[u64],
) -> Schedule {
    let (timeline, wall_cycles) = timeline::walk(program, costs, transfers);
    let samples = program.samples.count().saturating_mul(program.batches.count() as u64);
    let seconds = wall_cycles as f64 / program.target.clock_hz as f64;
    Schedule {
        micro_batches: program.batches.micro_batches() as u64,
        replicas: program.batches.replicas(),
        iterations: timeline.iterations,
        elapsed_cycles: timeline.end.saturating_mul(timeline.iterations),
        wall_cycles,
        samples,
        samples_per_second: if wall_cycles == 0 { 0.0 } else { samples as f64 / seconds },
        stages: stages(program, costs, &timeline, peaks),
        samples_in_a_batch: program.samples.clone(),
        timeline,
    }
}

fn stages(program: &Program, costs: &StepCosts, timeline: &Timeline, peaks: &[u64]) -> Vec<Stage> {
    let chip = program.target.tiles;
    let mut cycles_by_ipu = BTreeMap::<usize, u64>::new();
    let mut charge = |ipu: usize, cycles: u64| {
        let sum = cycles_by_ipu.entry(ipu).or_default();
        *sum = sum.saturating_add(cycles);
    };
    if let Some(pipeline) = &timeline.pipeline {
        for stage in &pipeline.stages {
            charge(stage.ipu, stage.cycles);
        }
    } else {
        for op in program.ops.iter().filter(|op| op.row.phase != Phase::Reduce) {
            charge(op.tiles.start / chip, 0);
        }
        let mut spans_by_ipu = BTreeMap::<usize, Vec<&Span>>::new();
        for span in &timeline.spans {
            let op = &program.ops[costs.steps[span.step].op];
            if op.row.phase != Phase::Reduce {
                spans_by_ipu.entry(op.tiles.start / chip).or_default().push(span);
            }
        }
        for (ipu, spans) in spans_by_ipu {
            charge(ipu, covered(spans));
        }
    }
    if cycles_by_ipu.is_empty() {
        cycles_by_ipu.insert(0, 0);
    }
    // Each has the tiles up to the next, which are idle unless its own ops reach them.
    let ends = cycles_by_ipu.keys().skip(1).map(|ipu| ipu * chip).chain([peaks.len()]);
    let stages = cycles_by_ipu.iter().zip(ends).map(|((&ipu, &cycles), end)| {
        let max_tile_bytes = peaks[ipu * chip..end].iter().copied().max().unwrap_or(0);
        Stage { ipu, cycles, max_tile_bytes }
    });
    stages.collect()
}
