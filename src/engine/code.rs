//! The code and state that a program's steps leave on each tile, besides the code of its exchanges.
//!
//! The sizes are derived from one compile of BERT-Large (graphcore/popliner's tests).

use rustc_hash::{FxHashMap, FxHashSet};

use super::exchanges::Exchanges;
use crate::program::{Compute, Program, Step, StepId};
use crate::tensor::{DType, Fingerprint};
use crate::tiles::COPY_CODE_BYTES;

/// A vertex's state is a pointer for each operand, and a count (PopLibs' `NonLinearityGrad1D`).
pub(super) const POINTER_BYTES: u64 = 4;
pub(super) const COUNT_BYTES: u64 = 2;
/// The control code that starts a compute set on a tile.
pub(super) const COMPUTE_CONTROL_BYTES: u64 = 20;
/// The control code that syncs and calls an exchange on a tile (fitted).
pub(super) const EXCHANGE_CONTROL_BYTES: u64 = 12;
/// The copies around an exchange are a compute set, whose vertex has a source and a destination.
pub(super) const COPY_STEP_BYTES: u64 = COMPUTE_CONTROL_BYTES + 2 * POINTER_BYTES + COUNT_BYTES;

/// Calling the steps of an equal op, with the addresses of about four tensors (assumed).
pub(super) const CALL_BYTES: u64 = COMPUTE_CONTROL_BYTES + 4 * POINTER_BYTES;

/// The bytes of vertex code, vertex state and control code on each tile. A step counts once, however
/// often it runs. An op that equals an earlier one calls that op's steps where that takes less, as it
/// does once the vendor's tools have outlined it.
pub(super) fn on_each_tile(program: &Program, exchanges: &Exchanges) -> Vec<u64> {
    let mut bytes = vec![0; program.target.total_tiles()];
    add_vertex_code(program, exchanges, &mut bytes);
    let mut outlined = FxHashSet::default();
    let mut own = vec![0; bytes.len()];
    let steps: Vec<StepId> = program.step_ids().collect();
    for steps in steps.chunk_by(|&a, &b| program.step(a).op == program.step(b).op) {
        let is_repeat = form(program, exchanges, steps).is_some_and(|form| !outlined.insert(form));
        let most = if is_repeat { CALL_BYTES } else { u64::MAX };
        let mut used = Vec::new();
        for &step in steps {
            visit_state_and_control(program, exchanges, step, |tile, more| {
                if own[tile] == 0 {
                    used.push(tile);
                }
                own[tile] += more;
            });
        }
        for tile in used {
            bytes[tile] += std::mem::take(&mut own[tile]).min(most);
        }
    }
    bytes
}

/// It is equal for the steps of equal ops, on the same tiles. Steps that were built by hand have none.
pub(super) fn form(
    program: &Program,
    exchanges: &Exchanges,
    steps: &[StepId],
) -> Option<Fingerprint> {
    let mut parts = Vec::new();
    for &step in steps {
        let kernel = match program.step(step).as_compute() {
            Some(compute) => Some(compute.key?),
            None => None,
        };
        parts.push((exchanges.key_of_step(step), kernel));
    }
    parts.iter().any(|(_, kernel)| kernel.is_some()).then(|| Fingerprint::of(parts))
}

/// Shows `visit` each tile that a step uses, with the bytes of each part of the step there.
fn visit_state_and_control(
    program: &Program,
    exchanges: &Exchanges,
    step: StepId,
    mut visit: impl FnMut(usize, u64),
) {
    let exchange = exchanges.of_step(step);
    for tile in exchange.code.counted_tiles() {
        visit(tile, EXCHANGE_CONTROL_BYTES);
    }
    for tile in exchange.copy_cycles.counted_tiles() {
        visit(tile, COPY_STEP_BYTES);
    }
    let Some(compute) = program.step(step).as_compute() else { return };
    let operands = (compute.inputs.len() + compute.outputs.len()) as u64;
    let state = operands * POINTER_BYTES + COUNT_BYTES;
    for (site, tile) in compute.tiles.iter().enumerate() {
        visit(tile.index(), COMPUTE_CONTROL_BYTES + compute.kernel.code.vertices_at(site) * state);
    }
}

/// A tile holds the code of each kind of vertex that it runs, once.
fn add_vertex_code(program: &Program, exchanges: &Exchanges, bytes: &mut [u64]) {
    let mut copiers = Holders::default();
    for exchange in exchanges.all() {
        for tile in exchange.copy_cycles.counted_tiles() {
            if copiers.insert(tile) {
                bytes[tile] += COPY_CODE_BYTES;
            }
        }
    }
    let mut holders: FxHashMap<Fingerprint, Holders> = FxHashMap::default();
    for compute in program.steps.iter().filter_map(Step::as_compute) {
        let holders = holders.entry(vertex_kind(program, compute)).or_default();
        for tile in compute.tiles.iter().map(|tile| tile.index()) {
            if holders.insert(tile) {
                bytes[tile] += compute.kernel.code.bytes;
            }
        }
    }
}

/// It is equal for compute sets that run the same code: the same kernel, from and to the same types.
pub(super) fn vertex_kind(program: &Program, compute: &Compute) -> Fingerprint {
    let local = compute.local_inputs().map(|var| program.variable(var).dtype);
    let routed = compute.routes.iter().map(|route| route.source.dtype());
    let mut read: Vec<_> = local.chain(routed).map(width_and_class).collect();
    read.sort_unstable();
    read.dedup();
    let outputs = compute.outputs.iter().map(|&var| program.variable(var).dtype);
    let written: Vec<_> = outputs.map(width_and_class).collect();
    Fingerprint::of((compute.kernel.code.kind, read, written))
}

/// Types that the tiles hold alike, such as i64 and i32, share their code.
fn width_and_class(dtype: DType) -> (usize, bool) {
    (dtype.tile_bytes(), dtype.is_float())
}

/// The tiles that hold one vertex's code.
#[derive(Default)]
struct Holders {
    holds: Vec<bool>,
}

impl Holders {
    /// Adds a tile, and says whether it is new.
    fn insert(&mut self, tile: usize) -> bool {
        if self.holds.len() <= tile {
            self.holds.resize(tile + 1, false);
        }
        !std::mem::replace(&mut self.holds[tile], true)
    }
}
