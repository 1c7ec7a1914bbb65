//! Several profiles side by side.

use super::catalogue::about;
use super::format::{bytes, count, ratio, wrapped};
use super::summary::{machine, notes};
use super::table::Table;
use crate::names::keyword;
use crate::ops::algorithms_of;
use crate::profile::Profile;

/// Runs that differ in some settings.
pub(crate) struct Comparison {
    /// What is varied, such as a tensor's layout.
    pub(crate) factors: Vec<String>,
    /// Each with its value of every factor.
    pub(crate) runs: Vec<(Vec<String>, Profile)>,
}

impl Comparison {
    pub(crate) fn text(&self, title: &str) -> String {
        let Some((_, first)) = self.runs.first() else { return String::new() };
        let figures =
            [">Cycles", ">vs first", ">Compute", ">Exchange", ">Bytes received", ">Peak tile", ""];
        let mut table = Table::new(self.factors.iter().map(String::as_str).chain(figures));
        let best =
            self.runs.iter().filter(|run| run.1.memory.fits).map(|run| run.1.totals.cycles).min();
        for (levels, Profile { totals, memory, .. }) in &self.runs {
            let is_best = memory.fits && Some(totals.cycles) == best && self.runs.len() > 1;
            table.row(
                levels.iter().cloned().chain([
                    count(totals.cycles),
                    ratio(totals.cycles, first.totals.cycles),
                    count(totals.compute_cycles),
                    count(totals.exchange_cycles + totals.sync_cycles),
                    count(totals.bytes_received),
                    bytes(memory.max_tile_bytes),
                    if is_best {
                        "*"
                    } else if memory.fits {
                        ""
                    } else {
                        "!"
                    }
                    .to_owned(),
                ]),
            );
        }
        let is_one_machine = self.runs.iter().all(|run| run.1.target == first.target);
        let heading = if is_one_machine {
            format!("{title} on {}", machine(&first.target))
        } else {
            title.to_owned()
        };
        let mut legend = "Cycles are estimates, and exchange includes sync.".to_owned();
        if best.is_some() && self.runs.len() > 1 {
            legend += " * The fewest cycles.";
        }
        if self.runs.iter().any(|run| !run.1.memory.fits) {
            legend += " ! Does not fit in tile memory.";
        }
        format!(
            "{}\n{table}\n{}{}{}",
            wrapped(&heading, "  "),
            wrapped(&legend, ""),
            self.algorithms(),
            notes(&first.notes)
        )
    }

    /// A line on each algorithm that is compared.
    fn algorithms(&self) -> String {
        let ops = self.runs.iter().flat_map(|run| &run.1.ops);
        let is_level = |name: &str| {
            self.runs.iter().any(|run| run.0.iter().any(|level| keyword(level) == name))
        };
        let mut lines = Vec::new();
        for algorithm in
            ops.flat_map(|op| algorithms_of(&op.op_type)).filter(|a| is_level(a.name()))
        {
            let line = wrapped(&format!("{} is {}.", algorithm.name(), about(*algorithm)), "  ");
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
        lines.concat()
    }

    pub(crate) fn csv(&self) -> String {
        let names = crate::profile::Counts::default().named().map(|count| count.0);
        let headings = self.factors.iter().map(|factor| csv_text(factor));
        let headings = headings
            .chain(names.chain(["max_tile_bytes", "total_bytes", "fits"]).map(str::to_owned));
        let rows = self.runs.iter().map(|(levels, Profile { totals, memory, .. })| {
            let figures = totals
                .named()
                .map(|count| count.1)
                .chain([memory.max_tile_bytes, memory.total_bytes]);
            let cells = levels
                .iter()
                .map(|level| csv_text(level))
                .chain(figures.map(|figure| figure.to_string()));
            cells.chain([memory.fits.to_string()]).collect()
        });
        std::iter::once(headings.collect())
            .chain(rows)
            .map(|row: Vec<String>| row.join(",") + "\n")
            .collect()
    }
}

/// Quoted where needed, and kept from being taken for a formula by a spreadsheet.
fn csv_text(text: &str) -> String {
    let text = super::format::printable(text);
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
