//! The table of figures that moved.

use crate::gate::{DifferenceGroup, Effect, Sum, Verdict, grouped};
use crate::profile::By;
use crate::report::format::{count, counted, ratio};

/// The ops' rows are cut here, to suit a terminal or a comment. JSON has them whole.
const MOST_ROWS: usize = 24;

pub(super) enum RowLabel {
    Total,
    /// An op, a type or a module.
    Named(String),
    /// The groups that are not shown, in words.
    Rest(String),
}

pub(super) struct FigureRow {
    pub(super) label: RowLabel,
    pub(super) cells: Vec<String>,
}

pub(super) struct FigureTable {
    /// Each starts with `>` if its column is of numbers.
    pub(super) headings: Vec<&'static str>,
    pub(super) rows: Vec<FigureRow>,
    pub(super) note: Option<&'static str>,
}

impl FigureTable {
    pub(super) fn of(verdict: &Verdict) -> Self {
        let (totals, of_ops): (Vec<_>, Vec<_>) =
            verdict.differences.iter().partition(|difference| difference.op.is_none());
        let is_long = of_ops.len() > MOST_ROWS;
        let by = verdict.by.unwrap_or(if is_long { By::Type } else { By::Op });
        let mut groups = grouped(&verdict.differences, by);
        let shown = groups_that_fit(&groups).max(1);
        // A single group that is left over is shown, since its sum would take as many rows.
        let rest = if shown + 1 < groups.len() { groups.split_off(shown) } else { Vec::new() };
        let heading = match by {
            By::Op => "Op",
            By::Type => "Type",
            By::Module(_) => "Module",
        };
        let others = counted(rest.len(), &format!("other {}", heading.to_lowercase()));
        let counts_ops = by != By::Op;
        let mut headings = vec![heading];
        if counts_ops {
            headings.push(">Ops");
        }
        headings.extend(["=Figure", ">Was", ">Now", "=Change"]);

        let mut rows = Vec::new();
        let mut add_row = |label: RowLabel, sum: Sum| {
            let mut row = Vec::new();
            if counts_ops {
                row.push(if matches!(label, RowLabel::Total) {
                    String::new()
                } else {
                    count(sum.ops)
                });
            }
            row.extend(cells(sum));
            rows.push(FigureRow { label, cells: row });
        };
        for total in totals {
            add_row(RowLabel::Total, Sum::of(total));
        }
        for group in groups {
            for sum in group.differences {
                add_row(RowLabel::Named(group.name.clone()), sum);
            }
        }
        for sum in Sum::joined(rest.into_iter().flat_map(|group| group.differences)) {
            add_row(RowLabel::Rest(others.clone()), sum);
        }
        let note = "Ops are added up by type; `--by op` and `--by module` show where they are.";
        Self { headings, rows, note: (is_long && verdict.by.is_none()).then_some(note) }
    }
}

/// Counts the groups, from the first on, whose rows are within the limit.
fn groups_that_fit(groups: &[DifferenceGroup]) -> usize {
    let mut rows = 0;
    for (index, group) in groups.iter().enumerate() {
        rows += group.differences.len();
        if rows > MOST_ROWS {
            return index;
        }
    }
    groups.len()
}

fn cells(Sum { figure, was, now, effect, .. }: Sum) -> [String; 4] {
    let size = match 100.0 * (now as f64 - was as f64) / was as f64 {
        _ if was == 0 => "from zero".to_owned(),
        percent if percent >= 100.0 => ratio(now, was),
        percent if percent.abs() < 0.1 => format!("{:+}", i128::from(now) - i128::from(was)),
        percent => format!("{percent:+.1}%"),
    };
    let effect = match effect {
        Effect::Worse => "worse",
        Effect::Tolerated => "tolerated",
        Effect::Rose => "rose",
        Effect::Better => "better",
        Effect::Incidental => "incidental",
        Effect::Ungated => "differs",
        Effect::Unjudged => "moved",
    };
    [figure.to_owned(), count(was), count(now), format!("{effect}, {size}")]
}
