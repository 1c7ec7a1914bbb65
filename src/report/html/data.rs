//! What the page's script draws. `script/data.js` declares the same types.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::Serialize;

use super::labelled::Labelled;
use super::limits::{Limits, name};
use super::owners::Owners;
use super::timeline::Timeline;
use crate::report::format::largest;

/// No input is begun with less room than this, in numbers, nor given more than that.
const INPUT_ROOM: [usize; 2] = [1_000, 40_000];

/// Of one replica, since all are alike.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RunData {
    tiles: usize,
    ipus: usize,
    bands: usize,
    tile_bytes: u64,
    cycles: u64,
    #[serde(flatten)]
    pub(super) timeline: Timeline,
    /// The whole run's, then those of ops.
    pub(super) matrices: Vec<Matrix>,
    /// How many ops exchange something and have no matrix here.
    pub(super) matrices_left_out: usize,
    /// For each input that is drawn, its place in the profile and in `owners`.
    #[serde(skip)]
    pub(super) inputs: Vec<(usize, usize)>,
    pub(super) owners: Vec<Owners>,
    /// Each value in `loads` is the highest of this many tiles of one IPU.
    pub(super) tiles_per_cell: usize,
    loads: Loads,
}

#[derive(Serialize)]
pub(super) struct Matrix {
    pub(super) op: Option<String>,
    received: u64,
    crossing: u64,
    /// For each cell that is not 0, in row-major order: its distance from the last, and its bytes.
    cells: Vec<u64>,
}

#[derive(Serialize)]
struct Loads {
    compute: Vec<u64>,
    sent: Vec<u64>,
    received: Vec<u64>,
    memory: Vec<u64>,
}

impl RunData {
    pub(super) fn of(run: &Labelled<'_>, limits: &Limits) -> Self {
        let profile = run.profile;
        let target = &run.profile.target;
        let tiles = profile.tiles_of_a_replica();
        let tiles_per_cell = tiles.div_ceil(limits.chip_cells);
        let binned = |values: &[u64]| {
            let ipus = values[..tiles].chunks(target.full.tiles);
            let cells = ipus.flat_map(|ipu| ipu.chunks(tiles_per_cell));
            cells.filter_map(|cell| cell.iter().copied().max()).collect()
        };
        let (matrices, matrices_left_out) = matrices(run, limits.matrix_cells);
        let (inputs, owners) = inputs(run, limits);
        Self {
            tiles,
            ipus: target.ipus / profile.schedule.replicas,
            bands: run.detail.bands,
            tile_bytes: target.tile_bytes,
            cycles: profile.totals.cycles,
            timeline: Timeline::of(run, limits),
            matrices,
            matrices_left_out,
            inputs,
            owners,
            tiles_per_cell,
            loads: Loads {
                compute: binned(&profile.tiles.compute_cycles),
                sent: binned(&profile.tiles.bytes_sent),
                received: binned(&profile.tiles.bytes_received),
                memory: binned(&profile.tiles.peak_bytes),
            },
        }
    }
}

/// The run's matrix and those of the ops that receive most, and the number left out.
fn matrices(run: &Labelled<'_>, mut room: usize) -> (Vec<Matrix>, usize) {
    let ops = &run.profile.ops;
    let mut busy: Vec<_> = (0..ops.len()).filter(|&op| ops[op].counts.bytes_received > 0).collect();
    busy.sort_by_key(|&op| Reverse(ops[op].counts.bytes_received));
    let wanted = std::iter::once(None).chain(busy.iter().copied().map(Some));
    let fits = |matrix: &Matrix| {
        // An op's name and its place in the menu take about as much room as 40 cells.
        room.checked_sub(matrix.cells.len() / 2 + 40).map(|left| room = left).is_some()
    };
    let kept: Vec<_> = wanted.map(|op| matrix(run, op)).take_while(fits).collect();
    let left_out = busy.len() + 1 - kept.len();
    (kept, left_out)
}

fn matrix(run: &Labelled<'_>, op: Option<usize>) -> Matrix {
    let profile = run.profile;
    let bands = run.detail.bands;
    let mut sums = vec![0u64; bands * bands];
    let steps = profile.steps.iter().zip(&run.detail.steps);
    for (step, detail) in steps.filter(|(step, _)| op.is_none_or(|op| op == step.op)) {
        for &(from, to, bytes) in &detail.exchange.matrix {
            let sum = &mut sums[from * bands + to];
            *sum = sum.saturating_add(bytes.saturating_mul(step.runs));
        }
    }
    let mut last = 0;
    let cells = (0..).zip(sums).filter(|cell| cell.1 > 0);
    let counts = op.map_or(profile.totals, |op| profile.ops[op].counts);
    Matrix {
        op: op.map(|op| name(&profile.ops[op].name)),
        received: counts.bytes_received / profile.schedule.replicas as u64,
        crossing: counts.bytes_between_ipus / profile.schedule.replicas as u64,
        cells: cells
            .flat_map(|(at, bytes)| [at - std::mem::replace(&mut last, at), bytes])
            .collect(),
    }
}

/// Inputs before weights, and the largest of each, while there is room. Equal layers share their maps.
fn inputs(run: &Labelled<'_>, limits: &Limits) -> (Vec<(usize, usize)>, Vec<Owners>) {
    let views = &run.detail.inputs;
    let weight = |index: usize| (!run.profile.inputs[index].is_weight, views[index].len());
    let mut wanted = largest(views.len(), limits.inputs, weight);
    wanted.sort_by_key(|&index| Reverse(weight(index)));
    let mut shown = Vec::new();
    let mut maps = Vec::new();
    let mut known = HashMap::new();
    let [least, most] = INPUT_ROOM;
    let mut room = limits.input_numbers;
    for index in wanted {
        let view = &views[index];
        let place = known.entry((view.structure(), view.shape())).or_insert_with(|| {
            let size = (room >= least).then(|| room.min(most))?;
            let owners = Owners::of(view, size, limits.input_elements)?;
            room -= owners.size;
            maps.push(owners);
            Some(maps.len() - 1)
        });
        shown.extend(place.map(|place| (index, place)));
    }
    shown.sort_unstable();
    (shown, maps)
}
