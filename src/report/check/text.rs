//! The report as text, for a terminal and for a failed assertion.

use std::fmt;
use std::path::Path;

use super::rows::{FigureRow, RowLabel};
use super::wording::{
    ORPHANED, VerdictText, backticks, error_message, estimates_note, passed_over, tally,
};
use crate::error::Error;
use crate::gate::{Suite, Verdict};
use crate::report::format::wrapped;
use crate::report::table::Table;

const INDENT: &str = "      ";

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let VerdictText { headline, causes, table, remarks } = VerdictText::of(self, backticks);
        let mark = if self.passed() { "ok  " } else { "FAIL" };
        f.write_str(&wrapped(&format!("{mark}  {}: {headline}", self.path.display()), INDENT))?;
        let line = |text: &String| wrapped(&format!("{INDENT}{text}"), INDENT);
        for cause in &causes {
            f.write_str(&line(cause))?;
        }
        if !table.rows.is_empty() {
            // The blank column indents the table within the report's width.
            let mut text = Table::new([&INDENT[2..]].into_iter().chain(table.headings));
            for FigureRow { label, cells } in table.rows {
                let label = match label {
                    RowLabel::Total => "(total)".to_owned(),
                    RowLabel::Named(name) => name,
                    RowLabel::Rest(others) => format!("({others})"),
                };
                text.row([String::new(), label].into_iter().chain(cells));
            }
            write!(f, "{text}")?;
        }
        for remark in &remarks {
            f.write_str(&line(remark))?;
        }
        Ok(())
    }
}

impl Suite {
    /// Gives the text for the command line, which writes the causes of errors to standard error.
    pub(crate) fn text_without_causes(&self) -> String {
        text(self, |path, _| format!("{}: could not be checked", path.display()))
    }
}

impl fmt::Display for Suite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text(self, error_message))
    }
}

fn text(suite: &Suite, explain: fn(&Path, &Error) -> String) -> String {
    let mut text = String::new();
    for (path, outcome) in suite.cases() {
        text += &match outcome {
            Ok(verdict) => verdict.to_string(),
            Err(error) => wrapped(&format!("ERROR {}", explain(path, error)), INDENT),
        };
    }
    for path in &suite.orphans {
        text += &wrapped(&format!("FAIL  {}: {ORPHANED}", path.display()), INDENT);
    }
    text += "\n";
    for note in passed_over(suite, backticks) {
        text += &wrapped(&note, "");
    }
    let last = format!("{}. {}", tally(suite), estimates_note(suite).unwrap_or_default());
    text + &wrapped(last.trim_end(), "")
}
