//! From steps to a profile.

use super::exchanges::Exchanges;
use super::memory::Ledger;
use super::schedule;
use crate::error::Result;
use crate::exchange::host_cycles;
use crate::profile::{
    COST_MODEL, Counts, FORMAT, HostTransfers, InputProfile, Note, OpProfile, Phases, Profile,
    SettingsSummary, StepProfile, TargetSummary, TileFigures,
};
use crate::program::Sent;
use crate::program::{OpLabel, Origin, Program};
use crate::tensor::{DType, Layout, VarId};
use crate::tiles::Estimate;

/// Adds up the steps, each as often as `runs` says.
pub(super) fn profile(program: &Program, exchanges: &Exchanges, runs: &[u64]) -> Result<Profile> {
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
    for (index, &runs) in runs.iter().enumerate() {
        let profile = charge(program, index, exchanges, runs, &mut tiles, &mut ledger);
        ops[profile.op].counts += profile.counts.times(profile.runs);
        if let Some(products) = program.steps[index].products {
            let cycles =
                products.count.saturating_mul(runs) / program.target.peak_macs(products.dtype);
            ops[profile.op].peak_tile_cycles += cycles;
        }
        totals += profile.counts.times(profile.runs);
        steps.push(profile);
    }
    let mut memory;
    (memory, tiles.peak_bytes) = ledger.close();
    let (schedule, replicas) =
        (schedule::of(program, &steps, &tiles.peak_bytes), program.batches.replicas());
    memory.total_bytes *= replicas as u64;
    let TileFigures { bytes_sent, bytes_received, compute_cycles, peak_bytes } = &mut tiles;
    for figures in [bytes_sent, bytes_received, compute_cycles, peak_bytes] {
        *figures = figures.repeat(replicas);
    }
    let is_narrowed = |dtype: DType| program.variables.iter().any(|v| v.dtype == dtype);
    let narrowed = [DType::I64, DType::U64, DType::F64, DType::BF16]
        .into_iter()
        .filter(|&dtype| is_narrowed(dtype));
    Ok(Profile {
        schedule,
        format: FORMAT,
        cost_model: COST_MODEL,
        target: TargetSummary::of(&program.batches.machine(&program.target)?),
        settings: SettingsSummary {
            memory_share: program.target.memory_share,
            precision: DType::F32.to_string(),
            partials: DType::F32.to_string(),
            ..SettingsSummary::default()
        },
        totals,
        ops,
        inputs: inputs_by_hand(program),
        memory,
        host: host_transfers(program),
        tiles,
        notes: narrowed.map(|dtype| Note::CostedAsNarrower(dtype).to_string()).collect(),
        steps,
    })
}

fn inputs_by_hand(program: &Program) -> Vec<InputProfile> {
    let profile = |(var, layout): &(VarId, Layout)| {
        let variable = &program.variables[var.index()];
        InputProfile {
            name: variable.name.clone(),
            dtype: variable.dtype,
            shape: variable.mapping.shape().to_vec(),
            layout: layout.to_string(),
            tiles_used: variable.footprint().tiles().len(),
            chosen_by: "user".to_owned(),
            is_weight: false,
        }
    };
    program.inputs.iter().map(profile).collect()
}

fn unspent(label: &OpLabel) -> OpProfile {
    OpProfile {
        name: label.name.clone(),
        op_type: label.op_type.clone(),
        algorithm: label.algorithm.map(str::to_owned),
        fused: Vec::new(),
        counts: Counts::default(),
        tiles: [label.tiles.start, label.tiles.end],
        plan: label.plan.clone(),
        peak_tile_cycles: 0,
    }
}

fn charge(
    program: &Program,
    index: usize,
    exchanges: &Exchanges,
    runs: u64,
    tiles: &mut TileFigures,
    ledger: &mut Ledger<'_>,
) -> StepProfile {
    let add =
        |figure: &mut u64, each: u64| *figure = figure.saturating_add(each.saturating_mul(runs));
    let (step, mut counts) = (&program.steps[index], Counts::default());
    let (exchange, mut resident_bytes) = (exchanges.of_step(index), 0);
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
        resident_bytes = load.resident_bytes.max(resident_bytes);
        phases.pack = phases.pack.max(load.pack_cycles);
        phases.place = phases.place.max(load.place_cycles);
    }
    let mut slowest: Option<(_, Box<Estimate>)> = None;
    ledger.enter(index, |tile, estimate| {
        let cycles = estimate.cycles();
        add(&mut tiles.compute_cycles[tile.index()], cycles);
        if slowest.is_none() || cycles > phases.kernel {
            (phases.kernel, slowest) = (cycles, Some((tile, Box::new(estimate.clone()))));
        }
    });
    counts.copy_cycles = phases.pack + phases.place;
    counts.compute_cycles = counts.copy_cycles.saturating_add(phases.kernel);
    counts.exchange_cycles = phases.schedule + phases.latency;
    counts.exchange_bound_cycles = exchange.bound_cycles;
    counts.sync_cycles = phases.sync;
    counts.cycles =
        counts.compute_cycles.saturating_add(counts.exchange_cycles + counts.sync_cycles);
    // Cycles are those of one replica, and traffic that of all.
    let replicas = program.batches.replicas() as u64;
    counts.bytes_sent *= replicas;
    counts.bytes_received *= replicas;
    counts.bytes_between_ipus = exchange.bytes_between_ipus * replicas;
    counts.messages = exchange.messages * replicas;
    counts.macs = step.products.map_or(0, |it| it.count.saturating_mul(replicas));
    counts.supersteps = u64::from(exchange.messages > 0);
    let kernel_tiles = step.compute.as_ref().map_or(0, |compute| compute.tiles.len());
    StepProfile {
        op: step.op.0,
        cause: step.cause.clone(),
        runs,
        counts,
        phases,
        exchange: exchanges.key_of_step(index),
        peak_bytes: ledger.live().iter().copied().max().unwrap_or(0),
        resident_bytes,
        kernel_tiles,
        slowest,
    }
}

fn host_transfers(program: &Program) -> HostTransfers {
    let inputs = program.variables.iter().filter(|v| matches!(v.origin, Origin::Input(_)));
    let bytes_in: u64 = inputs.map(|v| (v.footprint().len() * v.dtype.tile_bytes()) as u64).sum();
    let bytes = |sent: Sent| {
        let outputs = program.outputs.iter().filter(|output| output.sent == sent);
        outputs.map(|it| (it.view.len() * it.view.dtype().tile_bytes()) as u64).sum::<u64>()
    };
    let (each, once, cycles) =
        (bytes(Sent::ForEachBatch), bytes(Sent::Once), |bytes| host_cycles(&program.target, bytes));
    let (batches, rounds) =
        (program.batches.count() as u64, program.batches.micro_batches() as u64);
    let out_cycles = if program.pipeline.is_some() {
        rounds * cycles(each) + cycles(once)
    } else {
        cycles(each + once)
    };
    HostTransfers {
        bytes_in: bytes_in * batches,
        bytes_out: each * batches + once,
        cycles: rounds * cycles(bytes_in) + out_cycles,
    }
}
