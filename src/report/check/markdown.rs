//! For a comment on a pull request.

use super::wording::{Account, ORPHANED, error_message, estimates_note, passed_over, tally};
use crate::gate::{Case, Suite, Verdict};
use crate::report::format::printable;

/// Failures come first.
pub(crate) fn markdown(suite: &Suite) -> String {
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
    let Account { headline, rows, remarks } = Account::of(verdict, code);
    let mark = if verdict.passed() { "Passed" } else { "**Failed**" };
    let mut blocks = vec![format!("{mark} {path}: {headline}")];
    if !rows.is_empty() {
        let mut table = "| Op | Figure | Was | Now | Change |\n|---|---|--:|--:|---|".to_owned();
        for (op, cells) in rows {
            // A bar ends a cell even within a code span.
            let op = op.map_or("Total".to_owned(), |op| code(&op).replace('|', "\\|"));
            table += &format!("\n| {op} | {} |", cells.join(" | "));
        }
        blocks.push(table);
    }
    if !remarks.is_empty() {
        blocks.push(format!("- {}", remarks.join("\n- ")));
    }
    blocks
}

/// A code span, in which nothing is markup, a link or a mention.
fn code(text: &str) -> String {
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_run + 1);
    let padding = if longest_run > 0 || text.is_empty() { " " } else { "" };
    format!("{fence}{padding}{}{padding}{fence}", printable(text))
}
