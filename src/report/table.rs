//! Plain tables that fit the report's width.

use std::collections::{HashMap, HashSet};
use std::fmt;

use unicode_width::UnicodeWidthStr;

use super::format::{WIDTH, printable, shortened_after};

const GAP: &str = "  ";
/// No column of text is squeezed below this.
const NARROWEST: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum ColumnKind {
    /// Text is shortened if the table is too wide.
    Text,
    /// Text that is for copying is never shortened.
    Verbatim,
    /// Numbers are set to the right, and never shortened.
    Number,
}

pub(crate) struct Table {
    columns: Vec<ColumnKind>,
    /// The first row has the headings.
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A heading that starts with `>` is that of a column of numbers, which is never shortened.
    /// Nor is one that starts with `=`, whose text is for copying.
    pub(crate) fn new<S: AsRef<str>>(headings: impl IntoIterator<Item = S>) -> Self {
        let mut columns = Vec::new();
        let mut first_row = Vec::new();
        for heading in headings {
            let heading = heading.as_ref();
            columns.push(match heading.chars().next() {
                Some('>') => ColumnKind::Number,
                Some('=') => ColumnKind::Verbatim,
                _ => ColumnKind::Text,
            });
            first_row.push(printable(heading.trim_start_matches(['>', '='])));
        }
        Self { columns, rows: vec![first_row] }
    }

    pub(crate) fn row<S: AsRef<str>>(&mut self, cells: impl IntoIterator<Item = S>) {
        self.rows.push(cells.into_iter().map(|cell| printable(cell.as_ref())).collect());
    }

    fn widths(&self) -> Vec<usize> {
        let widest = |column: usize| {
            self.rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max()
        };
        let mut widths: Vec<usize> =
            (0..self.columns.len()).map(|column| widest(column).unwrap_or(0).min(WIDTH)).collect();
        while widths.iter().map(|width| width + GAP.len()).sum::<usize>() > WIDTH + GAP.len() {
            let of_text =
                (0..widths.len()).filter(|&column| self.columns[column] == ColumnKind::Text);
            match of_text.max_by_key(|&column| widths[column]) {
                Some(column) if widths[column] > NARROWEST => widths[column] -= 1,
                _ => break,
            }
        }
        widths
    }

    /// Maps each distinct cell of a column to what is shown of it. A cell that must be cut is cut where
    /// that tells it from the others.
    fn shown(&self, column: usize, width: usize) -> HashMap<&str, String> {
        let cells: HashSet<&String> = self.rows.iter().filter_map(|row| row.get(column)).collect();
        let cuts = |cell: &str| {
            [width / 3, 0, 2 * width / 3].map(|head| shortened_after(cell, width, head))
        };
        let mut uses = HashMap::<String, usize>::new();
        for cut in cells.iter().flat_map(|cell| cuts(cell)) {
            *uses.entry(cut).or_default() += 1;
        }
        let best = |cell| cuts(cell).into_iter().min_by_key(|cut| uses[cut]).unwrap_or_default();
        cells.into_iter().map(|cell| (cell.as_str(), best(cell))).collect()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths = self.widths();
        let shown: Vec<_> =
            widths.iter().enumerate().map(|(column, &width)| self.shown(column, width)).collect();
        for row in self.rows.iter().filter(|row| row.iter().any(|cell| !cell.is_empty())) {
            let mut cells = Vec::new();
            for (column, (cell, &width)) in row.iter().zip(&widths).enumerate() {
                if width == 0 {
                    continue;
                }
                let cell = shown[column][cell.as_str()].clone();
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                cells.push(if self.columns[column] == ColumnKind::Number {
                    padding + &cell
                } else {
                    cell + &padding
                });
            }
            writeln!(f, "{}", cells.join(GAP).trim_end())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn long_names_are_cut_where_they_are_alike() {
        let mut table = super::Table::new(["Op", "="]);
        for name in ["/encoder/layer/attention/output/MatMul", "/encoder/layer/output/MatMul"] {
            table.row([name, &"-".repeat(76)]);
        }
        let text = table.to_string();
        assert!(
            text.contains("…tention/output/MatMul") && text.contains("…r/layer/output/MatMul"),
            "{text}"
        );
    }
}
