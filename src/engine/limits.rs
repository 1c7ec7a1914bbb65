//! Refusing a run on values that the host could not finish.

use crate::error::{Result, limit};
use crate::exchange::Route;
use crate::program::{Liveness, Program};
use crate::program::{Output, Sent};
use crate::tensor::VarId;

/// The most host memory that live values may take.
const MAX_HOST_BYTES: usize = 8 << 30;
/// The most elements that one step may deliver over all its runs, which takes the host minutes.
const MAX_LOOP_ELEMENTS: u64 = 1 << 38;

pub(super) fn check_host_memory(program: &Program, liveness: &Liveness) -> Result<()> {
    let bytes = |var: &VarId| {
        let variable = &program.variables[var.index()];
        variable.footprint().len() * variable.dtype.host_bytes()
    };
    let outputs = program.outputs.iter().map(|Output { name, view, sent }| {
        let count = if *sent == Sent::ForEachBatch { program.batches.count() } else { 1 };
        ((view.len() * view.dtype().host_bytes()).saturating_mul(count), name)
    });
    let mut live = 0;
    let mut peak = 0;
    for (born, dying) in liveness.born.iter().zip(&liveness.dying) {
        live += born.iter().map(bytes).sum::<usize>();
        peak = peak.max(live);
        live -= dying.iter().map(bytes).sum::<usize>();
    }
    let peak =
        outputs.clone().fold(peak * program.batches.replicas(), |sum, it| sum.saturating_add(it.0));
    let variables = liveness
        .born
        .iter()
        .flatten()
        .map(|var| (bytes(var), &program.variables[var.index()].name));
    let Some((_, largest)) = variables.chain(outputs).max_by_key(|tensor| tensor.0) else {
        return Ok(());
    };
    let refusal = |reason: &str| {
        limit!(
            "the values need {:.1} GiB of host memory, {reason} (the largest tensor is `{largest}`); \
             use --cost-only, which needs none",
            peak as f64 / f64::from(1 << 30)
        )
    };
    if peak > MAX_HOST_BYTES {
        return Err(refusal(&format!("over the limit of {} GiB", MAX_HOST_BYTES >> 30)));
    }
    // Asking once now gives an error where a later allocation would abort.
    let mut trial = Vec::<u8>::new();
    std::hint::black_box(&mut trial)
        .try_reserve_exact(peak)
        .map_err(|_| refusal("more than the system gives"))
}

/// Counted loops can ask for far more than any one exchange may.
pub(super) fn check_work(program: &Program) -> Result<()> {
    let runs = program.runs_of_steps();
    let delivered = |route: &Route| {
        route.wanted.tiles().map(|(_, pattern)| route.wanted.len(pattern) as u64).sum::<u64>()
    };
    for (step, runs) in program.steps.iter().zip(runs).filter(|entry| entry.1 > 1) {
        let moved = step.routes.iter().map(delivered).sum::<u64>().saturating_mul(runs);
        if moved > MAX_LOOP_ELEMENTS {
            return Err(program.ops[step.op.0].blame(limit!(
"a step of its loop moves {moved} elements, over the limit of {MAX_LOOP_ELEMENTS} in a run \
                 with values; use --cost-only or another algorithm")));
        }
    }
    Ok(())
}
