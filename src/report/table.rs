//! Plain tables that fit the report's width.

use std::collections::{HashMap, HashSet};
use std::fmt;

use unicode_width::UnicodeWidthStr;

use super::format::{WIDTH, printable, shortened_after};

const GAP: &str = "  ";
/// No column of text is squeezed below this.
const NARROWEST: usize = 8;

pub(crate) struct Table {
    is_number: Vec<bool>,
    is_whole: Vec<bool>,
    rows: Vec<Vec<String>>,
}

impl Table {
    /// A heading that starts with `>` is that of a column of numbers, which is never shortened.
    /// Nor is one that starts with `=`, whose text is for copying.
    pub(crate) fn new<S: AsRef<str>>(headings: impl IntoIterator<Item = S>) -> Self {
        let headings: Vec<_> = headings.into_iter().collect();
        let marked =
            |marks: &[char]| headings.iter().map(|it| it.as_ref().starts_with(marks)).collect();
        let bare = headings.iter().map(|it| printable(it.as_ref().trim_start_matches(['>', '='])));
        Self {
            is_number: marked(&['>']),
            is_whole: marked(&['>', '=']),
            rows: vec![bare.collect()],
        }
    }

    pub(crate) fn row<S: AsRef<str>>(&mut self, cells: impl IntoIterator<Item = S>) {
        self.rows.push(cells.into_iter().map(|cell| printable(cell.as_ref())).collect());
    }

    fn widths(&self) -> Vec<usize> {
        let widest = |column: usize| {
            self.rows.iter().filter_map(|row| row.get(column)).map(|cell| cell.width()).max()
        };
        let mut widths: Vec<usize> =
            (0..self.is_number.len()).map(|c| widest(c).unwrap_or(0).min(WIDTH)).collect();
        while widths.iter().map(|width| width + GAP.len()).sum::<usize>() > WIDTH + GAP.len() {
            let text = widths.iter_mut().zip(&self.is_whole).filter(|column| !column.1);
            match text.map(|column| column.0).max() {
                Some(width) if *width > NARROWEST => *width -= 1,
                _ => break,
            }
        }
        widths
    }

    /// Each distinct cell of a column as it is shown: cut, if it must be, where that tells it from the others.
    fn shown(&self, column: usize, width: usize) -> HashMap<&str, String> {
        let cells = HashSet::<_>::from_iter(self.rows.iter().filter_map(|row| row.get(column)));
        let cuts = |cell: &str| {
            [width / 3, 0, 2 * width / 3].map(|head| shortened_after(cell, width, head))
        };
        let mut uses = HashMap::<String, usize>::new();
        cells.iter().flat_map(|cell| cuts(cell)).for_each(|cut| *uses.entry(cut).or_default() += 1);
        let best = |cell| cuts(cell).into_iter().min_by_key(|cut| uses[cut]).unwrap_or_default();
        cells.into_iter().map(|cell| (cell.as_str(), best(cell))).collect()
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let widths = self.widths().into_iter().enumerate();
        let widths: Vec<_> =
            widths.map(|(column, width)| (width, self.shown(column, width))).collect();
        for row in self.rows.iter().filter(|row| row.iter().any(|cell| !cell.is_empty())) {
            let columns =
                row.iter().zip(&widths).zip(&self.is_number).filter(|column| column.0.1.0 > 0);
            let cells = columns.map(|((cell, (width, shown)), &is_number)| {
                let cell = shown[cell.as_str()].clone();
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                if is_number { padding + &cell } else { cell + &padding }
            });
            writeln!(f, "{}", cells.collect::<Vec<_>>().join(GAP).trim_end())?;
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
