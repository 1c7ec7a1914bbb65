//! The time on the clock, and each IPU's part in it.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::profile::{Pipeline, PipelineStage, Rounds, Schedule, Stage, StepProfile};
use crate::program::Program;

pub(super) fn of(program: &Program, steps: &[StepProfile], peaks: &[u64]) -> Schedule {
    let once: Vec<_> = steps.iter().map(|step| step.counts.cycles).collect();
    // Taken from the total, which also holds the trips of loops that test values.
    let overlap =
        program.control.iter().map(|item| item.cycles(&once)).map(|(elapsed, all)| all - elapsed);
    let pipeline = pipeline(program, steps);
    Schedule {
        micro_batches: program.batches.micro_batches() as u64,
        replicas: program.batches.replicas(),
        elapsed_cycles: overlap.fold(cycles(steps), u64::saturating_sub),
        stages: stages(program, steps, pipeline.as_ref(), peaks),
        pipeline,
    }
}

fn cycles(steps: &[StepProfile]) -> u64 {
    let each = steps.iter().map(|step| step.counts.cycles.saturating_mul(step.runs));
    each.fold(0, u64::saturating_add)
}

fn pipeline(program: &Program, steps: &[StepProfile]) -> Option<Pipeline> {
    let built = program.pipeline.as_ref()?;
    let batches = program.batches.micro_batches() as u64;
    let stage = |ipu: usize, own: &Range<usize>| PipelineStage {
        ipu,
        cycles: cycles(&steps[own.clone()]) / batches,
        steps: own.clone(),
    };
    let rounds = built.rounds.iter().map(|it| Rounds {
        count: it.count as u64,
        active: it.active.clone(),
        copies: it.copies,
        copy_cycles: it.copies.map_or(0, |step| steps[step].counts.cycles),
    });
    Some(Pipeline {
        stages: built.stages.iter().map(|it| stage(it.ipu, &it.steps)).collect(),
        rounds: rounds.collect(),
    })
}

/// An op on several IPUs counts for the first.
fn stages(
    program: &Program,
    steps: &[StepProfile],
    pipeline: Option<&Pipeline>,
    peaks: &[u64],
) -> Vec<Stage> {
    let chip = program.target.tiles;
    let mut on_ipu = BTreeMap::<usize, u64>::new();
    let mut charge = |ipu: usize, cycles: u64| {
        let sum = on_ipu.entry(ipu).or_default();
        *sum = sum.saturating_add(cycles);
    };
    if let Some(pipeline) = pipeline {
        pipeline.stages.iter().for_each(|stage| charge(stage.ipu, stage.cycles));
    } else {
        let ipu_of = |op: usize| program.ops[op].tiles.start / chip;
        (0..program.ops.len()).for_each(|op| charge(ipu_of(op), 0));
        steps.chunks(1).for_each(|step| charge(ipu_of(step[0].op), cycles(step)));
    }
    if on_ipu.is_empty() {
        on_ipu.insert(0, 0);
    }
    // Each has the tiles up to the next, which are idle unless its own ops reach them.
    let ends = on_ipu.keys().skip(1).map(|ipu| ipu * chip).chain([peaks.len()]);
    let stage = |((&ipu, &cycles), end): ((&usize, &u64), usize)| {
        let max_tile_bytes = peaks[ipu * chip..end].iter().copied().max().unwrap_or(0);
        Stage { ipu, cycles, max_tile_bytes }
    };
    on_ipu.iter().zip(ends).map(stage).collect()
}
