//! What the page's script draws. `script/data.js` declares the same types.

use std::cmp::Reverse;
use std::collections::HashMap;

use serde::Serialize;

use super::labelled::LabelledRun;
use super::limits::{Limits, name};
use super::owners::TileTree;
use super::timeline::TimelineChart;
use crate::profile::detail::{BandTraffic, InputPlace};
use crate::report::format::largest;

/// No further input is drawn once there is room for fewer numbers than this.
const MIN_INPUT_NUMBERS: usize = 1_000;
/// No input's map has more numbers than this.
const MAX_INPUT_NUMBERS: usize = 40_000;

/// The data is that of one replica, since all are alike.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct RunData {
    tiles: usize,
    ipus: usize,
    bands: usize,
    tile_bytes: u64,
    cycles: u64,
    #[serde(flatten)]
    pub(super) timeline: TimelineChart,
    /// The whole run's matrix comes first, and then those of ops.
    pub(super) matrices: Vec<Matrix>,
    /// How many ops exchange something and have no matrix here.
    pub(super) matrices_left_out: usize,
    #[serde(skip)]
    pub(super) inputs: Vec<DrawnInput>,
    pub(super) owners: Vec<TileTree>,
    /// Each value in `loads` is the highest of this many tiles of one IPU.
    pub(super) tiles_per_cell: usize,
    loads: Loads,
}

pub(super) struct DrawnInput {
    /// This is its index among the profile's inputs.
    pub(super) input: usize,
    pub(super) picture: InputPicture,
}

pub(super) enum InputPicture {
    /// This is the index of its map in `owners`.
    Map(usize),
    /// An element of a resident weight may be on any number of these tiles, so no map can show it.
    Resident { tiles: usize },
}

#[derive(Serialize)]
pub(super) struct Matrix {
    pub(super) op: Option<String>,
    received: u64,
    crossing: u64,
    /// Each cell that is not 0 has two numbers, in row-major order: its distance from the last such
    /// cell, and its bytes.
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
    pub(super) fn of(run: &LabelledRun<'_>, limits: &Limits) -> Self {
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
            timeline: TimelineChart::of(run, limits),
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

/// Gives the run's matrix and those of the ops that receive most, and the number left out.
fn matrices(run: &LabelledRun<'_>, mut room: usize) -> (Vec<Matrix>, usize) {
    let ops = &run.profile.ops;
    let mut busy: Vec<_> = (0..ops.len()).filter(|&op| ops[op].counts.bytes_received > 0).collect();
    busy.sort_by_key(|&op| Reverse(ops[op].counts.bytes_received));
    let wanted = std::iter::once(None).chain(busy.iter().copied().map(Some));
    let mut kept = Vec::new();
    for op in wanted {
        let matrix = matrix(run, op);
        // An op's name and its place in the menu take about as much room as 40 cells.
        let size = matrix.cells.len() / 2 + 40;
        if size > room {
            break;
        }
        room -= size;
        kept.push(matrix);
    }
    let left_out = busy.len() + 1 - kept.len();
    (kept, left_out)
}

fn matrix(run: &LabelledRun<'_>, op: Option<usize>) -> Matrix {
    let profile = run.profile;
    let bands = run.detail.bands;
    let mut sums = vec![0u64; bands * bands];
    let steps = profile.steps.iter().zip(&run.detail.steps);
    for (step, detail) in steps.filter(|(step, _)| op.is_none_or(|op| op == step.op)) {
        for &BandTraffic { from, to, bytes } in &detail.exchange.matrix {
            let sum = &mut sums[from * bands + to];
            *sum = sum.saturating_add(bytes.saturating_mul(step.runs));
        }
    }
    let mut last = 0;
    let mut cells = Vec::new();
    for (cell, bytes) in (0..).zip(sums) {
        if bytes > 0 {
            cells.extend([cell - last, bytes]);
            last = cell;
        }
    }
    let counts = op.map_or(profile.totals, |op| profile.ops[op].counts);
    Matrix {
        op: op.map(|op| name(&profile.ops[op].name)),
        received: counts.bytes_received / profile.schedule.replicas as u64,
        crossing: counts.bytes_between_ipus / profile.schedule.replicas as u64,
        cells,
    }
}

/// Chooses inputs before weights, and the largest of each, while there is room. Equal layers share
/// their maps.
fn inputs(run: &LabelledRun<'_>, limits: &Limits) -> (Vec<DrawnInput>, Vec<TileTree>) {
    let inputs = &run.profile.inputs;
    let weight =
        |index: usize| (!inputs[index].is_weight, inputs[index].shape.iter().product::<usize>());
    let mut wanted = largest(inputs.len(), limits.inputs, weight);
    wanted.sort_by_key(|&index| Reverse(weight(index)));
    let mut shown = Vec::new();
    let mut maps = Vec::new();
    let mut known = HashMap::new();

    let mut room = limits.input_numbers;
    for index in wanted {
        let view = match run.detail.inputs[index] {
            InputPlace::Mapped(ref view) => view,
            InputPlace::Resident { tiles } => {
                shown.push(DrawnInput { input: index, picture: InputPicture::Resident { tiles } });
                continue;
            }
        };
        let place = known.entry((view.structure(), view.shape())).or_insert_with(|| {
            if room < MIN_INPUT_NUMBERS {
                return None;
            }
            let owners = TileTree::of(view, room.min(MAX_INPUT_NUMBERS), limits.input_elements)?;
            room -= owners.size;
            maps.push(owners);
            Some(maps.len() - 1)
        });
        if let Some(map) = *place {
            shown.push(DrawnInput { input: index, picture: InputPicture::Map(map) });
        }
    }
    shown.sort_by_key(|drawn| drawn.input);
    (shown, maps)
}
