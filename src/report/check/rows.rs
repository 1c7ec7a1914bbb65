//! The table of figures that moved.

use crate::gate::{Effect, Sum, Verdict, grouped};
use crate::profile::By;
use crate::report::format::{count, counted, ratio};

/// The ops' rows are cut here, to suit a terminal or a comment. JSON has them whole.
const MOST_ROWS: usize = 24;

pub(super) enum Subject {
    Total,
    /// An op, a type or a module.
    Named(String),
    /// The groups that are not shown, in words.
    Rest(String),
}

pub(super) struct Rows {
    /// Each starts with `>` if its column is of numbers.
    pub(super) headings: Vec<&'static str>,
    /// The cells follow the subject.
    pub(super) rows: Vec<(Subject, Vec<String>)>,
    pub(super) note: Option<&'static str>,
}

impl Rows {
    pub(super) fn of(verdict: &Verdict) -> Self {
        let (totals, of_ops): (Vec<_>, Vec<_>) =
            verdict.differences.iter().partition(|it| it.op.is_none());
        let is_long = of_ops.len() > MOST_ROWS;
        let by = verdict.by.unwrap_or(if is_long { By::Type } else { By::Op });
        let mut groups = grouped(&verdict.differences, by);
        let mut listed = 0;
        let fitting = groups.iter().take_while(|group| {
            listed += group.differences.len();
            listed <= MOST_ROWS
        });
        let shown = fitting.count().max(1);
        // One group is no longer than its sum.
        let rest = if shown + 1 < groups.len() { groups.split_off(shown) } else { Vec::new() };
        let heading = match by {
            By::Op => "Op",
            By::Type => "Type",
            By::Module(_) => "Module",
        };
        let others = counted(rest.len(), &format!("other {}", heading.to_lowercase()));
        let mut sums: Vec<_> = totals.into_iter().map(|it| (Subject::Total, Sum::of(it))).collect();
        for group in groups {
            let named = |sum| (Subject::Named(group.name.clone()), sum);
            sums.extend(group.differences.iter().copied().map(named));
        }
        let summed = Sum::joined(rest.into_iter().flat_map(|group| group.differences));
        sums.extend(summed.into_iter().map(|sum| (Subject::Rest(others.clone()), sum)));
        let counts_ops = by != By::Op;
        let row = |(subject, sum): (Subject, Sum)| {
            let ops =
                if matches!(subject, Subject::Total) { String::new() } else { count(sum.ops) };
            (subject, counts_ops.then_some(ops).into_iter().chain(cells(sum)).collect())
        };
        let figures = ["=Figure", ">Was", ">Now", "=Change"];
        Self {
            headings: [heading]
                .into_iter()
                .chain(counts_ops.then_some(">Ops"))
                .chain(figures)
                .collect(),
            rows: sums.into_iter().map(row).collect(),
            note: (is_long && verdict.by.is_none()).then_some(
                "Ops are added up by type; `--by op` and `--by module` show where they are.",
            ),
        }
    }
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
