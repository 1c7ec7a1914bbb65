//! The report as Markdown, for a comment on a pull request.

use super::rows::{FigureRow, RowLabel};
use super::wording::{ORPHANED, VerdictText, error_message, estimates_note, passed_over, tally};
use crate::gate::{CheckedFile, Suite, Verdict};
use crate::report::format::printable;

impl Suite {
    /// Gives what `ipusim check --format markdown` prints. Failures come first.
    ///
    /// ```
    /// let suite = ipusim::Gate::new().check_paths(&["examples/mean.toml"])?;
    /// assert!(suite.to_markdown().starts_with("## ipusim check: 1 passed"));
    /// # Ok::<(), ipusim::Error>(())
    /// ```
    pub fn to_markdown(&self) -> String {
        markdown(self)
    }
}

fn markdown(suite: &Suite) -> String {
    let mut cases: Vec<&CheckedFile> = suite.cases.iter().collect();
    cases.sort_by_key(|case| case.outcome.as_ref().is_ok_and(Verdict::passed));
    let mut blocks = vec![format!("## ipusim check: {}", tally(suite))];
    for path in &suite.orphans {
        blocks.push(format!("**Failed** {}: {ORPHANED}", code(&path.to_string_lossy())));
    }
    for case in cases {
        let path = code(&case.path.to_string_lossy());
        match &case.outcome {
            Ok(verdict) => blocks.extend(verdict_blocks(&path, verdict)),
            Err(error) => {
                let cause = code(&error_message(&case.path, error));
                blocks.push(format!("**Error** {path}: {cause}"));
            }
        }
    }
    blocks.extend(passed_over(suite, code).chain(estimates_note(suite).map(str::to_owned)));
    blocks.join("\n\n") + "\n"
}

fn verdict_blocks(path: &str, verdict: &Verdict) -> Vec<String> {
    let VerdictText { headline, causes, table, remarks } = VerdictText::of(verdict, code);
    let mark = if verdict.passed() { "Passed" } else { "**Failed**" };
    let mut blocks = vec![format!("{mark} {path}: {headline}")];
    let list = |lines: &[String]| (!lines.is_empty()).then(|| format!("- {}", lines.join("\n- ")));
    blocks.extend(list(&causes));
    if !table.rows.is_empty() {
        let names: Vec<_> =
            table.headings.iter().map(|heading| heading.trim_start_matches(['>', '='])).collect();
        let rule: String = table
            .headings
            .iter()
            .map(|heading| if heading.starts_with('>') { "--:|" } else { "---|" })
            .collect();
        let mut text = format!("| {} |\n|{rule}", names.join(" | "));
        for FigureRow { label, cells } in table.rows {
            let label = match label {
                RowLabel::Total => "Total".to_owned(),
                // A bar ends a cell even within a code span.
                RowLabel::Named(name) => code(&name).replace('|', "\\|"),
                RowLabel::Rest(others) => others,
            };
            text += &format!("\n| {label} | {} |", cells.join(" | "));
        }
        blocks.push(text);
    }
    blocks.extend(list(&remarks));
    blocks
}

/// Makes a code span, in which nothing is markup, a link or a mention.
fn code(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 || text.is_empty() { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", printable(text))
}
