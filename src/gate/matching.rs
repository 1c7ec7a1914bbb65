//! Which ops and inputs of a baseline became which of a run.

use super::align::{ListItem, align};
use super::baseline::{Baseline, RecordedInput, RecordedOp};
use super::figures::{FigureList, GATED};

/// An op on both sides, one that is new or gone, or some that took the place of others.
pub(super) struct OpMatch<'a> {
    pub(super) was: Vec<&'a RecordedOp>,
    pub(super) now: Vec<&'a RecordedOp>,
}

impl<'a> OpMatch<'a> {
    /// Gives the old op and the new one, if they are the same op.
    pub(super) fn kept(&self) -> Option<(&'a RecordedOp, &'a RecordedOp)> {
        match (&self.was[..], &self.now[..]) {
            (&[was], &[now]) if was.op_type == now.op_type => Some((was, now)),
            _ => None,
        }
    }

    /// Gives the op that reports name: the costliest of the run's, or else the one that is gone.
    pub(super) fn chief(&self) -> &'a RecordedOp {
        let ops = if self.now.is_empty() { &self.was } else { &self.now };
        ops.iter().rev().max_by_key(|op| op.counts.get("cycles")).expect("a match has an op")
    }

    /// Adds up the ops of one side of the match. A side with no op costs nothing.
    pub(super) fn figures_of(&self, side: &[&RecordedOp]) -> FigureList {
        let sum = side.iter().map(|op| op.counts.clone()).reduce(|sum, counts| sum.plus(&counts));
        sum.unwrap_or_else(|| self.chief().counts.zeroed())
    }
}

pub(super) fn ops<'a>(was: &'a Baseline, now: &'a Baseline) -> Vec<OpMatch<'a>> {
    let item = |op: &'a RecordedOp| ListItem {
        name: &op.name,
        kind: op.op_type.clone(),
        state: format!("{:?}", GATED.map(|figure| op.counts.get(figure))),
    };
    let old: Vec<_> = was.ops.iter().map(item).collect();
    let new: Vec<_> = now.ops.iter().map(item).collect();
    let pick = |run: &'a Baseline, at: &[usize]| at.iter().map(|&at| &run.ops[at]).collect();
    let links = align(&old, &new);
    links
        .iter()
        .map(|link| OpMatch { was: pick(was, &link.was), now: pick(now, &link.now) })
        .collect()
}

/// An input on both sides, or one that is new or gone.
pub(super) struct InputMatch<'a> {
    pub(super) was: Option<&'a RecordedInput>,
    pub(super) now: Option<&'a RecordedInput>,
}

/// Matches the inputs. Names that differ only in their numbers may be those of one input.
pub(super) fn inputs<'a>(was: &'a Baseline, now: &'a Baseline) -> Vec<InputMatch<'a>> {
    let item = |input: &'a RecordedInput| ListItem {
        name: &input.name,
        kind: input.name.replace(|c: char| c.is_ascii_digit(), "").trim_end_matches('_').to_owned(),
        state: input.type_name(),
    };
    let old: Vec<_> = was.inputs.iter().map(item).collect();
    let new: Vec<_> = now.inputs.iter().map(item).collect();
    let mut inputs = Vec::new();
    for link in align(&old, &new) {
        match (&link.was[..], &link.now[..]) {
            (&[a], &[b]) if old[a].kind == new[b].kind => {
                inputs.push(InputMatch { was: Some(&was.inputs[a]), now: Some(&now.inputs[b]) });
            }
            (gone, added) => {
                inputs.extend(
                    gone.iter().map(|&at| InputMatch { was: Some(&was.inputs[at]), now: None }),
                );
                inputs.extend(
                    added.iter().map(|&at| InputMatch { was: None, now: Some(&now.inputs[at]) }),
                );
            }
        }
    }
    inputs
}
