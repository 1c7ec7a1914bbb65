//! A tensor drawn as a picture, with a colour for each tile.

use std::ops::Range;

use maud::{Markup, html};

use super::tile_map::sample;
use crate::error::{Result, ensure};
use crate::report::format::count;
use crate::tensor::{Array, Tensor};

/// The most rows and columns that are drawn.
const MAX_ROWS: usize = 128;
const MAX_COLUMNS: usize = 192;
/// The room for the picture, and the largest cell, in pixels.
const WIDTH: usize = 768;
const HEIGHT: usize = 512;
const MAX_CELL: usize = 28;
/// The size of a tile's number, in pixels.
const FONT: usize = 11;
/// Hues that are this far apart, the golden angle, tell neighbouring tiles apart best.
const HUE_STEP: f64 = 137.508;

/// A picture of where a tensor's elements lie. A column is a position along its last axis, and a row is
/// one along all the others.
///
/// ```
/// let sort = ipusim::Simulation::load("examples/sort.toml")?.tiles(4);
/// assert!(ipusim::TileMap::new(&sort.tile_of("x")?)?.html().contains("tile 3"));
/// # Ok::<(), ipusim::Error>(())
/// ```
#[derive(Clone, Debug, serde::Serialize)]
pub struct TileMap {
    /// The tile of each element that is drawn.
    rows: Vec<Vec<i64>>,
    total_rows: usize,
    total_columns: usize,
}

/// Neighbouring elements on one tile.
struct Patch {
    tile: i64,
    rows: Range<usize>,
    columns: Range<usize>,
}

impl TileMap {
    /// From each element's tile.
    pub fn new(tiles: &Array) -> Result<Self> {
        ensure!(tiles.dtype().is_integer(), "tile numbers are integers, not {}", tiles.dtype());
        let numbers = tiles.numbers::<i64>();
        Ok(Self::sampled(tiles.shape(), |position| numbers[position]))
    }

    pub(crate) fn of(view: &Tensor) -> Self {
        Self::sampled(view.shape(), |position| view.element(position).tile.index() as i64)
    }

    fn sampled(shape: &[usize], tile_at: impl Fn(usize) -> i64) -> Self {
        let (&total_columns, outer) = shape.split_last().unwrap_or((&1, &[]));
        let total_rows = outer.iter().product();
        let columns = sample(total_columns, MAX_COLUMNS);
        let row = |row: usize| {
            columns.iter().map(|column| tile_at(row * total_columns + column)).collect()
        };
        Self {
            rows: sample(total_rows, MAX_ROWS).into_iter().map(row).collect(),
            total_rows,
            total_columns,
        }
    }

    /// A `<figure>` that needs no script or style sheet. Pointing at a patch names its tile.
    pub fn html(&self) -> String {
        self.figure().into_string()
    }

    pub(super) fn figure(&self) -> Markup {
        let rows = self.rows.len();
        let columns = self.rows.first().map_or(0, Vec::len);
        let across = (WIDTH / columns.max(1)).min(MAX_CELL);
        let down = (HEIGHT / rows.max(1)).min(MAX_CELL);
        // Elements are square unless that would make a thin tensor a mere line.
        let [across, down] = [
            across.min(down.max(MAX_CELL * 4 / columns.max(1))),
            down.min(across.max(MAX_CELL * 4 / rows.max(1))),
        ];
        let is_sampled = rows < self.total_rows || columns < self.total_columns;
        html! {
            figure style="margin:0.5em 0" {
                svg role="img" aria-label="The tile of each element" width=(columns * across)
                    viewBox=(format!("0 0 {} {}", columns * across, rows * down))
                    font-size=(FONT) font-family="sans-serif" text-anchor="middle" style="max-width:100%" {
                    @for patch in self.patches() { (patch.drawn(across, down)) }
                }
                figcaption {
                    "The tile of each of " (count(self.total_rows)) " × " (count(self.total_columns)) " elements"
                    @if is_sampled { ", sampled evenly at " (rows) " × " (columns) }
                    "."
                }
            }
        }
    }

    fn patches(&self) -> Vec<Patch> {
        let mut patches: Vec<Patch> = Vec::new();
        let mut above: Vec<usize> = Vec::new();
        for (row, tiles) in self.rows.iter().enumerate() {
            let mut here = Vec::new();
            let mut start = 0;
            for run in tiles.chunk_by(|a, b| a == b) {
                let columns = start..start + run.len();
                start = columns.end;
                let goes_on = |&&index: &&usize| {
                    patches[index].tile == run[0] && patches[index].columns == columns
                };
                if let Some(&index) = above.iter().find(goes_on) {
                    patches[index].rows.end = row + 1;
                    here.push(index);
                } else {
                    here.push(patches.len());
                    patches.push(Patch { tile: run[0], rows: row..row + 1, columns });
                }
            }
            above = here;
        }
        patches
    }
}

impl Patch {
    /// An element is `across` pixels wide, and `down` high.
    fn drawn(&self, across: usize, down: usize) -> Markup {
        let left = self.columns.start * across;
        let top = self.rows.start * down;
        let width = self.columns.len() * across;
        let height = self.rows.len() * down;
        let hue = (self.tile as f64 * HUE_STEP).rem_euclid(360.0);
        let label = self.tile.to_string();
        html! {
            rect x=(left) y=(top) width=(width) height=(height) fill=(format!("hsl({hue:.0},60%,76%)")) {
                title { "tile " (label) }
            }
            @if height > FONT && 3 * width > 2 * FONT * label.len() {
                text x=(left + width / 2) y=(top + (height + FONT) / 2 - 1) fill="#222" pointer-events="none" { (label) }
            }
        }
    }
}
