//! Layouts in files: each tile's intervals as JSON, or each element's tile as a NumPy array.

use std::path::Path;
use std::sync::Arc;

use serde::Deserialize;

use super::arrays;
use crate::error::{Error, Place, Result, invalid, limit};
use crate::files::{has_extension, read_text, write_whole};
use crate::tensor::{Layout, MAX_TILE_RUNS, Rule, Tensor, TileRuns};

/// An element's number. Scripts that work it out in floats write `4.0`.
#[derive(Deserialize)]
#[serde(try_from = "f64")]
struct ElementIndex(usize);

impl TryFrom<f64> for ElementIndex {
    type Error = String;

    fn try_from(number: f64) -> std::result::Result<Self, String> {
        let is_whole = number >= 0.0 && number.fract() == 0.0;
        if !is_whole {
            return Err(format!("{number} is not a whole number from 0"));
        }
        Ok(Self(number as usize))
    }
}

/// Whether it is the JSON form.
pub(crate) fn holds_intervals(path: &Path) -> Result<bool> {
    let is_json = has_extension(path, "json");
    if !is_json && !has_extension(path, "npy") {
        return Err(invalid!("a layout's file must end in .json or .npy").at(path));
    }
    Ok(is_json)
}

impl Layout {
    /// Reads any file that it names, as a [`ProgramBuilder`](crate::ProgramBuilder) needs.
    pub fn read(&self) -> Result<Self> {
        self.file().map_or_else(|| Ok(self.clone()), |path| read(self.to_string(), path))
    }
}

fn read(name: String, path: &Path) -> Result<Layout> {
    let runs = if holds_intervals(path)? {
        let tiles: Vec<Vec<[ElementIndex; 2]>> =
            serde_json::from_str(&read_text(path)?).map_err(|cause| {
                let place = Place { path: path.to_owned(), line: Some(cause.line()) };
                Error::malformed(
                    place,
                    format!("expected a list of [begin, end] pairs for each tile: {cause}"),
                )
            })?;
        let ranges = |pairs: Vec<[ElementIndex; 2]>| {
            pairs.into_iter().map(|[begin, end]| begin.0..end.0).collect()
        };
        TileRuns::of_intervals(name, &tiles.into_iter().map(ranges).collect::<Vec<_>>())
    } else {
        TileRuns::of_elements(name, &arrays::read(path)?)
    };
    Ok(Rule::Tiles(Arc::new(runs.map_err(|error| error.read_from(path))?)).into())
}

pub(crate) fn write(path: &Path, view: &Tensor) -> Result<()> {
    if !holds_intervals(path)? {
        return arrays::write_npy(path, &view.tiles_from(0)?);
    }
    let runs = view.tile_runs(MAX_TILE_RUNS).ok_or_else(|| {
        limit!("the tensor lies in over {MAX_TILE_RUNS} separate runs; save it as .npy").at(path)
    })?;
    let last = runs.iter().map(|&(_, tile)| tile).max();
    let mut tiles = vec![Vec::new(); last.map_or(0, |tile| tile.index() + 1)];
    let mut at = 0;
    for (len, tile) in runs {
        tiles[tile.index()].push([at, at + len]);
        at += len;
    }
    let lines: Vec<_> = tiles.iter().map(|intervals| format!("{intervals:?}")).collect();
    write_whole(path, format!("[\n{}\n]\n", lines.join(",\n")).as_bytes())
}
