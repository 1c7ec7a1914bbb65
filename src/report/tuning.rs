//! The result of a search as text, and the words and rows that the page shares.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::fmt;

use super::format::{count, counted, percent, ratio, wrapped};
use super::phrases::{heading, notes};
use super::summary::out_of_memory;
use super::table::Table;
use crate::ops::{Algorithm, Spelling};
use crate::simulation::{Figures, Objective};
use crate::tune::{Change, ChangeKind, Tuning};

/// How many points of the trade between cycles and memory are shown.
const MAX_POINTS: usize = 6;
/// Past this many changes, those that save least are summed in their layers.
const MAX_CHANGES: usize = 24;

impl fmt::Display for Tuning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&text(&self.tuned.path.display().to_string(), self))
    }
}

fn text(title: &str, tuning: &Tuning) -> String {
    let sections = [
        heading(title, &tuning.before) + &wrapped(aim(tuning.objective), ""),
        before_and_after(tuning),
        changes(tuning),
        ours(tuning).map(|words| wrapped(&words, "")).unwrap_or_default(),
        remainder(tuning).map(|words| wrapped(&words, "")).unwrap_or_default(),
        trade(tuning),
        out_of_memory(&tuning.after).unwrap_or_default(),
        wrapped(&ending(tuning), "") + &notes(&tuning.after.notes),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

/// Names the algorithms and plans among the changes that Graphcore's stack lacks.
pub(super) fn ours(tuning: &Tuning) -> Option<String> {
    let mut words = BTreeSet::new();
    for change in &tuning.changes {
        match change.kind {
            ChangeKind::Algorithm if Algorithm::is_ours(&change.to) => {
                words.insert(&*change.to);
            }
            ChangeKind::Plan => {
                let is_ours =
                    |word: &&str| word.parse().is_ok_and(|plan: Spelling| !plan.is_vendors());
                words.extend(change.to.split(',').filter(is_ours));
            }
            _ => {}
        }
    }
    let words = Vec::from_iter(words).join("`, `");
    (!words.is_empty()).then(|| {
        format!("The result uses `{words}`, which ipusim has and Graphcore's stack lacks. Add --vendor to search without such choices.")
    })
}

pub(super) fn aim(objective: Objective) -> &'static str {
    match objective {
        Objective::Cycles => {
            "Objective: the fewest estimated cycles from start to finish, among programs that fit."
        }
        Objective::Exchange => {
            "Objective: the fewest estimated cycles of exchange and sync, among programs that fit."
        }
        Objective::Memory => "Objective: the fewest bytes on the fullest tile.",
    }
}

pub(super) fn ending(tuning: &Tuning) -> String {
    format!(
        "The search stopped after {}: {}.",
        counted(tuning.evaluated, "evaluation"),
        tuning.stopped
    )
}

pub(super) fn unit(objective: Objective) -> &'static str {
    match objective {
        Objective::Cycles => "Cycles saved",
        Objective::Exchange => "Exchange cycles saved",
        Objective::Memory => "Bytes saved",
    }
}

pub(super) const NO_CHANGE: &str =
    "Nothing that was tried does better than the settings as they are.";

pub(super) fn signed(number: i64) -> String {
    format!("{}{}", if number < 0 { "-" } else { "" }, count(number.unsigned_abs()))
}

pub(super) fn kind(change: &Change) -> &'static str {
    match change.kind {
        ChangeKind::Algorithm => "algorithm",
        ChangeKind::Remapping => "re-mapping",
        ChangeKind::Layout => "layout",
        ChangeKind::Plan => "plan",
        ChangeKind::Cuts => "cuts",
    }
}

/// A layer's changes, those that save most first.
pub(super) struct LayerChanges<'a> {
    pub(super) name: &'a str,
    pub(super) changes: Vec<&'a Change>,
}

pub(super) fn saved(changes: &[&Change]) -> i64 {
    changes.iter().map(|change| change.saved).sum()
}

/// Groups the changes by layer. The layers that save most come first.
pub(super) fn layers(tuning: &Tuning) -> Vec<LayerChanges<'_>> {
    let mut changes: Vec<_> = tuning.changes.iter().collect();
    changes.sort_by_key(|change| (&change.layer, Reverse(change.saved.abs())));
    let layers = changes.chunk_by(|a, b| a.layer == b.layer).map(|changes| LayerChanges {
        name: if changes[0].layer.is_empty() { "In no named layer" } else { &changes[0].layer },
        changes: changes.to_vec(),
    });
    let mut layers: Vec<_> = layers.collect();
    layers.sort_by_key(|layer| Reverse(saved(&layer.changes)));
    layers
}

/// Says where the cycles that are left go, and how few there could be.
pub(super) fn remainder(
    Tuning { after, lower_bound: bound, objective, .. }: &Tuning,
) -> Option<String> {
    if *objective != Objective::Cycles || bound.cycles == 0 {
        return None;
    }
    let totals = &after.totals;
    let products = after.ops.iter().filter(|op| op.counts.macs > 0);
    let products: u64 = products.map(|op| op.counts.compute_cycles - op.counts.copy_cycles).sum();
    let others = totals.compute_cycles - totals.copy_cycles - products;
    let shares =
        [products, others, totals.copy_cycles, totals.exchange_cycles + totals.sync_cycles];
    let [products, others, copies, exchange] = shares.map(|cycles| percent(cycles, totals.cycles));
    Some(format!(
        "The lower bound is {} cycles: {} for the products at the matrix unit's peak rate, and {} for the \
         other ops to write their results. The tuned run takes {} that. Of its cycles, products take \
         {products}, other kernels {others}, on-tile copies {copies}, and exchange and sync {exchange}.",
        count(bound.cycles),
        count(bound.product_cycles),
        count(bound.byte_cycles),
        ratio(after.schedule.elapsed_cycles, bound.cycles),
    ))
}

fn before_and_after(Tuning { before, after, .. }: &Tuning) -> String {
    let mut table = Table::new(["", ">Before", ">After", ">Ratio"]);
    let old = Figures::of(before);
    let new = Figures::of(after);
    let overlaps =
        [before, after].iter().any(|run| run.schedule.elapsed_cycles < run.totals.cycles);
    let exchange =
        if overlaps { "Exchange and sync, over all IPUs" } else { "  exchange and sync" };
    for (name, old, new) in [
        ("Estimated cycles", old.cycles, new.cycles),
        (exchange, old.exchange_and_sync_cycles, new.exchange_and_sync_cycles),
        ("Bytes received", before.totals.bytes_received, after.totals.bytes_received),
        ("Peak tile bytes", old.max_tile_bytes, new.max_tile_bytes),
    ] {
        table.row([name, &count(old), &count(new), &ratio(new, old)]);
    }
    if !before.memory.fits {
        table.row(["Fits", "no", if after.memory.fits { "yes" } else { "no" }]);
    }

    table.to_string()
}

fn changes(tuning: &Tuning) -> String {
    if tuning.changes.is_empty() {
        return wrapped(NO_CHANGE, "");
    }
    let mut sizes: Vec<_> = tuning.changes.iter().map(|change| change.saved.abs()).collect();
    sizes.sort_unstable_by_key(|&size| Reverse(size));
    let is_shown =
        |change: &&Change| sizes.get(MAX_CHANGES).is_none_or(|&size| change.saved.abs() > size);
    let layers = layers(tuning);
    let unit = format!(">{}", unit(tuning.objective));
    let is_grouped = tuning.changes.iter().any(|change| !change.layer.is_empty());
    let indent = if is_grouped { "  " } else { "" };
    let mut table = Table::new(["Change", "Of", "=To", &unit]);
    let mut hidden = Vec::new();
    for LayerChanges { name, changes } in &layers {
        let (shown, rest): (Vec<&Change>, Vec<_>) = changes.iter().copied().partition(is_shown);
        if is_grouped && !shown.is_empty() {
            let row = if changes[0].layer.is_empty() { ["Elsewhere", ""] } else { ["In", name] };
            table.row([row[0], row[1], "", &signed(saved(changes))]);
        }
        for change in &shown {
            let subject =
                change.subject.strip_prefix(&format!("{name}/")).unwrap_or(&change.subject);
            let mut kind = format!("{indent}{}", kind(change));
            if change.names.len() > 1 {
                kind += &format!(" ×{}", change.names.len());
            }
            table.row([&kind, &format!("{indent}{subject}"), &change.to, &signed(change.saved)]);
        }
        if shown.is_empty() {
            hidden.extend(rest);
        } else if !rest.is_empty() {
            table.row([
                &format!("{indent}{} more", count(rest.len())),
                "",
                "",
                &signed(saved(&rest)),
            ]);
        }
    }
    if !hidden.is_empty() {
        table.row([
            &format!("{} more", count(hidden.len())),
            "in other layers",
            "",
            &signed(saved(&hidden)),
        ]);
    }
    table.to_string()
}

fn trade(Tuning { frontier, .. }: &Tuning) -> String {
    if frontier.len() < 2 {
        return String::new();
    }
    let mut table = Table::new(["Cycles against memory", ">Cycles", ">Peak tile bytes"]);
    let shown = frontier.len().min(MAX_POINTS);
    for point in 0..shown {
        let figures = frontier[point * (frontier.len() - 1) / (shown - 1)];
        let name = if point == 0 {
            "  the fastest"
        } else if point + 1 == shown {
            "  the smallest"
        } else {
            ""
        };
        table.row([name, &count(figures.cycles), &count(figures.max_tile_bytes)]);
    }
    table.to_string()
}
