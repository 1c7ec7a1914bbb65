//! The result of a search as text.

use super::format::{bytes, count, counted, ratio, wrapped};
use super::summary::{machine, notes, out_of_memory};
use super::table::Table;
use crate::tune::{Figures, Kind, Objective, Tuning};

/// How many points of the trade between cycles and memory are shown.
const MAX_POINTS: usize = 6;

pub(crate) fn text(title: &str, tuning: &Tuning) -> String {
    let heading = wrapped(&format!("{title} on {}", machine(&tuning.before.target)), "  ");
    let ending = format!(
        "The search stopped after {}: {}.",
        counted(tuning.evaluated, "evaluation"),
        tuning.stopped
    );
    let sections = [
        heading,
        before_and_after(tuning),
        changes(tuning),
        trade(tuning),
        out_of_memory(&tuning.after).unwrap_or_default(),
        wrapped(&ending, "") + &notes(&tuning.after.notes),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

fn before_and_after(Tuning { before, after, .. }: &Tuning) -> String {
    let mut table = Table::new(["", ">Before", ">After", ">Ratio"]);
    let (old, new) = (Figures::of(before), Figures::of(after));
    let overlaps = [before, after].iter().any(|it| it.schedule.elapsed_cycles < it.totals.cycles);
    let exchange =
        if overlaps { "Exchange and sync, over all IPUs" } else { "  exchange and sync" };
    for (name, old, new) in [
        ("Estimated cycles", old.cycles, new.cycles),
        (exchange, old.exchange_cycles, new.exchange_cycles),
        ("Bytes received", before.totals.bytes_received, after.totals.bytes_received),
        ("Peak tile bytes", old.max_tile_bytes, new.max_tile_bytes),
    ] {
        table.row([name, &count(old), &count(new), &ratio(new, old)]);
    }
    table.to_string()
}

fn changes(tuning: &Tuning) -> String {
    if tuning.changes.is_empty() {
        return "Nothing that was tried does better than the settings as they are.\n".to_owned();
    }
    let unit = match tuning.objective {
        Objective::Cycles => ">Cycles saved",
        Objective::Exchange => ">Exchange cycles saved",
        Objective::Memory => ">Bytes saved",
    };
    let mut table = Table::new(["Change", "Of", "From", "To", unit]);
    let figure = |figures: &Figures| tuning.objective.figure(figures);
    let start = figure(&Figures::of(&tuning.before));
    let (mut previous, mut after_algorithms) = (start, start);
    for change in &tuning.changes {
        let kind = match change.kind {
            Kind::Algorithm => "algorithm",
            Kind::Remapping => "re-mapping",
            Kind::Layout => "layout",
        };
        let now = figure(&change.figures);
        let saved =
            format!("{}{}", if now > previous { "-" } else { "" }, count(now.abs_diff(previous)));
        table.row([kind, &change.subject, &change.from, &change.to, &saved]);
        previous = now;
        after_algorithms = if change.kind == Kind::Algorithm { now } else { after_algorithms };
    }
    let gains = format!(
        "Each saving is on top of those above it. Algorithms save {}, and layouts {} of the rest.",
        saving(start, after_algorithms),
        saving(after_algorithms, previous)
    );
    format!("{table}{}", wrapped(&gains, ""))
}

fn saving(before: u64, after: u64) -> String {
    format!("{:.1}%", 100.0 * (before as f64 - after as f64) / before.max(1) as f64)
}

fn trade(Tuning { frontier, .. }: &Tuning) -> String {
    if frontier.len() < 2 {
        return "Nothing that was tried takes much less memory than the fastest result.\n"
            .to_owned();
    }
    let mut table = Table::new(["Cycles against memory", ">Cycles", ">Peak tile"]);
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
        table.row([name, &count(figures.cycles), &bytes(figures.max_tile_bytes)]);
    }
    table.to_string()
}
