//! A comparison for a spreadsheet.

use super::comparison::Comparison;
use super::format::printable;
use super::schedule::samples::seconds;
use crate::model::settings::COUNT_NAMES;
use crate::profile::Profile;

struct CsvColumn {
    heading: &'static str,
    cell: fn(&Profile) -> String,
}

/// These follow the factors and the costs. Scripts rely on the order, so a new column goes last.
const OTHER_COLUMNS: [CsvColumn; 9] = [
    CsvColumn { heading: "max_tile_bytes", cell: |run| run.memory.max_tile_bytes.to_string() },
    CsvColumn { heading: "total_bytes", cell: |run| run.memory.total_bytes.to_string() },
    CsvColumn { heading: "fits", cell: |run| run.memory.fits.to_string() },
    CsvColumn { heading: "elapsed_cycles", cell: |run| run.schedule.elapsed_cycles.to_string() },
    CsvColumn { heading: "samples", cell: |run| run.schedule.samples.to_string() },
    CsvColumn {
        heading: "samples_per_second",
        cell: |run| format!("{:.2}", run.schedule.samples_per_second),
    },
    CsvColumn { heading: "macs", cell: |run| run.totals.macs.to_string() },
    CsvColumn { heading: "seconds", cell: |run| seconds(run).to_string() },
    CsvColumn { heading: "wall_cycles", cell: |run| run.schedule.wall_cycles.to_string() },
];

/// So many counts come before the other columns. A column keeps its place, so later counts go last.
const FIRST_COUNTS: usize = 11;

impl Comparison {
    /// Gives a row for each run, for a spreadsheet.
    pub fn csv(&self) -> String {
        let mut headings: Vec<_> = self.factors.iter().map(|factor| csv_text(factor)).collect();
        let (first, last) = COUNT_NAMES.split_at(FIRST_COUNTS);
        let others = OTHER_COLUMNS.map(|column| column.heading);
        headings.extend([first, &others, last].concat().into_iter().map(str::to_owned));
        let mut text = headings.join(",") + "\n";
        for (levels, run) in self.runs() {
            let mut cells: Vec<_> = levels.iter().map(|level| csv_text(level)).collect();
            let mut costs = run.totals.costs().map(|(_, cost)| cost.to_string());
            cells.extend(costs.by_ref().take(FIRST_COUNTS));
            cells.extend(OTHER_COLUMNS.map(|column| (column.cell)(run)));
            cells.extend(costs);
            text += &(cells.join(",") + "\n");
        }
        text
    }
}

/// Quotes a text where needed, and keeps a spreadsheet from taking it for a formula.
fn csv_text(text: &str) -> String {
    let text = printable(text);
    let text = if text.starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text };
    if text.contains([',', '"']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_stay_text_in_a_spreadsheet() {
        assert_eq!(
            ["order:1,0", "=1+1", "x"].map(super::csv_text),
            ["\"order:1,0\"", "'=1+1", "x"]
        );
    }
}
