//! Einsum's equations.

use std::fmt;

use crate::error::{Result, ensure, invalid};

/// The name of an axis. Implicit outputs are in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Label {
    /// An axis under an ellipsis, counted back from its end: -1 is the last.
    Unnamed(isize),
    Letter(char),
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unnamed(_) => f.write_str("..."),
            Self::Letter(letter) => write!(f, "{letter}"),
        }
    }
}

/// A label for every axis.
pub(super) struct Equation {
    pub(super) operands: Vec<Vec<Label>>,
    pub(super) output: Vec<Label>,
}

impl Equation {
    pub(super) fn parse(text: &str, ranks: &[usize]) -> Result<Self> {
        let text = text.replace(' ', "");
        let (left, right) = match text.split_once("->") {
            Some((left, right)) => (left, Some(right)),
            None => (&*text, None),
        };
        let terms: Vec<&str> = left.split(',').collect();
        ensure!(
            terms.len() == ranks.len(),
            "`{text}` has {} terms, for {} inputs",
            terms.len(),
            ranks.len()
        );
        let mut operands = Vec::new();
        let mut most_unnamed = 0;
        for (term, &rank) in terms.into_iter().zip(ranks) {
            let unnamed = rank.saturating_sub(labels(term, 0)?.len());
            let labels = labels(term, unnamed)?;
            ensure!(
                labels.len() == rank,
                "the term `{term}` does not suit an input of {rank} axes"
            );
            most_unnamed = most_unnamed.max(unnamed);
            operands.push(labels);
        }
        let all = operands.concat();
        let count =
            |labels: &[Label], label: Label| labels.iter().filter(|&&other| other == label).count();
        let Some(right) = right else {
            let mut output = all.clone();
            output.retain(|&label| matches!(label, Label::Unnamed(_)) || count(&all, label) == 1);
            output.sort_unstable();
            output.dedup();
            return Ok(Self { operands, output });
        };
        let output = labels(right, most_unnamed)?;
        for &label in &output {
            ensure!(
                all.contains(&label),
                "the output of `{text}` has `{label}`, which no input has"
            );
            ensure!(count(&output, label) == 1, "the output of `{text}` has `{label}` twice");
        }
        Ok(Self { operands, output })
    }
}

/// A term's labels, where any ellipsis stands for `unnamed` axes.
fn labels(term: &str, unnamed: usize) -> Result<Vec<Label>> {
    let letters = |part: &str| -> Result<Vec<Label>> {
        let label = |letter: char| letter.is_ascii_alphabetic().then_some(Label::Letter(letter));
        let labels: Option<_> = part.chars().map(label).collect();
        labels.ok_or_else(|| invalid!("the term `{term}` must be letters, with at most one `...`"))
    };
    let Some((before, after)) = term.split_once("...") else { return letters(term) };
    let middle = (-(unnamed as isize)..0).map(Label::Unnamed).collect();
    Ok([letters(before)?, middle, letters(after)?].concat())
}
