//! From steps to a profile.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Host;
use super::memory::Ledger;
use crate::error::Result;
use crate::exchange::{ExchangeCost, host_cycles};
use crate::profile::{
    COST_MODEL, Counts, FORMAT, HostTransfers, OpProfile, Phases, Profile, SettingsSummary,
    StepProfile, TargetSummary, TileFigures,
};
use crate::program::{OpLabel, Origin, Program, Step};
use crate::tensor::DType;
use crate::tiles::Estimate;

/// The program's exchanges. Steps with the same structure share one, and so share its code.
pub(super) struct Exchanges {
    pub(super) distinct: Vec<Arc<ExchangeCost>>,
    of_step: Vec<usize>,
}

impl Exchanges {
    pub(super) fn of_step(&self, step: usize) -> &ExchangeCost {
        &self.distinct[self.of_step[step]]
    }
}

pub(super) fn exchanges(program: &Program, host: &Host) -> Result<Exchanges> {
    let (mut numbers, mut jobs, mut of_step) = (HashMap::new(), Vec::new(), Vec::new());
    for step in &program.steps {
        let key = ExchangeCost::key(&step.routes);
        of_step.push(*numbers.entry(key).or_insert_with(|| {
            jobs.push((key, step));
            jobs.len() - 1
        }));
    }
    let (total, started) = (jobs.len(), AtomicUsize::new(0));
    let costs = host.threads.map(jobs, |(key, step)| {
        let op = &program.ops[step.op.0];
        host.report("scheduling", &op.name, started.fetch_add(1, Ordering::Relaxed), total);
        let cost = || ExchangeCost::of(&step.routes, &program.target, |_| {});
        program.cache.get_or_make(key, cost).map_err(|error| op.blame(error))
    });
    Ok(Exchanges { distinct: costs.into_iter().collect::<Result<_>>()?, of_step })
}

/// Adds up the steps, each as often as `runs` says.
pub(super) fn profile(program: &Program, exchanges: &Exchanges, runs: &[u64]) -> Profile {
    let zeros = || vec![0; program.target.total_tiles()];
    let mut tiles = TileFigures {
        bytes_sent: zeros(),
        bytes_received: zeros(),
        compute_cycles: zeros(),
        peak_bytes: Vec::new(),
    };
    let mut ledger = Ledger::new(program, exchanges);
    let mut ops: Vec<OpProfile> = program.ops.iter().map(unspent).collect();
    let (mut totals, mut steps) = (Counts::default(), Vec::new());
    for (index, step) in program.steps.iter().enumerate() {
        ledger.enter(index);
        let profile =
            charge(program, step, exchanges.of_step(index), runs[index], &mut tiles, &mut ledger);
        ledger.leave(index);
        ops[profile.op].counts += profile.counts.times(profile.runs);
        totals += profile.counts.times(profile.runs);
        steps.push(profile);
    }
    let memory;
    (memory, tiles.peak_bytes) = ledger.close();
    let is_narrowed = |dtype: DType| program.variables.iter().any(|v| v.dtype == dtype);
    let narrowed = [(DType::I64, "i64 is costed as 4 bytes"), (DType::F64, "f64 is costed as f32")];
    let narrowed = narrowed.iter().filter(|note| is_narrowed(note.0));
    Profile {
        format: FORMAT,
        cost_model: COST_MODEL,
        target: TargetSummary::of(&program.target),
        settings: SettingsSummary::default(),
        totals,
        ops,
        inputs: Vec::new(),
        memory,
        host: host_transfers(program),
        tiles,
        notes: narrowed.map(|note| format!("{}: the IPU has no 64-bit types", note.1)).collect(),
        steps,
    }
}

fn unspent(label: &OpLabel) -> OpProfile {
    OpProfile {
        name: label.name.clone(),
        op_type: label.op_type.clone(),
        algorithm: label.algorithm.map(str::to_owned),
        counts: Counts::default(),
        plan: label.plan.clone(),
    }
}

fn charge(
    program: &Program,
    step: &Step,
    exchange: &ExchangeCost,
    runs: u64,
    tiles: &mut TileFigures,
    ledger: &mut Ledger<'_>,
) -> StepProfile {
    let add =
        |figure: &mut u64, each: u64| *figure = figure.saturating_add(each.saturating_mul(runs));
    let mut counts = Counts::default();
    let mut phases = Phases {
        sync: exchange.sync_cycles,
        schedule: exchange.schedule_cycles,
        latency: exchange.latency_cycles,
        ..Phases::default()
    };
    for load in &exchange.tiles {
        let tile = load.tile.index();
        add(&mut tiles.bytes_sent[tile], load.bytes_sent);
        add(&mut tiles.bytes_received[tile], load.bytes_received);
        add(&mut tiles.compute_cycles[tile], load.pack_cycles + load.place_cycles);
        counts.bytes_sent += load.bytes_sent;
        counts.bytes_received += load.bytes_received;
        phases.pack = phases.pack.max(load.pack_cycles);
        phases.place = phases.place.max(load.place_cycles);
    }
    let mut slowest: Option<(_, Box<Estimate>)> = None;
    if let Some(compute) = &step.compute {
        for (site, &tile) in compute.tiles.iter().enumerate() {
            let estimate = (compute.kernel.estimate)(site, &program.target);
            let cycles = estimate.cycles();
            add(&mut tiles.compute_cycles[tile.index()], cycles);
            ledger.borrow(tile, estimate.scratch_bytes);
            if slowest.is_none() || cycles > phases.kernel {
                (phases.kernel, slowest) = (cycles, Some((tile, Box::new(estimate))));
            }
        }
    }
    counts.copy_cycles = phases.pack + phases.place;
    counts.compute_cycles = counts.copy_cycles.saturating_add(phases.kernel);
    counts.exchange_cycles = phases.schedule + phases.latency;
    counts.exchange_bound_cycles = exchange.bound_cycles;
    counts.sync_cycles = phases.sync;
    counts.cycles =
        counts.compute_cycles.saturating_add(counts.exchange_cycles + counts.sync_cycles);
    counts.bytes_between_ipus = exchange.bytes_between_ipus;
    counts.messages = exchange.messages;
    counts.supersteps = u64::from(exchange.messages > 0);
    let kernel_tiles = step.compute.as_ref().map_or(0, |compute| compute.tiles.len());
    StepProfile {
        op: step.op.0,
        cause: step.cause.clone(),
        runs,
        counts,
        phases,
        kernel_tiles,
        slowest,
    }
}

fn host_transfers(program: &Program) -> HostTransfers {
    let inputs = program.variables.iter().filter(|v| matches!(v.origin, Origin::Input(_)));
    let bytes_in = inputs.map(|v| (v.footprint().len() * v.dtype.tile_bytes()) as u64).sum();
    let outputs = program.outputs.iter().map(|(_, view)| view.len() * view.dtype().tile_bytes());
    let bytes_out = outputs.sum::<usize>() as u64;
    let cycles = host_cycles(&program.target, bytes_in) + host_cycles(&program.target, bytes_out);
    HostTransfers { bytes_in, bytes_out, cycles }
}
