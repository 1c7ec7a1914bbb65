//! The table of ops, or of groups of them.

use std::collections::HashMap;

use super::format::{bytes, count, magnitude, percent};
use super::phrases::op_type;
use super::schedule::roles::{Role, role};
use super::table::Table;
use crate::graph::pattern::skeleton;
use crate::profile::{By, Group, OpProfile, Profile};

/// A longer table has its costliest rows first, and the rest summed. The JSON has them all.
const MAX_ROWS: usize = 20;

/// The ops in their order, each with its type. What training or a pipeline adds to every weight or stage
/// has one row for each type.
fn op_rows(profile: &Profile) -> Vec<(Group, String)> {
    let is_added = |op: &OpProfile| matches!(role(op), Role::Upkeep | Role::Update);
    let by_name = |by| {
        HashMap::<_, _>::from_iter(profile.grouped(by).into_iter().map(|it| (it.name.clone(), it)))
    };
    let mut ops = by_name(By::Op);
    let mut types = by_name(By::Type);
    let row = |op: &OpProfile| {
        let group = if is_added(op) { types.remove(&op.op_type)? } else { ops.remove(&op.name)? };
        let name =
            if group.ops == 1 { op.name.clone() } else { format!("({} ops)", count(group.ops)) };
        Some((Group { name, ..group }, op_type(op)))
    };
    profile.ops.iter().filter_map(row).collect()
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
