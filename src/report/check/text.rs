//! For a terminal, and for a failed assertion.

use std::fmt;
use std::path::Path;

use super::rows::Subject;
use super::wording::{
    Account, ORPHANED, backticks, error_message, estimates_note, passed_over, tally,
};
use crate::error::Error;
use crate::gate::{Suite, Verdict};
use crate::report::format::wrapped;
use crate::report::table::Table;

const INDENT: &str = "      ";

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Account { headline, causes, table, remarks } = Account::of(self, backticks);
        let mark = if self.passed() { "ok  " } else { "FAIL" };
        f.write_str(&wrapped(&format!("{mark}  {}: {headline}", self.path.display()), INDENT))?;
        let line = |text: &String| wrapped(&format!("{INDENT}{text}"), INDENT);
        causes.iter().try_for_each(|it| f.write_str(&line(it)))?;
        if !table.rows.is_empty() {
            // The blank column indents the table within the report's width.
            let mut text = Table::new([&INDENT[2..]].into_iter().chain(table.headings));
            for (subject, cells) in table.rows {
                let subject = match subject {
                    Subject::Total => "(total)".to_owned(),
                    Subject::Named(name) => name,
                    Subject::Rest(others) => format!("({others})"),
                };
                text.row([String::new(), subject].into_iter().chain(cells));
            }
            write!(f, "{text}")?;
        }
        remarks.iter().try_for_each(|it| f.write_str(&line(it)))
    }
}

impl Suite {
    /// For the command line, which leaves the causes of errors to standard error.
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
    let cases = suite.cases().map(|(path, outcome)| match outcome {
        Ok(verdict) => verdict.to_string(),
        Err(error) => wrapped(&format!("ERROR {}", explain(path, error)), INDENT),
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
