//! What every form of the report says.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::rows::FigureTable;
use crate::error::Error;
use crate::gate::{Effect, Level, ModelChange, Standing, Suite, Verdict};
use crate::names::for_a_shell;
use crate::profile::ResidentKind;
use crate::report::format::{count, counted, shortened};

/// The lines for one kind of change are cut here. JSON has them whole.
const MOST_OF_A_KIND: usize = 6;
/// Equal changes share a line if there are at least this many.
const FEWEST_JOINED: usize = 3;
/// Values are cut to this width, since the ops that replace others may be a whole network.
const WIDEST_VALUE: usize = 120;

/// This is said of a baseline that belongs to no case.
pub(super) const ORPHANED: &str =
    "its scenario or model is gone; restore that file, or delete this baseline";

/// Sets off a user's text, so that it stays text in the report's form.
pub(super) type Quote = fn(&str) -> String;

pub(super) fn backticks(text: &str) -> String {
    format!("`{text}`")
}

/// A verdict in words.
pub(super) struct VerdictText {
    /// Each reason for a failure, or else how the case passed.
    pub(super) headline: String,
    /// What changed besides the figures.
    pub(super) causes: Vec<String>,
    pub(super) table: FigureTable,
    pub(super) remarks: Vec<String>,
}

impl VerdictText {
    pub(super) fn of(verdict: &Verdict, quote: Quote) -> Self {
        let table = FigureTable::of(verdict);
        let mut remarks: Vec<_> = table.note.map(str::to_owned).into_iter().collect();
        remarks.extend(disclaimer(verdict));
        if verdict.changes.iter().any(|change| change.what == ModelChange::SAMPLES) {
            remarks.push(
                "wall_cycles and host_bytes are scaled to the baseline's number of samples."
                    .to_owned(),
            );
        }
        remarks.extend(memory(verdict, quote));
        for overrun in &verdict.overruns {
            let place = overrun.op.as_ref().map(|op| format!(" of op {}", quote(op)));
            let most = overrun
                .largest_op
                .as_ref()
                .map(|op| format!("  The largest part is in op {}.", quote(op)));
            remarks.push(format!(
                "Over budget: {}{} is {}, and its ceiling is {}.{}",
                overrun.figure,
                place.unwrap_or_default(),
                count(overrun.now),
                count(overrun.ceiling),
                most.unwrap_or_default()
            ));
        }
        remarks.extend(advice(verdict, quote));
        Self {
            headline: headline(verdict, quote),
            causes: causes(&verdict.changes, quote),
            table,
            remarks,
        }
    }
}

/// Says where a run got worse: the op that gained most cycles, and how many more there are.
fn blame(verdict: &Verdict, quote: Quote) -> String {
    let worse = verdict
        .differences
        .iter()
        .filter(|difference| matches!(difference.effect, Effect::Worse | Effect::Rose));
    let mut ops: Vec<&String> = worse.filter_map(|difference| difference.op.as_ref()).collect();
    ops.dedup();
    let Some((&first, others)) = ops.split_first() else { return String::new() };
    let is_new = verdict.changes.iter().any(|change| {
        change.what == ModelChange::OP
            && change.was.is_none()
            && change.name.as_ref() == Some(first)
    });
    let op = format!("{}op {}", if is_new { "the new " } else { "" }, quote(first));
    match others.len() {
        _ if verdict.level == Level::Totals => format!(" in total, and most in {op}"),
        0 => format!(" in {op}"),
        others => format!(" in {op} and {}", counted(others, "other")),
    }
}

fn headline(verdict: &Verdict, quote: Quote) -> String {
    let standing = match verdict.standing {
        Standing::Worse => &format!("worse than its baseline{}", blame(verdict, quote)),
        Standing::NotCompared if verdict.has_budget => "within its budget",
        Standing::NotCompared => "fits in tile memory, and has no budget",
        Standing::Same if verdict.differences.is_empty() => "matches its baseline",
        Standing::Same => "matches its baseline in total",
        Standing::Recorded => "baseline recorded",
        Standing::Better => "better than its baseline",
        Standing::Tolerated => "above its baseline, within the tolerance",
        Standing::Inexact => "differs from its baseline, and the check is exact",
        Standing::Missing => "has no baseline",
        Standing::OtherCostModel => "its baseline is from another cost model",
        Standing::OtherTarget => "its baseline is for another target",
    };
    let is_news = !verdict.standing.passes() || verdict.standing == Standing::Recorded;
    let mut parts = Vec::new();
    if !verdict.memory.fits {
        parts.push("does not fit in tile memory");
    }
    if !verdict.overruns.is_empty() {
        parts.push("over budget");
    }
    if verdict.passed() || is_news {
        parts.push(standing);
    }
    parts.join("; ")
}

/// Says that a table of figures from unlike runs is no judgement.
fn disclaimer(verdict: &Verdict) -> Option<String> {
    let basis = match verdict.standing {
        Standing::OtherCostModel => "cost model",
        Standing::OtherTarget => "target",
        _ => return None,
    };
    Some(if verdict.differences.is_empty() {
        "No checked figure changed.".to_owned()
    } else {
        format!("The {basis} changed, so these differences are not blamed on your model.")
    })
}

/// Memory is not counted by op, so the op to look at is the one that runs at the peak.
fn memory(verdict: &Verdict, quote: Quote) -> Option<String> {
    const PEAK: &str = "max_tile_bytes";
    let rose = verdict
        .differences
        .iter()
        .any(|difference| difference.figure == PEAK && difference.effect == Effect::Worse);
    let is_over = verdict.overruns.iter().any(|overrun| overrun.figure == PEAK);
    if !rose && !is_over && verdict.memory.fits {
        return None;
    }
    let peak = &verdict.memory.peak;
    let during = peak.op.as_ref().map(|op| format!(" during op {}", quote(op)));
    let largest = peak.largest.iter().find(|resident| resident.kind == ResidentKind::Variable);
    let largest = largest
        .map(|largest| format!("; besides the reserve, {} is largest", quote(&largest.name)));
    Some(format!(
        "Tile {} needs {} of its {} bytes{}{}.",
        peak.tile,
        count(verdict.memory.max_tile_bytes),
        count(verdict.tile_bytes),
        during.unwrap_or_default(),
        largest.unwrap_or_default()
    ))
}

/// Changes from one value to one other, which share a line.
struct EqualChanges<'a> {
    first: &'a ModelChange,
    count: usize,
}

fn join_equal(changes: &[ModelChange]) -> Vec<EqualChanges<'_>> {
    let mut counts = HashMap::<_, usize>::new();
    for change in changes {
        *counts.entry((&change.was, &change.now)).or_default() += 1;
    }
    let mut seen = HashSet::new();
    let mut joined = Vec::new();
    for change in changes {
        let values = (&change.was, &change.now);
        let count = counts[&values];
        if count < FEWEST_JOINED {
            joined.push(EqualChanges { first: change, count: 1 });
        } else if seen.insert(values) {
            joined.push(EqualChanges { first: change, count });
        }
    }
    joined
}

fn causes(changes: &[ModelChange], quote: Quote) -> Vec<String> {
    let mut lines = Vec::new();
    for kind in changes.chunk_by(|a, b| a.what == b.what) {
        if kind[0].what == ModelChange::RENAMED {
            let was = quote(kind[0].was.as_deref().unwrap_or(""));
            let now = quote(kind[0].now.as_deref().unwrap_or(""));
            lines.push(match kind.len() {
                1 => format!("Renamed: op {was}, to {now}."),
                ops => format!("Renamed: {} ops, such as {was} to {now}.", count(ops)),
            });
            continue;
        }
        if kind[0].what == ModelChange::SHIFTED {
            let inputs = counted(kind.len(), "input");
            lines.push(format!(
                "Shifted: the default layout of {inputs} now starts on another tile."
            ));
            continue;
        }
        let mut joined = join_equal(kind);
        let hidden: usize =
            joined.drain(joined.len().min(MOST_OF_A_KIND)..).map(|equal| equal.count).sum();
        lines.extend(joined.iter().map(|equal| change(equal.first, equal.count - 1, quote)));
        if hidden > 0 {
            let more = counted(hidden, "more change");
            lines.push(format!("Not shown: {more} of that kind, which `--json` lists."));
        }
    }
    lines
}

fn change(change: &ModelChange, others: usize, quote: Quote) -> String {
    let name = change.name.as_ref().map(|name| format!(" {}", quote(name)));
    let more = (others > 0).then(|| format!(" and {}", counted(others, "other")));
    let subject =
        format!("{}{}{}", change.what, name.unwrap_or_default(), more.unwrap_or_default());
    let is = if others > 0 { "are" } else { "is" };
    let was_verb = if others > 0 { "were" } else { "was" };
    let value =
        |text: &Option<String>| text.as_ref().map(|text| quote(&shortened(text, WIDEST_VALUE)));
    match (value(&change.was), value(&change.now)) {
        (Some(was), Some(now)) => format!("Changed: {subject}, from {was} to {now}."),
        (Some(was), None) => format!("Gone: {subject}, which {was_verb} {was}."),
        (None, now) => format!("New: {subject}, which {is} {}.", now.unwrap_or_default()),
    }
}

fn advice(verdict: &Verdict, quote: Quote) -> Option<String> {
    let purpose = match verdict.standing {
        Standing::NotCompared | Standing::Same | Standing::Recorded | Standing::Tolerated => {
            return None;
        }
        Standing::Better => "To keep the gain,",
        Standing::Worse | Standing::Inexact => "If this is intended,",
        Standing::Missing => "To start from the present figures,",
        Standing::OtherCostModel | Standing::OtherTarget => "To judge later changes,",
    };
    let baseline = verdict.baseline.as_ref()?;
    Some(if verdict.is_from_files {
        let command =
            format!("ipusim check --update {}", for_a_shell(&verdict.path.to_string_lossy()));
        format!("{purpose} record it: {}", quote(&command))
    } else {
        format!(
            "{purpose} record {} by checking with `update` on.",
            quote(&baseline.to_string_lossy())
        )
    })
}

/// Words an error, which may be about another file, with the case that led to it.
pub(crate) fn error_message(case: &Path, error: &Error) -> String {
    let case = case.display().to_string();
    let message = error.to_string();
    if message.starts_with(&case) { message } else { format!("{case}: {message}") }
}

pub(super) fn passed_over(suite: &Suite, quote: Quote) -> impl Iterator<Item = String> {
    suite.only_included.iter().map(move |path| {
        let path = quote(&path.to_string_lossy());
        format!("Skipped {path}, which another scenario includes and which has no baseline.")
    })
}

pub(super) fn tally(suite: &Suite) -> String {
    let errors = (suite.errors() > 0).then(|| format!(", {} not checked", count(suite.errors())));
    let passed = count(suite.passes());
    let failed = count(suite.failed());
    format!("{passed} passed, {failed} failed{}", errors.unwrap_or_default())
}

pub(super) fn estimates_note(suite: &Suite) -> Option<&'static str> {
    let mut verdicts = suite.cases.iter().flat_map(|case| &case.outcome);
    let shows_figures =
        verdicts.any(|verdict| !verdict.differences.is_empty() || !verdict.overruns.is_empty());
    shows_figures.then_some("Cycles are estimates.")
}
