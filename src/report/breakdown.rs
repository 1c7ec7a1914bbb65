//! The table of ops, or of groups of them.

use std::collections::HashMap;

use super::format::{bytes, count, magnitude, percent};
use super::phrases::op_type;

use super::table::Table;
use crate::graph::pattern::skeleton;
use crate::profile::{Group, OpProfile, Profile};
use crate::tiles::Purpose;

/// A longer table has its costliest rows first, and the rest summed. The JSON has them all.
const MAX_ROWS: usize = 20;

/// The ops in their order, each with its type. What training or a pipeline adds to every weight or stage
/// has one row for each type.
fn op_rows(profile: &Profile) -> Vec<(Group, String)> {
    let is_added = |op: &OpProfile| {
        matches!(op.row.purpose, Purpose::Stash | Purpose::Accumulate | Purpose::Update)
    };
    let mut rows: Vec<Vec<&OpProfile>> = Vec::new();
    let mut places = HashMap::new();
    for op in &profile.ops {
        let place = if is_added(op) {
            *places.entry(&op.op_type).or_insert(rows.len())
        } else {
            rows.len()
        };
        if place == rows.len() {
            rows.push(Vec::new());
        }
        rows[place].push(op);
    }
    let row = |ops: Vec<&OpProfile>| {
        let name = if let [only] = ops[..] {
            only.name.clone()
        } else {
            format!("({} ops)", count(ops.len()))
        };
        let each = ops.iter().map(|op| Group::of_one(name.clone(), op.counts, op.peak_tile_cycles));
        (Group::joined(each, profile.tiles_of_a_replica()).swap_remove(0), op_type(ops[0]))
    };
    rows.into_iter().map(row).collect()
}

/// One row for the ops that equal layers repeat: those of one type and cost, whose names differ only in
/// their numbers. It has the name of the first.
fn with_repeats_joined(rows: &[(Group, String)], tiles: usize) -> Vec<(Group, String)> {
    // Rows that sum several ops can share a name, so each goes by the number of its first.
    let mut firsts = HashMap::new();
    let numbered = rows.iter().enumerate().map(|(at, (row, kind))| {
        let first = firsts.entry((skeleton(&row.name), kind, row.counts.cycles)).or_insert(at);
        Group { name: first.to_string(), ..row.clone() }
    });
    let named = |group: Group| {
        let (first, kind) = &rows[group.name.parse::<usize>().expect("it is a row's number")];
        let kind =
            if group.ops > first.ops { format!("{kind} ×{}", group.ops) } else { kind.clone() };
        (Group { name: first.name.clone(), ..group }, kind)
    };
    Group::joined(numbered, tiles).into_iter().map(named).collect()
}

pub(super) fn text(profile: &Profile) -> String {
    let (headings, mut rows) = match &profile.groups {
        Some(groups) => {
            (["Group", ">Ops"], groups.iter().map(|it| (it.clone(), count(it.ops))).collect())
        }
        None => (["Op", "Type"], op_rows(profile)),
    };
    let is_long = rows.len() > MAX_ROWS;
    if is_long {
        let tiles = profile.tiles_of_a_replica();
        let are_ops = profile.groups.is_none();
        if are_ops {
            rows = with_repeats_joined(&rows, tiles);
        }
        let rest =
            rows.split_off(rows.iter().take(MAX_ROWS).filter(|it| it.0.counts.cycles > 0).count());
        let more = if are_ops { rest.iter().map(|row| row.0.ops).sum() } else { rest.len() };
        let name = format!("({} more)", count(more));
        let rest = rest.into_iter().map(|row| Group { name: name.clone(), ..row.0 });
        for rest in Group::joined(rest, tiles) {
            let ops = if are_ops { String::new() } else { count(rest.ops) };
            rows.push((rest, ops));
        }
    }
    let has_products = profile.totals.macs > 0;
    let figures = if has_products {
        &[">Cycles", ">Share", ">Exchange", ">Received", ">Mult-adds", ">Of peak"][..]
    } else {
        &[">Cycles", ">Share", ">Compute", ">Exchange", ">Received"]
    };
    let mut table = Table::new(headings.iter().chain(figures));
    for (Group { name, counts, share_of_peak, .. }, about) in rows {
        let mut cells =
            vec![name, about, count(counts.cycles), percent(counts.cycles, profile.totals.cycles)];
        cells.extend((!has_products).then(|| count(counts.compute_cycles)));
        cells.extend([count(counts.exchange_cycles), bytes(counts.bytes_received)]);
        if counts.macs > 0 {
            cells.extend([magnitude(counts.macs), format!("{:.0}%", 100.0 * share_of_peak)]);
        }
        table.row(cells);
    }
    match (profile.ops.is_empty(), is_long && profile.groups.is_none()) {
        (true, _) => String::new(),
        (_, true) => format!("{table}--by type and --by module add the ops up.\n"),
        _ if profile.groups.as_ref().is_some_and(|all| all.iter().all(|it| it.name == "/")) => {
            format!("{table}No op's name gives a module; try --by type.\n")
        }
        _ => table.to_string(),
    }
}
