//! The time on the clock, and each IPU's part in it.

use std::collections::BTreeMap;

use crate::profile::{Schedule, Stage, StepProfile};
use crate::program::Program;

pub(super) fn of(program: &Program, steps: &[StepProfile], peaks: &[u64]) -> Schedule {
    let (target, once) =
        (&program.target, Vec::from_iter(steps.iter().map(|step| step.counts.cycles)));
    // An op on several IPUs counts for the first. Each stage has its cycles and the end of its tiles.
    let mut stages: BTreeMap<usize, (u64, usize)> = BTreeMap::new();
    let ipu_of = |op: usize| program.ops[op].tiles.start / target.tiles;
    for (index, op) in program.ops.iter().enumerate() {
        let end = &mut stages.entry(ipu_of(index)).or_default().1;
        *end = op.tiles.end.next_multiple_of(target.tiles).max(*end);
    }
    let mut total = 0u64;
    for step in steps {
        let (cycles, own) = (
            step.counts.cycles.saturating_mul(step.runs),
            stages.entry(ipu_of(step.op)).or_default(),
        );
        (own.0, total) = (own.0.saturating_add(cycles), total.saturating_add(cycles));
    }
    if stages.is_empty() {
        stages.insert(0, (0, peaks.len()));
    }
    let stage = |(ipu, (cycles, end)): (usize, (u64, usize))| {
        let max_tile_bytes = peaks[ipu * target.tiles..end].iter().copied().max().unwrap_or(0);
        Stage { ipu, cycles, max_tile_bytes }
    };
    // Taken from the total, which also holds the trips of loops that test values.
    let overlap =
        program.control.iter().map(|item| item.cycles(&once)).map(|(elapsed, all)| all - elapsed);
    Schedule {
        micro_batches: 1,
        replicas: 1,
        elapsed_cycles: overlap.fold(total, u64::saturating_sub),
        stages: stages.into_iter().map(stage).collect(),
    }
}
