//! For a comment on a pull request.

use super::rows::Subject;
use super::wording::{Account, ORPHANED, error_message, estimates_note, passed_over, tally};
use crate::gate::{Case, Suite, Verdict};
use crate::report::format::printable;

impl Suite {
    /// What `ipusim check --format markdown` prints. Failures come first.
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
    let mut cases: Vec<&Case> = suite.cases.iter().collect();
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
    let Account { headline, causes, table, remarks } = Account::of(verdict, code);
    let mark = if verdict.passed() { "Passed" } else { "**Failed**" };
    let mut blocks = vec![format!("{mark} {path}: {headline}")];
    let list = |lines: &[String]| (!lines.is_empty()).then(|| format!("- {}", lines.join("\n- ")));
    blocks.extend(list(&causes));
    if !table.rows.is_empty() {
        let names: Vec<_> =
            table.headings.iter().map(|it| it.trim_start_matches(['>', '='])).collect();
        let rule =
            table.headings.iter().map(|it| if it.starts_with('>') { "--:|" } else { "---|" });
        let mut text = format!("| {} |\n|{}", names.join(" | "), String::from_iter(rule));
        for (subject, cells) in table.rows {
            let subject = match subject {
                Subject::Total => "Total".to_owned(),
                // A bar ends a cell even within a code span.
                Subject::Named(name) => code(&name).replace('|', "\\|"),
                Subject::Rest(others) => others,
            };
            text += &format!("\n| {subject} | {} |", cells.join(" | "));
        }
        blocks.push(text);
    }
    blocks.extend(list(&remarks));
    blocks
}

/// A code span, in which nothing is markup, a link or a mention.
fn code(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 || text.is_empty() { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", printable(text))
}
