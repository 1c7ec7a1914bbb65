//! Which ops and inputs of a baseline became which of a run.

use super::align::{Item, align};
use super::baseline::{Baseline, Input, Op};
use super::figures::{Figures, GATED};

/// An op on both sides, one that is new or gone, or some that took the place of others.
pub(super) struct Match<'a> {
    pub(super) was: Vec<&'a Op>,
    pub(super) now: Vec<&'a Op>,
}

impl<'a> Match<'a> {
    /// The op, then and now, if it is the same one.
    pub(super) fn kept(&self) -> Option<(&'a Op, &'a Op)> {
        match (&self.was[..], &self.now[..]) {
            (&[was], &[now]) if was.op_type == now.op_type => Some((was, now)),
            _ => None,
        }
    }

    /// The op that reports name: the costliest of the run's, or else the one that is gone.
    pub(super) fn chief(&self) -> &'a Op {
        let ops = if self.now.is_empty() { &self.was } else { &self.now };
        ops.iter().rev().max_by_key(|op| op.counts.get("cycles")).expect("a match has an op")
    }

    /// What each side costs. A side with no op costs nothing.
    pub(super) fn figures(&self) -> [Figures; 2] {
        [&self.was, &self.now].map(|ops| {
            let sum = ops.iter().map(|op| op.counts.clone()).reduce(|sum, it| sum.plus(&it));
            sum.unwrap_or_else(|| self.chief().counts.zeroed())
        })
    }
}

pub(super) fn ops<'a>(was: &'a Baseline, now: &'a Baseline) -> Vec<Match<'a>> {
    let item = |op: &'a Op| Item {
        name: &op.name,
        kind: op.op_type.clone(),
        state: format!("{:?}", GATED.map(|figure| op.counts.get(figure))),
    };
    let [old, new] = [was, now].map(|run| run.ops.iter().map(item).collect::<Vec<_>>());
    let pick = |run: &'a Baseline, at: &[usize]| at.iter().map(|&at| &run.ops[at]).collect();
    let links = align(&old, &new);
    links.iter().map(|it| Match { was: pick(was, &it.was), now: pick(now, &it.now) }).collect()
}

/// Each input then and now. Names that differ only in their numbers may be those of one input.
pub(super) fn inputs<'a>(was: &'a Baseline, now: &'a Baseline) -> Vec<[Option<&'a Input>; 2]> {
    let item = |input: &'a Input| Item {
        name: &input.name,
        kind: input.name.replace(|c: char| c.is_ascii_digit(), "").trim_end_matches('_').to_owned(),
        state: input.type_name(),
    };
    let [old, new] = [was, now].map(|run| run.inputs.iter().map(item).collect::<Vec<_>>());
    let mut inputs = Vec::new();
    for link in align(&old, &new) {
        match (&link.was[..], &link.now[..]) {
            (&[a], &[b]) if old[a].kind == new[b].kind => {
                inputs.push([Some(&was.inputs[a]), Some(&now.inputs[b])]);
            }
            (gone, added) => {
                inputs.extend(gone.iter().map(|&at| [Some(&was.inputs[at]), None]));
                inputs.extend(added.iter().map(|&at| [None, Some(&now.inputs[at])]));
            }
        }
    }
    inputs
}
