//! The table of ops, or of groups of them.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::format::{bytes, count, magnitude, percent};
use super::phrases::op_type;

use super::table::Table;
use crate::graph::pattern::skeleton;
use crate::profile::{Group, OpProfile, Profile};
use crate::tiles::Purpose;

/// A longer table has its costliest rows first, and the rest summed. The JSON has them all.
const MAX_ROWS: usize = 20;

struct TableRow {
    group: Group,
    /// The second column has the ops' type, or the number of ops in a group.
    about: String,
}

/// Lists the ops in their order. The ops that training or a pipeline adds to every weight or stage have
/// one row for each type.
fn op_rows(profile: &Profile) -> Vec<TableRow> {
    let mut rows: Vec<Vec<&OpProfile>> = Vec::new();
    let mut row_of_type = HashMap::new();
    for op in &profile.ops {
        let is_added =
            matches!(op.row.purpose, Purpose::Stash | Purpose::Accumulate | Purpose::Update);
        let index = if is_added {
            *row_of_type.entry(&op.op_type).or_insert(rows.len())
        } else {
            rows.len()
        };
        if index == rows.len() {
            rows.push(Vec::new());
        }
        rows[index].push(op);
    }
    let row = |ops: Vec<&OpProfile>| {
        let name = match ops[..] {
            [only] => only.name.clone(),
            _ => format!("({} ops)", count(ops.len())),
        };
        let each: Vec<_> = ops.iter().map(|op| Group::of_one(String::new(), op)).collect();
        TableRow { group: Group::sum(name, &each), about: op_type(ops[0]) }
    };
    rows.into_iter().map(row).collect()
}

/// Joins the rows that equal layers repeat: those of one type and cost, whose names differ only in their
/// numbers. A joined row has the name of the first. The costliest rows come first.
fn with_repeats_joined(rows: &[TableRow]) -> Vec<TableRow> {
    let mut sets: Vec<Vec<&TableRow>> = Vec::new();
    let mut set_of = HashMap::new();
    for row in rows {
        let key = (skeleton(&row.group.name), &row.about, row.group.counts.cycles);
        let index = *set_of.entry(key).or_insert(sets.len());
        if index == sets.len() {
            sets.push(Vec::new());
        }
        sets[index].push(row);
    }
    let mut joined = Vec::new();
    for set in sets {
        let first = set[0];
        let group = Group::sum(first.group.name.clone(), set.iter().map(|row| &row.group));
        let about = if set.len() > 1 {
            format!("{} ×{}", first.about, group.ops)
        } else {
            first.about.clone()
        };
        joined.push(TableRow { group, about });
    }
    joined.sort_by_key(|row| Reverse(row.group.counts.cycles));
    joined
}

/// Keeps the costliest rows of a long table, and sums the others in one more.
fn shorten(rows: &mut Vec<TableRow>, profile: &Profile) {
    let are_ops = profile.groups.is_none();
    if are_ops {
        *rows = with_repeats_joined(rows);
    }
    let kept = rows.iter().take(MAX_ROWS).filter(|row| row.group.counts.cycles > 0).count();
    let rest = rows.split_off(kept);
    if rest.is_empty() {
        return;
    }
    let ops: usize = rest.iter().map(|row| row.group.ops).sum();
    let name = format!("({} more)", count(if are_ops { ops } else { rest.len() }));
    let group = Group::sum(name, rest.iter().map(|row| &row.group));
    rows.push(TableRow { group, about: if are_ops { String::new() } else { count(ops) } });
}

pub(super) fn text(profile: &Profile) -> String {
    if profile.ops.is_empty() {
        return String::new();
    }
    let group_row = |group: &Group| TableRow { group: group.clone(), about: count(group.ops) };
    let (headings, mut rows) = match &profile.groups {
        Some(groups) => (["Group", ">Ops"], groups.iter().map(group_row).collect()),
        None => (["Op", "Type"], op_rows(profile)),
    };
    let is_long = rows.len() > MAX_ROWS;
    if is_long {
        shorten(&mut rows, profile);
    }
    let has_products = profile.totals.macs > 0;
    let figures = if has_products {
        &[">Cycles", ">Share", ">Exchange", ">Received", ">Mult-adds", ">Of peak"][..]
    } else {
        &[">Cycles", ">Share", ">Compute", ">Exchange", ">Received"]
    };
    let mut table = Table::new(headings.iter().chain(figures));
    for TableRow { group, about } in rows {
        let Group { name, counts, share_of_peak, .. } = group;
        let mut cells =
            vec![name, about, count(counts.cycles), percent(counts.cycles, profile.totals.cycles)];
        if !has_products {
            cells.push(count(counts.compute_cycles));
        }
        cells.extend([count(counts.exchange_cycles), bytes(counts.bytes_received)]);
        if counts.macs > 0 {
            cells.extend([magnitude(counts.macs), format!("{:.0}%", 100.0 * share_of_peak)]);
        }
        table.row(cells);
    }
    match &profile.groups {
        None if is_long => format!("{table}--by type and --by module add the ops up.\n"),
        Some(groups) if groups.iter().all(|group| group.name == "/") => {
            format!("{table}The ops' names do not show modules; try --by type.\n")
        }
        _ => table.to_string(),
    }
}
