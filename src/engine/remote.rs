//! What the transfers to and from streaming memory cost, and what that memory holds.

use super::costing::StepCosts;
use crate::error::{Result, within_limit};
use crate::program::{Action, Program, Step, Storage, Variable};
use crate::tiles::{IpuSet, Target};

/// A larger tensor takes several transfers.
const MAX_TRANSFER_BYTES: u64 = 128 << 20;

/// One replica's part in a step. Each IPU has a link of its own.
#[derive(Default)]
pub(super) struct RemoteLoad {
    pub(super) ipus: IpuSet,
    pub(super) bytes: u64,
    pub(super) cycles: u64,
}

impl RemoteLoad {
    pub(super) fn of(program: &Program, step: &Step) -> Self {
        let Action::Remote(remote) = &step.action else { return Self::default() };
        let target = &program.target;
        let filled = remote.copies.destinations.iter().map(|&var| program.variable(var));
        let bytes = bytes_by_ipu(filled.map(|variable| (variable, 1)), target);
        let most = bytes.iter().copied().max().unwrap_or(0);
        let latency = most.div_ceil(MAX_TRANSFER_BYTES) as f64 * target.stream_ns;
        Self {
            ipus: (0..target.ipus).filter(|&ipu| bytes[ipu] > 0).collect(),
            bytes: bytes.iter().sum(),
            cycles: target.cycles_in(latency + most as f64 / target.stream_gb_per_s).round() as u64,
        }
    }
}

/// Each variable comes with the number of its entries that count.
fn bytes_by_ipu<'a>(
    variables: impl Iterator<Item = (&'a Variable, usize)>,
    target: &Target,
) -> Vec<u64> {
    let mut bytes = vec![0; target.ipus];
    for (variable, entries) in variables {
        let width = variable.dtype.tile_width();
        for (tile, len) in variable.footprint().shares() {
            bytes[tile.index() / target.tiles] += width.bytes(len as u64 * entries as u64);
        }
    }
    bytes
}

/// The most that any IPU keeps in streaming memory, if that has room.
pub(super) fn bytes_held(program: &Program) -> Result<u64> {
    let target = &program.target;
    let remote = program.variables.iter().filter(|variable| variable.storage == Storage::Remote);
    let most = bytes_by_ipu(remote.map(|variable| (variable, variable.entries)), target)
        .into_iter()
        .max()
        .unwrap_or(0);
    within_limit!(
        most <= target.stream_bytes,
        "an IPU would keep {most} bytes in streaming memory, over the limit of {} that `{}` has; \
         use more IPUs, or offload less",
        target.stream_bytes,
        target.name
    );
    Ok(most)
}

/// A load to I/O tiles starts once they and the link are free, and the work since then hides it. None
/// starts before its own stage of a pipeline does.
pub(super) fn hide_loads(program: &Program, costs: &mut StepCosts) {
    let mut worked = vec![0u64; program.target.ipus];
    let mut previous = None;
    for cost in &mut costs.steps {
        let before = cost.id.index().checked_sub(1).map(|index| &program.steps[index].action);
        let follows_the_host = matches!(before, Some(Action::Stream(_)));
        if follows_the_host {
            worked.fill(0);
        }
        let remote = match &program.step(cost.id).action {
            Action::Remote(remote) => Some(remote),
            _ => None,
        };
        let empties_io_tiles = std::mem::replace(&mut previous, remote)
            .is_some_and(|load| load.is_ahead)
            || follows_the_host;
        for ipu in cost.ipus.iter() {
            if remote.is_some_and(|load| load.is_ahead) {
                cost.hidden_cycles = cost.counts.cycles.min(worked[ipu] / cost.runs.max(1));
            }
            if remote.is_some() || empties_io_tiles {
                worked[ipu] = 0;
            } else {
                worked[ipu] = worked[ipu].saturating_add(cost.total_cycles());
            }
        }
    }
}
