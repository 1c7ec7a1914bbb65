//! A comparison for a spreadsheet.

use super::comparison::Comparison;
use super::format::printable;
use super::schedule::samples::seconds;
use crate::profile::{Counts, Profile};

impl Comparison {
    /// A row for each run, for a spreadsheet.
    pub fn csv(&self) -> String {
        let names = Counts::default().named().map(|count| count.0);
        let headings = self.factors.iter().map(|factor| csv_text(factor));
        let others = [
            "max_tile_bytes",
            "total_bytes",
            "fits",
            "elapsed_cycles",
            "samples",
            "samples_per_second",
            "macs",
            "seconds",
            "wall_cycles",
        ];
        let headings = headings.chain(names.chain(others).map(str::to_owned));
        let rows = self.runs.iter().map(|(levels, run @ Profile { totals, memory, .. })| {
            let samples = [
                run.schedule.samples.to_string(),
                format!("{:.2}", run.schedule.samples_per_second),
            ];
            let figures = totals
                .named()
                .map(|count| count.1)
                .chain([memory.max_tile_bytes, memory.total_bytes]);
            let cells = levels
                .iter()
                .map(|level| csv_text(level))
                .chain(figures.map(|figure| figure.to_string()));
            let cells =
                cells.chain([memory.fits.to_string(), run.schedule.elapsed_cycles.to_string()]);
            cells
                .chain(samples)
                .chain([
                    totals.macs.to_string(),
                    seconds(run).to_string(),
                    run.schedule.wall_cycles.to_string(),
                ])
                .collect()
        });
        std::iter::once(headings.collect())
            .chain(rows)
            .map(|row: Vec<String>| row.join(",") + "\n")
            .collect()
    }
}

/// Quoted where needed, and kept from being taken for a formula by a spreadsheet.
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
