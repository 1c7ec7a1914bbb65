//! For a terminal, and for a failed assertion.

use std::fmt;

use super::wording::{Account, ORPHANED, backticks, estimates_note, passed_over, tally};
use crate::gate::{Suite, Verdict};
use crate::report::format::wrapped;
use crate::report::table::Table;

const INDENT: &str = "      ";

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Account { headline, rows, remarks } = Account::of(self, backticks);
        let mark = if self.passed() { "ok  " } else { "FAIL" };
        f.write_str(&wrapped(&format!("{mark}  {}: {headline}", self.path.display()), INDENT))?;
        if !rows.is_empty() {
            // The blank column indents the table within the report's width.
            let mut table = Table::new([&INDENT[2..], "Op", "Figure", ">Was", ">Now", "Change"]);
            for (op, cells) in rows {
                let op = op.unwrap_or_else(|| "(total)".to_owned());
                table.row([String::new(), op].into_iter().chain(cells));
            }
            write!(f, "{table}")?;
        }
        remarks.iter().try_for_each(|it| f.write_str(&wrapped(&format!("{INDENT}{it}"), INDENT)))
    }
}

/// The causes of errors are left to standard error.
pub(crate) fn text(suite: &Suite) -> String {
    let cases = suite.cases.iter().map(|case| match &case.outcome {
        Ok(verdict) => verdict.to_string(),
        Err(_) => wrapped(&format!("ERROR {}: could not be checked", case.path.display()), INDENT),
    });
    let orphans = (suite.orphans.iter())
        .map(|path| wrapped(&format!("FAIL  {}: {ORPHANED}", path.display()), INDENT));
    let notes = passed_over(suite, backticks).map(|note| wrapped(&note, ""));
    let last = format!("{}. {}", tally(suite), estimates_note(suite).unwrap_or_default());
    cases
        .chain(orphans)
        .chain(["\n".to_owned()])
        .chain(notes)
        .chain([wrapped(last.trim_end(), "")])
        .collect()
}
