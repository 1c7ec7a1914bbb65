//! From steps to a profile.

use super::exchanges::Exchanges;
use super::loads::KernelLoad;
use super::memory::Ledger;
use super::schedule;
use crate::error::Result;
use crate::exchange::host_cycles;
use crate::profile::{
    COST_MODEL, Counts, FORMAT, HostTensor, HostTransfers, InputProfile, Note, OpProfile, Phases,
    Profile, SettingsSummary, StepProfile, TargetSummary, TileFigures, share_of_peak,
};
use crate::program::Sent;
use crate::program::{OpLabel, Origin, Program};
use crate::tensor::{DType, Layout, VarId};

/// Adds up the steps, each as often as `runs` says.
pub(super) fn profile(program: &Program, exchanges: &Exchanges, runs: &[u64]) -> Result<Profile> {
    let zeros = || vec![0; program.target.total_tiles()];
    let mut tiles = TileFigures {
        bytes_sent: zeros(),
        bytes_received: zeros(),
        compute_cycles: zeros(),
        peak_bytes: Vec::new(),
    };
    for (exchange, runs) in exchanges.with_runs(runs) {
        exchange.sent.add_times(&mut tiles.bytes_sent, runs);
        exchange.received.add_times(&mut tiles.bytes_received, runs);
        exchange.copy_cycles.add_times(&mut tiles.compute_cycles, runs);
    }
    let mut ledger = Ledger::new(program, exchanges);
    let mut ops: Vec<OpProfile> = program.ops.iter().map(unspent).collect();
    let mut totals = Counts::default();
    let mut steps = Vec::new();
    for (index, &runs) in runs.iter().enumerate() {
        let kernel = KernelLoad::of(program, index)?;
        kernel.cycles.add_times(&mut tiles.compute_cycles, runs);
        let profile = charge(program, index, exchanges, runs, &kernel);
        let profile = StepProfile { peak_bytes: ledger.enter(index, kernel), ..profile };
        ops[profile.op].counts += profile.counts.times(profile.runs);
        if let Some(products) = program.steps[index].products {
            let cycles =
                products.count.saturating_mul(runs) / program.target.peak_macs(products.dtype);
            ops[profile.op].peak_tile_cycles += cycles;
        }
        totals += profile.counts.times(profile.runs);
        steps.push(profile);
    }
    for op in &mut ops {
        op.share_of_peak =
            share_of_peak(op.peak_tile_cycles, op.counts.cycles, program.target.total_tiles());
    }
    let mut memory;
    (memory, tiles.peak_bytes) = ledger.close();
    let schedule = schedule::of(program, &steps, &tiles.peak_bytes);
    let replicas = program.batches.replicas();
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
        groups: None,
        advice: None,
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
            chooser: crate::profile::Chooser::User,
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
        share_of_peak: 0.0,
        module: String::new(),
    }
}

fn charge(
    program: &Program,
    index: usize,
    exchanges: &Exchanges,
    runs: u64,
    kernel: &KernelLoad,
) -> StepProfile {
    let step = &program.steps[index];
    let exchange = exchanges.of_step(index);
    let slowest = kernel.slowest.clone();
    let mut counts = exchange.counts;
    let phases =
        Phases { kernel: slowest.as_ref().map_or(0, |it| it.1.cycles()), ..exchange.phases };
    counts.copy_cycles = phases.pack + phases.place;
    counts.compute_cycles = counts.copy_cycles.saturating_add(phases.kernel);
    counts.exchange_cycles = phases.schedule + phases.latency;

    counts.sync_cycles = phases.sync;
    counts.cycles =
        counts.compute_cycles.saturating_add(counts.exchange_cycles + counts.sync_cycles);
    // Cycles are those of one replica, and traffic that of all.
    let replicas = program.batches.replicas() as u64;
    counts.bytes_sent *= replicas;
    counts.bytes_received *= replicas;
    counts.bytes_between_ipus *= replicas;
    counts.messages *= replicas;
    counts.macs = step.products.map_or(0, |it| it.count.saturating_mul(replicas));
    counts.supersteps = u64::from(counts.messages > 0);
    let kernel_tiles = step.compute.as_ref().map_or(0, |compute| compute.tiles.len());
    StepProfile {
        op: step.op.0,
        cause: step.cause.clone(),
        runs,
        counts,
        phases,
        exchange: exchanges.key_of_step(index),
        peak_bytes: 0,
        resident_bytes: exchange.most_resident,
        kernel_tiles,
        slowest,
    }
}

fn host_transfers(program: &Program) -> HostTransfers {
    let inputs = program.variables.iter().filter(|v| matches!(v.origin, Origin::Input(_)));
    let inputs = inputs.map(|it| (&it.name, (it.footprint().len() * it.dtype.tile_bytes()) as u64));
    let bytes_in: u64 = inputs.clone().map(|input| input.1).sum();
    let bytes = |sent: Sent| {
        let outputs = program.outputs.iter().filter(|output| output.sent == sent);
        outputs.map(|it| (it.view.len() * it.view.dtype().tile_bytes()) as u64).sum::<u64>()
    };
    let each = bytes(Sent::ForEachBatch);
    let once = bytes(Sent::Once);
    let cycles = |bytes| host_cycles(&program.target, bytes);
    let batches = program.batches.count() as u64;
    let rounds = program.batches.micro_batches() as u64;
    let out_cycles = if program.pipeline.is_some() {
        rounds * cycles(each) + cycles(once)
    } else {
        cycles(each + once)
    };
    let outputs = program.outputs.iter().filter(|output| output.sent != Sent::Never).map(|it| {
        let times = if it.sent == Sent::Once { 1 } else { batches };
        (&it.name, (it.view.len() * it.view.dtype().tile_bytes()) as u64 * times, false)
    });
    let tensors = inputs.map(|(name, bytes)| (name, bytes * batches, true)).chain(outputs);
    HostTransfers {
        tensors: tensors
            .map(|(name, bytes, is_input)| HostTensor { name: name.clone(), bytes, is_input })
            .collect(),
        bytes_in: bytes_in * batches,
        bytes_out: each * batches + once,
        cycles: rounds * cycles(bytes_in) + out_cycles,
    }
}
