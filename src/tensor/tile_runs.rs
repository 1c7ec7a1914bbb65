//! Any mapping at all, as runs of row-major elements that each lie on one tile.

use std::hash::{Hash, Hasher};
use std::ops::Range;

use super::array::Array;
use super::ids::{Fingerprint, TileId};
use super::shape::TensorType;
use crate::error::{Result, ensure, invalid, within_limit};

pub(crate) const MAX_TILE_RUNS: usize = 1 << 22;

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct TileRuns {
    /// What the layout is called.
    pub(crate) name: String,
    /// The shape of the array of tiles that it was made from, if there was one.
    shape: Option<Vec<usize>>,
    /// Each run is a length and a tile.
    runs: Vec<(usize, TileId)>,
    id: Fingerprint,
}

impl Hash for TileRuns {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl TileRuns {
    fn new(name: String, shape: Option<Vec<usize>>, runs: Vec<(usize, TileId)>) -> Result<Self> {
        within_limit!(runs.len() <= MAX_TILE_RUNS, "it has over {MAX_TILE_RUNS} separate runs");
        Ok(Self { id: Fingerprint::of((&shape, &runs)), name, shape, runs })
    }

    /// Makes the runs from each element's tile.
    pub(crate) fn of_elements(name: String, tiles: &Array) -> Result<Self> {
        ensure!(tiles.dtype().is_integer(), "tile numbers are integers, not {}", tiles.dtype());
        let numbers = tiles.numbers::<i64>();
        if let Some(at) = numbers.iter().position(|&tile| tile < 0) {
            return Err(invalid!("element {at} is on no tile: its number is {}", numbers[at]));
        }
        let runs = numbers.chunk_by(|a, b| a == b).take(MAX_TILE_RUNS + 1);
        let runs = runs.map(|run| (run.len(), TileId::new(run[0] as usize)));
        Self::new(name, Some(tiles.shape().to_vec()), runs.collect())
    }

    /// Makes the runs from the intervals that each tile holds, in any order.
    pub(crate) fn of_intervals(name: String, tiles: &[Vec<Range<usize>>]) -> Result<Self> {
        let mut held = Vec::new();
        for (tile, intervals) in tiles.iter().enumerate() {
            for &Range { start, end } in intervals {
                ensure!(
                    start <= end,
                    "tile {tile} has [{start}, {end}), which ends before it begins"
                );
                if start < end {
                    held.push((start, end, tile));
                }
            }
        }
        held.sort_unstable();
        let mut next = 0;
        let mut last = 0;
        for &(start, end, tile) in &held {
            ensure!(start <= next, "element {next} is on no tile");
            ensure!(start == next || tile == last, "element {start} is on tiles {last} and {tile}");
            ensure!(start == next, "element {start} is on tile {tile} twice");
            next = end;
            last = tile;
        }
        let runs = held.into_iter().map(|(start, end, tile)| (end - start, TileId::new(tile)));
        Self::new(name, None, runs.collect())
    }

    /// How many of a tensor's elements each of the array's stands for. A flat array may list them all.
    fn elements_each(&self, kind: &TensorType) -> Result<usize> {
        match &self.shape {
            Some(shape) if kind.shape.starts_with(shape) => {
                Ok(kind.shape[shape.len()..].iter().product())
            }
            Some(shape) if shape.len() != 1 || (kind.rank() > 1 && shape[0] != kind.len()) => {
                Err(invalid!(
                    "its shape is {shape:?}; give a tile for each element, or for each place on the leading axes"
                ))
            }
            _ => Ok(1),
        }
    }

    /// The runs of a tensor of this type, if they suit it on a machine of so many tiles.
    pub(super) fn checked(&self, kind: &TensorType, tiles: usize) -> Result<Vec<(usize, TileId)>> {
        let each = self.elements_each(kind)?;
        let runs: Vec<_> = self.runs.iter().map(|&(run, tile)| (run * each, tile)).collect();
        let len = kind.len();
        let mut at = 0;
        for &(run, tile) in &runs {
            ensure!(run <= len - at, "it has an element {len}, but the last is {}", len as i64 - 1);
            ensure!(
                tile.index() < tiles,
                "element {at} is on tile {tile}, but the last is {}",
                tiles - 1
            );
            at += run;
        }
        ensure!(at == len, "element {at} is on no tile");
        Ok(runs)
    }
}
