//! What every form of the report says.

use std::path::Path;

use crate::error::Error;
use crate::gate::{Change, Difference, Effect, Standing, Suite, Verdict};
use crate::profile::ResidentKind;
use crate::report::format::{count, counted, ratio};

/// Lists are cut here, to suit a terminal or a comment. JSON has them whole.
const MOST_LISTED: usize = 24;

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
    /// The op if it is not the whole run, and then the figure, was, now and the change.
    pub(super) rows: Vec<(Option<String>, [String; 4])>,
    pub(super) remarks: Vec<String>,
}

impl Account {
    pub(super) fn of(verdict: &Verdict, quote: Quote) -> Self {
        let rows: Vec<_> = verdict.differences.iter().take(MOST_LISTED).map(row).collect();
        let mut remarks = Vec::from_iter(left_out(verdict.differences.len(), "difference"));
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
        remarks.extend(verdict.changes.iter().take(MOST_LISTED).map(|it| change(it, quote)));
        remarks.extend(left_out(verdict.changes.len(), "change"));
        remarks.extend(advice(verdict, quote));
        Self { headline: headline(verdict, quote), rows, remarks }
    }
}

fn headline(verdict: &Verdict, quote: Quote) -> String {
    let worse = verdict.differences.iter().filter(|it| it.effect == Effect::Worse);
    let mut worse_ops: Vec<&String> = worse.filter_map(|it| it.op.as_ref()).collect();
    worse_ops.dedup();
    let standing = match (verdict.standing, &worse_ops[..]) {
        (Standing::Worse, [op]) => &format!("worse than its baseline in op {}", quote(op)),
        (Standing::Worse, [op, others @ ..]) => {
            let others = counted(others.len(), "other");
            &format!("worse than its baseline in op {} and {others}", quote(op))
        }
        (Standing::Worse, []) => "worse than its baseline",
        (Standing::NotCompared, _) => "within its budget",
        (Standing::Same, _) => "matches its baseline",
        (Standing::Recorded, _) => "baseline recorded",
        (Standing::Better, _) => "better than its baseline",
        (Standing::Tolerated, _) => "above its baseline, within the tolerance",
        (Standing::Inexact, _) => "differs from its baseline, and the check is exact",
        (Standing::Missing, _) => "has no baseline",
        (Standing::OtherCostModel, _) => "its baseline is from another cost model",
        (Standing::OtherTarget, _) => "its baseline is for another target",
    };
    let is_news = !verdict.standing.passes() || verdict.standing == Standing::Recorded;
    let parts = [
        (!verdict.memory.fits, "does not fit in tile memory"),
        (!verdict.overruns.is_empty(), "over budget"),
        (verdict.passed() || is_news, standing),
    ];
    parts.iter().filter(|part| part.0).map(|part| part.1).collect::<Vec<_>>().join("; ")
}

fn row(difference: &Difference) -> (Option<String>, [String; 4]) {
    let &Difference { figure, was, now, effect, .. } = difference;
    let size = match 100.0 * (now as f64 - was as f64) / was as f64 {
        _ if was == 0 => "from zero".to_owned(),
        percent if percent >= 100.0 => ratio(now, was),
        percent if percent.abs() < 0.1 => format!("{:+}", i128::from(now) - i128::from(was)),
        percent => format!("{percent:+.1}%"),
    };
    let effect = match effect {
        Effect::Worse => "worse",
        Effect::Tolerated => "tolerated",
        Effect::Better => "better",
        Effect::Ungated => "differs",
        Effect::Unjudged => "moved",
    };
    let cells = [figure.to_owned(), count(was), count(now), format!("{effect}, {size}")];
    (difference.op.clone(), cells)
}

fn left_out(total: usize, noun: &str) -> Option<String> {
    let more = total.checked_sub(MOST_LISTED).filter(|&more| more > 0)?;
    Some(format!("Not shown: {}, which `--json` lists.", counted(more, noun)))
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

fn change(change: &Change, quote: Quote) -> String {
    let name = change.name.as_ref().map(|name| format!(" {}", quote(name)));
    let subject = format!("{}{}", change.what, name.unwrap_or_default());
    match (change.was.as_deref().map(quote), change.now.as_deref().map(quote)) {
        (Some(was), Some(now)) => format!("Changed: {subject}, from {was} to {now}."),
        (Some(was), None) => format!("Gone: {subject}, which was {was}."),
        (None, now) => format!("New: {subject}, which is {}.", now.unwrap_or_default()),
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
        let command = format!("ipusim check --update {}", shell_word(&verdict.path));
        format!("{purpose} record it: {}", quote(&command))
    } else {
        format!("{purpose} record {} with `Gate::update`.", quote(&baseline.to_string_lossy()))
    })
}

fn shell_word(path: &Path) -> String {
    let word = path.to_string_lossy();
    let is_plain = word.chars().all(|c| c.is_alphanumeric() || "/\\._-:".contains(c));
    if is_plain { word.into_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

/// The error, which may be about another file, with the case that led to it.
pub(crate) fn error_message(case: &Path, error: &Error) -> String {
    let (case, message) = (case.display().to_string(), error.to_string());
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
    let (passed, failed) = (count(suite.passed()), count(suite.failed()));
    format!("{passed} passed, {failed} failed{}", errors.unwrap_or_default())
}

pub(super) fn estimates_note(suite: &Suite) -> Option<&'static str> {
    let mut verdicts = suite.cases.iter().flat_map(|case| &case.outcome);
    let shows_figures = verdicts.any(|it| !it.differences.is_empty() || !it.overruns.is_empty());
    shows_figures.then_some("Cycles are estimates.")
}
