//! The ops' differences, added up by op, type or module.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use super::compare::{Difference, Effect};
use crate::model::settings::COUNT_NAMES;
use crate::profile::By;

/// One figure, over the ops in which it moved the same way, so that no gain hides a loss.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Sum {
    pub(crate) figure: &'static str,
    pub(crate) ops: usize,
    pub(crate) was: u64,
    pub(crate) now: u64,
    pub(crate) effect: Effect,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct DifferenceGroup {
    pub(crate) name: String,
    pub(crate) differences: Vec<Sum>,
}

impl Sum {
    pub(crate) fn of(difference: &Difference) -> Self {
        let &Difference { figure, was, now, effect, .. } = difference;
        Self { figure, ops: 1, was, now, effect }
    }

    /// Adds the parts up into one sum for each effect and figure.
    pub(crate) fn joined(parts: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut sums = BTreeMap::new();
        for part in parts {
            let place = COUNT_NAMES.iter().position(|&name| name == part.figure);
            let empty = Self { ops: 0, was: 0, now: 0, ..part };
            let sum = sums.entry((part.effect, place)).or_insert(empty);
            sum.ops += part.ops;
            sum.was = sum.was.saturating_add(part.was);
            sum.now = sum.now.saturating_add(part.now);
        }
        sums.into_values().collect()
    }
}

/// Adds up the ops' differences. The groups that got worse come first, and then those whose cycles
/// moved most.
pub(crate) fn grouped(differences: &[Difference], by: By) -> Vec<DifferenceGroup> {
    let mut places = HashMap::new();
    let mut groups = Vec::new();
    for difference in differences {
        let Some(op) = &difference.op else { continue };
        let name = by.group(op, &difference.op_type, &difference.module);
        let place = *places.entry(name.clone()).or_insert(groups.len());
        if place == groups.len() {
            groups.push(DifferenceGroup { name, differences: Vec::new() });
        }
        groups[place].differences.push(Sum::of(difference));
    }
    for group in &mut groups {
        group.differences = Sum::joined(group.differences.drain(..));
    }
    groups.sort_by_key(|group| {
        let first = group.differences[0];
        let moved = if first.figure == "cycles" { first.now.abs_diff(first.was) } else { 0 };
        (first.effect, Reverse(moved))
    });
    groups
}
