//! From steps to a profile.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::exchanges::Exchanges;
use super::loads::KernelLoad;
use super::memory::Ledger;
use super::remote::{self, RemoteLoad};
use super::schedule;
use super::transfers::Transfers;
use crate::error::Result;
use crate::profile::{
    COST_MODEL, Chooser, Counts, FORMAT, InputProfile, Note, OpProfile, Phases, Profile,
    SettingsSummary, StepProfile, TargetSummary, TileFigures, share_of_peak,
};
use crate::program::{
    Branch, ChoiceId, Control, Declared, KernelKind, LoweredOp, Program, StepId, Variable,
};
use crate::tensor::DType;
use crate::tiles::IpuSet;

/// The costs of the steps that run on the chips, in the program's order.
pub(super) struct StepCosts {
    pub(super) steps: Vec<StepProfile>,
}

impl StepCosts {
    /// How many of them come before the program's step with this number.
    pub(super) fn place_of(&self, step: usize) -> usize {
        self.steps.partition_point(|cost| cost.id.index() < step)
    }

    /// Those among a range of the program's steps.
    pub(super) fn within(&self, steps: Range<usize>) -> &[StepProfile] {
        &self.steps[self.place_of(steps.start)..self.place_of(steps.end)]
    }

    pub(super) fn total_cycles(&self, steps: Range<usize>) -> u64 {
        self.within(steps).iter().map(StepProfile::total_cycles).fold(0, u64::saturating_add)
    }

    /// Takes away the runs of the cheaper side of each choice, from the innermost out.
    fn keep_dearer_sides(&mut self, program: &Program) {
        let mut choices = BTreeMap::new();
        find_branches(&program.control, 0, &mut choices);
        for branches in choices.values().rev() {
            let steps_of = |holds: bool| {
                let sides = branches
                    .iter()
                    .map(move |branch| if holds { &branch.if_true } else { &branch.if_false });
                sides.map(|side| program.steps_of(side.frame))
            };
            let cycles = |holds: bool| {
                steps_of(holds).map(|steps| self.total_cycles(steps)).fold(0, u64::saturating_add)
            };
            for steps in steps_of(cycles(true) < cycles(false)) {
                for place in self.place_of(steps.start)..self.place_of(steps.end) {
                    self.steps[place].runs = 0;
                }
            }
        }
    }
}

/// Lists branches by how many others they are in, and by their choice. Inside a loop that tests values,
/// the runs are those that happened, so none is listed.
fn find_branches<'a>(
    control: &'a [Control],
    depth: usize,
    found: &mut BTreeMap<(usize, ChoiceId), Vec<&'a Branch>>,
) {
    for item in control.iter().filter(|item| !matches!(item, Control::While(_))) {
        let mut inner_depth = depth;
        if let Control::Branch(branch) = item {
            found.entry((depth, branch.choice)).or_default().push(branch);
            inner_depth += 1;
        }
        for (part, _) in item.parts() {
            find_branches(part, inner_depth, found);
        }
    }
}

/// Adds up the steps. `runs` says how often each can run.
pub(super) fn profile(program: &Program, exchanges: &Exchanges, runs: &[u64]) -> Result<Profile> {
    let mut ledger = Ledger::new(program, exchanges);
    let mut costs = StepCosts { steps: Vec::new() };
    let mut kernels = Vec::new();
    for id in program.step_ids() {
        let kernel = KernelLoad::of(program, id)?;
        let peak_bytes = ledger.enter(id, kernel.clone());
        if let Some(cost) = charge(program, id, exchanges, &kernel) {
            costs.steps.push(StepProfile { runs: runs[id.index()], peak_bytes, ..cost });
            kernels.push(kernel);
        }
    }
    costs.keep_dearer_sides(program);
    remote::hide_loads(program, &mut costs);
    let own_code_bytes = ledger.own_code();
    let (mut memory, peak_bytes) = ledger.close();
    let replicas = program.batches.replicas();
    memory.total_bytes *= replicas as u64;
    memory.remote_bytes = remote::bytes_held(program)?;

    let transfers = Transfers::of(program);
    let ops = op_profiles(program, &costs, &kernels);
    Ok(Profile {
        format: FORMAT,
        cost_model: COST_MODEL,
        target: TargetSummary::of(&program.batches.machine(&program.target)?),
        settings: SettingsSummary {
            memory_share: program.target.memory_share,
            precision: DType::F32.to_string(),
            partials: if program.target.has_half_partials { DType::F16 } else { DType::F32 }
                .to_string(),
            ..SettingsSummary::default()
        },
        totals: ops.iter().map(|op| op.counts).sum(),
        schedule: schedule::of(program, &costs, &transfers, &peak_bytes),
        ops,
        groups: None,
        advice: None,
        inputs: inputs_by_hand(program),
        memory,
        host: transfers.summary(program, runs),
        tiles: TileFigures {
            own_code_bytes,
            ..tile_figures(program, exchanges, &costs, &kernels, &peak_bytes)
        },
        notes: narrowed_types(program)
            .map(|dtype| Note::CostedAsNarrower(dtype).to_string())
            .collect(),
        steps: costs.steps,
    })
}

/// One run of a step, unless it is the host's.
fn charge(
    program: &Program,
    id: StepId,
    exchanges: &Exchanges,
    kernel: &KernelLoad,
) -> Option<StepProfile> {
    let step = program.step(id);
    let op = step.op?;
    let exchange = exchanges.of_step(id);
    let kernel_cycles = kernel.slowest.as_ref().map_or(0, |(_, estimate)| estimate.cycles());
    let remote = RemoteLoad::of(program, step);
    let phases = Phases { stream: remote.cycles, kernel: kernel_cycles, ..exchange.phases };
    let mut counts = exchange.counts;
    counts.copy_cycles = phases.pack + phases.place;
    counts.compute_cycles = counts.copy_cycles.saturating_add(phases.kernel);
    counts.stream_cycles = phases.stream;
    counts.exchange_cycles = phases.schedule + phases.latency + phases.stream;
    counts.sync_cycles = phases.sync;
    counts.cycles =
        counts.compute_cycles.saturating_add(counts.exchange_cycles + counts.sync_cycles);

    // Cycles are those of one replica, and traffic is that of all.
    let replicas = program.batches.replicas() as u64;
    counts.bytes_sent *= replicas;
    counts.bytes_received *= replicas;
    counts.bytes_between_ipus *= replicas;
    counts.bytes_streamed = remote.bytes * replicas;
    counts.messages *= replicas;
    counts.supersteps = u64::from(counts.messages > 0);
    let compute = step.as_compute();
    if let Some(KernelKind::Product { macs, .. }) = compute.map(|compute| &compute.kind) {
        counts.macs = macs.saturating_mul(replicas);
    }
    Some(StepProfile {
        id,
        op: op.0,
        cause: step.cause.clone(),
        ipus: exchange.ipus | kernel.ipus | remote.ipus,
        runs: 1,
        hidden_cycles: 0,
        counts,
        phases,
        exchange: exchanges.key_of_step(id).form,
        peak_bytes: 0,
        resident_bytes: compute.map_or(0, |compute| program.resident_bytes(compute)),
        kernel_tiles: compute.map_or(0, |compute| compute.tiles.len()),
        slowest: kernel.slowest.clone(),
    })
}

/// `kernels` has an entry for each of the costed steps.
fn op_profiles(
    program: &Program,
    costs: &StepCosts,
    kernels: &[Arc<KernelLoad>],
) -> Vec<OpProfile> {
    let target = &program.target;
    let mut ops: Vec<OpProfile> = program.ops.iter().map(without_costs).collect();
    let mut taking_part = vec![IpuSet::default(); ops.len()];
    for (step, kernel) in costs.steps.iter().zip(kernels) {
        let op = &mut ops[step.op];
        op.ipus = op.ipus | kernel.ipus;
        taking_part[step.op] = taking_part[step.op] | step.ipus;
        op.counts += step.counts.times(step.runs);
        let kind = program.step(step.id).as_compute().map(|compute| &compute.kind);
        if let Some(&KernelKind::Product { macs, peak_macs, .. }) = kind {
            op.peak_tile_cycles += macs.saturating_mul(step.runs) / peak_macs;
        }
    }
    for (op, taking_part) in ops.iter_mut().zip(taking_part) {
        if op.ipus.len() == 0 {
            op.ipus = taking_part;
        }
        op.tile_cycles = u128::from(op.counts.cycles) * (op.ipus.len() * target.tiles) as u128;
        op.share_of_peak = share_of_peak(op.peak_tile_cycles, op.tile_cycles);
    }
    ops
}

fn without_costs(op: &LoweredOp) -> OpProfile {
    OpProfile {
        name: op.row.name.clone(),
        op_type: op.row.op_type.clone(),
        phase: op.row.phase,
        algorithm: op.algorithm.map(str::to_owned),
        fused: op.row.fused.clone(),
        tiles: [op.tiles.start, op.tiles.end],
        counts: Counts::default(),
        share_of_peak: 0.0,
        row: op.row.clone(),
        plan: op.plan.clone(),
        peak_tile_cycles: 0,
        ipus: IpuSet::default(),
        tile_cycles: 0,
    }
}

/// `kernels` has an entry for each of the costed steps.
fn tile_figures(
    program: &Program,
    exchanges: &Exchanges,
    costs: &StepCosts,
    kernels: &[Arc<KernelLoad>],
    peak_bytes: &[u64],
) -> TileFigures {
    let tiles = program.target.total_tiles();
    let mut bytes_sent = vec![0; tiles];
    let mut bytes_received = vec![0; tiles];
    let mut compute_cycles = vec![0; tiles];
    for (exchange, runs) in exchanges.with_runs(&costs.steps) {
        exchange.sent.add_times(&mut bytes_sent, runs);
        exchange.received.add_times(&mut bytes_received, runs);
        exchange.copy_cycles.add_times(&mut compute_cycles, runs);
    }
    for (step, kernel) in costs.steps.iter().zip(kernels) {
        kernel.cycles.add_times(&mut compute_cycles, step.runs);
    }
    let replicas = program.batches.replicas();
    TileFigures {
        bytes_sent: bytes_sent.repeat(replicas),
        bytes_received: bytes_received.repeat(replicas),
        compute_cycles: compute_cycles.repeat(replicas),
        peak_bytes: peak_bytes.repeat(replicas),
        own_code_bytes: Vec::new(),
    }
}

/// The types in the program that an IPU lacks.
fn narrowed_types(program: &Program) -> impl Iterator<Item = DType> {
    let lacking = [DType::I64, DType::U64, DType::F64, DType::BF16].into_iter();
    lacking.filter(|&dtype| program.variables.iter().any(|variable| variable.dtype == dtype))
}

fn inputs_by_hand(program: &Program) -> Vec<InputProfile> {
    let profile = |(variable, declared): (&Variable, &Declared)| InputProfile {
        name: variable.name.clone(),
        dtype: variable.dtype,
        shape: variable.mapping.shape().to_vec(),
        layout: declared.layout.to_string(),
        tiles_used: variable.footprint().tiles().len(),
        chosen_by: "user".to_owned(),
        chooser: Chooser::User,
        is_weight: variable.storage.is_permanent(),
        is_offloaded: false,
    };
    program.given_by_hand().map(profile).collect()
}
