//! What every form of the report says.

use std::collections::HashMap;
use std::path::Path;

use super::rows::Rows;
use crate::error::Error;
use crate::gate::{Change, Effect, Level, Standing, Suite, Verdict};
use crate::profile::ResidentKind;
use crate::report::format::{count, counted, for_a_shell, shortened};

/// The lines for one kind of change are cut here. JSON has them whole.
const MOST_OF_A_KIND: usize = 6;
/// So many equal changes share a line.
const FEWEST_JOINED: usize = 3;
/// The ops that replace others may be a whole network.
const WIDEST_VALUE: usize = 120;

/// Said of a baseline that belongs to no case.
pub(super) const ORPHANED: &str =
    "its scenario or model is gone; restore that file, or delete this baseline";

/// Sets off a user's text, so that it stays text in the report's form.
pub(super) type Quote = fn(&str) -> String;

pub(super) fn backticks(text: &str) -> String {
    format!("`{text}`")
}

/// A verdict in words.
pub(super) struct Account {
    /// Each reason for a failure, or else how the case passed.
    pub(super) headline: String,
    /// What changed besides the figures.
    pub(super) causes: Vec<String>,
    pub(super) table: Rows,
    pub(super) remarks: Vec<String>,
}

impl Account {
    pub(super) fn of(verdict: &Verdict, quote: Quote) -> Self {
        let table = Rows::of(verdict);
        let mut remarks: Vec<_> = table.note.map(str::to_owned).into_iter().collect();
        remarks.extend(disclaimer(verdict));
        remarks.extend(memory(verdict, quote));
        remarks.extend(verdict.overruns.iter().map(|overrun| {
            let place = overrun.op.as_ref().map(|op| format!(" of op {}", quote(op)));
            let most = overrun.largest_op.as_ref().map(|op| format!(" Op {} has most.", quote(op)));
            format!(
                "Over budget: {}{} is {}, and may be {}.{}",
                overrun.figure,
                place.unwrap_or_default(),
                count(overrun.now),
                count(overrun.ceiling),
                most.unwrap_or_default()
            )
        }));
        remarks.extend(advice(verdict, quote));
        Self {
            headline: headline(verdict, quote),
            causes: causes(&verdict.changes, quote),
            table,
            remarks,
        }
    }
}

/// Where a run got worse: the op that gained most cycles, and how many more there are.
fn blame(verdict: &Verdict, quote: Quote) -> String {
    let worse =
        verdict.differences.iter().filter(|it| matches!(it.effect, Effect::Worse | Effect::Rose));
    let mut ops: Vec<&String> = worse.filter_map(|it| it.op.as_ref()).collect();
    ops.dedup();
    let Some((&first, others)) = ops.split_first() else { return String::new() };
    let is_new = (verdict.changes.iter())
        .any(|it| it.what == Change::OP && it.was.is_none() && it.name.as_ref() == Some(first));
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
    let parts = [
        (!verdict.memory.fits, "does not fit in tile memory"),
        (!verdict.overruns.is_empty(), "over budget"),
        (verdict.passed() || is_news, standing),
    ];
    parts.iter().filter(|part| part.0).map(|part| part.1).collect::<Vec<_>>().join("; ")
}

/// Says that a table of figures from unlike runs is no judgement.
fn disclaimer(verdict: &Verdict) -> Option<String> {
    let basis = match verdict.standing {
        Standing::OtherCostModel => "cost model",
        Standing::OtherTarget => "target",
        _ => return None,
    };
    Some(if verdict.differences.is_empty() {
        "No checked figure moved.".to_owned()
    } else {
        format!("The {basis} changed, so these moves are not blamed on your model.")
    })
}

/// Memory is not counted by op, so the op to look at is the one that runs at the peak.
fn memory(verdict: &Verdict, quote: Quote) -> Option<String> {
    const PEAK: &str = "max_tile_bytes";
    let rose = verdict.differences.iter().any(|it| it.figure == PEAK && it.effect == Effect::Worse);
    let is_over = verdict.overruns.iter().any(|overrun| overrun.figure == PEAK);
    let peak = &verdict.memory.peak;
    (rose || is_over || !verdict.memory.fits).then(|| {
        let during = peak.op.as_ref().map(|op| format!(" during op {}", quote(op)));
        let largest = verdict
            .memory
            .peak
            .largest
            .iter()
            .find(|it| it.kind == ResidentKind::Variable)
            .map(|it| format!("; besides the reserve, {} is largest", quote(&it.name)));
        format!(
            "Tile {} needs {} of its {} bytes{}{}.",
            peak.tile,
            count(verdict.memory.max_tile_bytes),
            count(verdict.tile_bytes),
            during.unwrap_or_default(),
            largest.unwrap_or_default()
        )
    })
}

fn causes(changes: &[Change], quote: Quote) -> Vec<String> {
    let mut lines = Vec::new();
    for kind in changes.chunk_by(|a, b| a.what == b.what) {
        if kind[0].what == Change::RENAMED {
            let [was, now] =
                [&kind[0].was, &kind[0].now].map(|it| quote(it.as_deref().unwrap_or("")));
            lines.push(match kind.len() {
                1 => format!("Renamed: op {was}, to {now}."),
                ops => format!("Renamed: {} ops, such as {was} to {now}.", count(ops)),
            });
            continue;
        }
        if kind[0].what == Change::SHIFTED {
            let inputs = counted(kind.len(), "input");
            lines.push(format!("Shifted to other tiles: the default layout of {inputs}."));
            continue;
        }
        let mut alike = HashMap::<_, usize>::new();
        kind.iter().for_each(|it| *alike.entry((&it.was, &it.now)).or_default() += 1);
        let mut joined: Vec<_> = kind
            .iter()
            .filter_map(|it| match alike.get_mut(&(&it.was, &it.now))? {
                0 => None,
                1..FEWEST_JOINED => Some((it, 1)),
                many => Some((it, std::mem::take(many))),
            })
            .collect();
        let hidden: usize = joined.drain(joined.len().min(MOST_OF_A_KIND)..).map(|it| it.1).sum();
        lines.extend(joined.into_iter().map(|(first, all)| change(first, all - 1, quote)));
        if hidden > 0 {
            let more = counted(hidden, "more change");
            lines.push(format!("Not shown: {more} of that kind, which `--json` lists."));
        }
    }
    lines
}

fn change(change: &Change, others: usize, quote: Quote) -> String {
    let name = change.name.as_ref().map(|name| format!(" {}", quote(name)));
    let more = (others > 0).then(|| format!(" and {}", counted(others, "other")));
    let subject =
        format!("{}{}{}", change.what, name.unwrap_or_default(), more.unwrap_or_default());
    let (is, was_verb) = if others > 0 { ("are", "were") } else { ("is", "was") };
    let value = |text: &Option<String>| text.as_ref().map(|it| quote(&shortened(it, WIDEST_VALUE)));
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
        format!("{purpose} record {} with `Gate::update`.", quote(&baseline.to_string_lossy()))
    })
}

/// The error, which may be about another file, with the case that led to it.
pub(crate) fn error_message(case: &Path, error: &Error) -> String {
    let case = case.display().to_string();
    let message = error.to_string();
    if message.starts_with(&case) { message } else { format!("{case}: {message}") }
}

pub(super) fn passed_over(suite: &Suite, quote: Quote) -> impl Iterator<Item = String> {
    suite.only_included.iter().map(move |path| {
        let path = quote(&path.to_string_lossy());
        format!("Passed over {path}, which another scenario includes and which has no baseline.")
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
    let shows_figures = verdicts.any(|it| !it.differences.is_empty() || !it.overruns.is_empty());
    shows_figures.then_some("Cycles are estimates.")
}
