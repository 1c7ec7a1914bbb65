//! Refusing a run on values that the host could not finish.

use crate::error::{Result, limit};
use crate::exchange::Route;
use crate::program::{Liveness, Output, Program, Storage, Turnover};
use crate::tensor::VarId;

/// The most host memory that live values may take.
const MAX_HOST_BYTES: u64 = 8 << 30;
/// The most elements that one step may deliver over all its runs, which takes the host minutes.
const MAX_LOOP_ELEMENTS: u64 = 1 << 38;

pub(super) fn check_host_memory(program: &Program, liveness: &Liveness) -> Result<()> {
    let variable_bytes = |&var: &VarId| {
        let variable = program.variable(var);
        variable.footprint().len() as u64 * (variable.entries * variable.dtype.host_bytes()) as u64
    };
    let output_bytes = |Output { view, sent, .. }: &Output| {
        let count = program.batches.times(*sent).max(1);
        (view.len() as u64 * view.dtype().host_bytes() as u64).saturating_mul(count as u64)
    };
    let Turnover { born, dying } = liveness.turnover();
    let mut live = 0;
    let mut peak = 0;
    for (born, dying) in born.iter().zip(&dying) {
        live += born.iter().map(variable_bytes).sum::<u64>();
        peak = peak.max(live);
        live -= dying.iter().map(variable_bytes).sum::<u64>();
    }
    let all = (0..program.variables.len()).map(VarId::new);
    let remote: Vec<_> =
        all.filter(|&var| program.variable(var).storage == Storage::Remote).collect();
    peak += remote.iter().map(variable_bytes).sum::<u64>();
    let of_replicas = peak * program.batches.replicas() as u64;
    let needed = program.outputs.iter().map(output_bytes).fold(of_replicas, u64::saturating_add);

    // Asking once now gives an error where a later allocation would abort.
    let is_granted = || {
        let mut trial = Vec::<u8>::new();
        let bytes = usize::try_from(needed).unwrap_or(usize::MAX);
        std::hint::black_box(&mut trial).try_reserve_exact(bytes).is_ok()
    };
    let reason = if needed > MAX_HOST_BYTES {
        format!("over the limit of {} GiB", MAX_HOST_BYTES >> 30)
    } else if !is_granted() {
        "more than the system gives".to_owned()
    } else {
        return Ok(());
    };
    let variables = born
        .iter()
        .flatten()
        .chain(&remote)
        .map(|var| (variable_bytes(var), &program.variable(*var).name));
    let outputs = program.outputs.iter().map(|output| (output_bytes(output), &output.name));
    let largest =
        variables.chain(outputs).max_by_key(|&(bytes, _)| bytes).map_or("", |(_, name)| name);
    Err(limit!(
        "the values need {:.1} GiB of host memory, {reason} (the largest tensor is `{largest}`); \
         use --cost-only, which needs none",
        needed as f64 / f64::from(1 << 30)
    ))
}

/// Counted loops can ask for far more than any one exchange may.
pub(super) fn check_work(program: &Program) -> Result<()> {
    let delivered = |route: &Route| {
        route.wanted.tiles().map(|(_, pattern)| route.wanted.len(pattern) as u64).sum::<u64>()
    };
    for (step, runs) in program.steps.iter().zip(program.counted_runs()) {
        if runs <= 1 {
            continue;
        }
        let moved = step.routes().iter().map(delivered).sum::<u64>().saturating_mul(runs);
        if moved > MAX_LOOP_ELEMENTS {
            let refusal = limit!(
                "a step of its loop moves {moved} elements, over the limit of {MAX_LOOP_ELEMENTS} in a run \
                 with values; use --cost-only or another algorithm"
            );
            return Err(program.blame(step, refusal));
        }
    }
    Ok(())
}
