//! A tensor drawn as a grid of the tiles that hold its elements.

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::report::format::{WIDTH, count, shortened, wrapped};
use crate::tensor::shape::{coordinates, fraction_of};
use crate::tensor::{Tensor, TileId};

const MAX_ROWS: usize = 16;
const MAX_LABEL: usize = 24;
/// These codes for a terminal's foreground are legible on both light and dark backgrounds.
const COLOURS: [u8; 6] = [31, 32, 34, 33, 35, 36];

/// A column is a position along the last axis, and a row is one along all the others.
#[derive(Serialize)]
pub(super) struct TileGrid {
    /// The coordinates of each row that is shown.
    rows: Vec<Vec<usize>>,
    columns: Vec<usize>,
    tiles: Vec<Vec<TileId>>,
    total_rows: usize,
    total_columns: usize,
}

/// Picks at most `most` positions below `len`, evenly spaced from the first to the last.
pub(super) fn sample(len: usize, most: usize) -> Vec<usize> {
    let shown = len.min(most);
    (0..shown).map(|at| fraction_of(len - 1, at, (shown - 1).max(1))).collect()
}

fn label(row: &[usize]) -> String {
    let leading: String = row.iter().map(|at| format!("{at},")).collect();
    if row.is_empty() { "tile".to_owned() } else { shortened(&format!("[{leading}:]"), MAX_LABEL) }
}

impl TileGrid {
    /// The view must have elements.
    pub(super) fn of(view: &Tensor) -> Self {
        let (&total_columns, outer) = view.shape().split_last().unwrap_or((&1, &[]));
        let total_rows = view.len() / total_columns;
        let positions = sample(total_rows, MAX_ROWS);
        let rows: Vec<_> = positions.iter().map(|&row| coordinates(row, outer).to_vec()).collect();
        let mut most = total_columns.min(WIDTH / 2);
        loop {
            let columns = sample(total_columns, most);
            let tiles_of = |row: &usize| {
                columns
                    .iter()
                    .map(|column| view.element(row * total_columns + column).tile)
                    .collect()
            };
            let tiles = positions.iter().map(tiles_of).collect();
            let map = Self { rows: rows.clone(), columns, tiles, total_rows, total_columns };
            let room = (WIDTH - map.label_width()) / map.cell_width();
            if most <= room {
                return map;
            }
            most = room;
        }
    }

    /// The width includes the spaces before the label.
    fn label_width(&self) -> usize {
        self.rows.iter().map(|row| label(row).width()).max().unwrap_or(0) + 2
    }

    /// The width includes the space before the cell.
    fn cell_width(&self) -> usize {
        let tiles = self.tiles.iter().flatten().map(|tile| tile.index());
        let largest = tiles.chain([self.total_columns - 1]).max().unwrap_or(0);
        largest.to_string().len().max(2) + 1
    }

    pub(super) fn text(&self, in_colour: bool) -> String {
        let mut sampled = Vec::new();
        if self.rows.len() < self.total_rows {
            sampled.push(format!("{} of {} rows", self.rows.len(), count(self.total_rows)));
        }
        if self.columns.len() < self.total_columns {
            sampled.push(format!(
                "{} of {} columns",
                self.columns.len(),
                count(self.total_columns)
            ));
        }
        let mut text = match sampled.join(" and ").as_str() {
            "" => "The tile of each element:\n".to_owned(),
            part => wrapped(&format!("The tile of each element, sampled evenly at {part}:"), ""),
        };
        let label_width = self.label_width();
        let cell = self.cell_width();
        if self.total_columns > 1 {
            text += &format!("{:>label_width$}", "at");
            text.extend(self.columns.iter().map(|column| format!("{column:cell$}")));
            text += &format!("\n{:label_width$}{}\n", "", "-".repeat(cell * self.columns.len()));
        }
        for (row, tiles) in self.rows.iter().zip(&self.tiles) {
            text += &format!("{:>label_width$}", label(row));
            text.extend(tiles.iter().map(|tile| {
                let colour = COLOURS[tile.index() % COLOURS.len()];
                if in_colour {
                    format!("\x1b[{colour}m{tile:cell$}\x1b[0m")
                } else {
                    format!("{tile:cell$}")
                }
            }));
            text += "\n";
        }
        text
    }
}
