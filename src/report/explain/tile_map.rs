//! A tensor drawn as a grid of the tiles that hold its elements.

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::report::format::{WIDTH, count, shortened, wrapped};
use crate::tensor::shape::coordinates;
use crate::tensor::{Tensor, TileId};

const MAX_ROWS: usize = 16;
const MAX_LABEL: usize = 24;
/// Of a terminal's foreground, which read on light and dark alike.
const COLOURS: [u8; 6] = [31, 32, 34, 33, 35, 36];

/// A column is a position along the last axis, and a row is one along all the others.
#[derive(Serialize)]
pub(super) struct TileMap {
    /// The coordinates of each row that is shown.
    rows: Vec<Vec<usize>>,
    columns: Vec<usize>,
    tiles: Vec<Vec<TileId>>,
    total_rows: usize,
    total_columns: usize,
}

/// At most `most` positions below `len`, evenly spaced from the first to the last.
fn sample(len: usize, most: usize) -> Vec<usize> {
    let shown = len.min(most);
    (0..shown).map(|at| at * (len - 1) / (shown - 1).max(1)).collect()
}

fn label(row: &[usize]) -> String {
    let leading: String = row.iter().map(|at| format!("{at},")).collect();
    if row.is_empty() { "tile".to_owned() } else { shortened(&format!("[{leading}:]"), MAX_LABEL) }
}

impl TileMap {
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
            let (label, cell) = map.widths();
            let room = (WIDTH - label) / cell;
            if most <= room {
                return map;
            }
            most = room;
        }
    }

    /// Of a row's label and of a cell, with the space before each.
    fn widths(&self) -> (usize, usize) {
        let label = self.rows.iter().map(|row| label(row).width()).max().unwrap_or(0);
        let tiles = self.tiles.iter().flatten().map(|tile| tile.index());
        let largest = tiles.chain([self.total_columns - 1]).max().unwrap_or(0);
        (label + 2, largest.to_string().len().max(2) + 1)
    }

    pub(super) fn text(&self, in_colour: bool) -> String {
        let axes = [
            (self.rows.len(), self.total_rows, "rows"),
            (self.columns.len(), self.total_columns, "columns"),
        ];
        let sampled = axes.iter().filter(|axis| axis.0 < axis.1);
        let sampled: Vec<String> = sampled
            .map(|(shown, all, noun)| format!("{shown} of {} {noun}", count(*all)))
            .collect();
        let mut text = match sampled.join(" and ").as_str() {
            "" => "The tile of each element:\n".to_owned(),
            part => wrapped(&format!("The tile of each element, sampled evenly at {part}:"), ""),
        };
        let (label_width, cell) = self.widths();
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
