//! What `ipusim fit --fastest` found, as text.

use std::fmt;

use super::advice::typed;
use super::fit::early_end;
use super::format::{bytes, count, counted, percent, wrapped};
use super::phrases::{heading, notes};
use super::reasons;
use super::schedule::samples::{self, Ranking};
use super::summary::out_of_memory;
use super::table::Table;
use crate::tune::fit::{Fastest, Tried};

/// A deployment that lost.
pub(crate) struct Loser {
    pub(crate) options: String,
    /// A sentence or two.
    pub(crate) why: String,
}

impl fmt::Display for Fastest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = self.simulation.path.display().to_string();
        let sections = [
            heading(&title, &self.profile),
            wrapped(&self.verdict(), "") + &format!("  {}\n", typed(&self.options)),
            out_of_memory(&self.profile).unwrap_or_else(|| self.figures()),
            self.losers_text(),
            wrapped(&self.effort(), ""),
            notes(&self.profile.notes),
        ];
        let sections: Vec<_> = sections.into_iter().filter(|section| !section.is_empty()).collect();
        f.write_str(&sections.join("\n"))
    }
}

impl Fastest {
    /// It leads up to the options.
    pub(crate) fn verdict(&self) -> String {
        if self.value.is_none() {
            return "Nothing that was tried fits. The nearest miss has these options:".to_owned();
        }
        let schedule = &self.profile.schedule;
        let span = self.profile.target.full.stage_ipus;
        let of_each = if span > 1 { format!(" of {span} IPUs") } else { String::new() };
        format!(
            "The fastest deployment found has {}, {}with {}{of_each}:",
            counted(schedule.replicas, "replica"),
            if schedule.replicas > 1 { "each " } else { "" },
            counted(schedule.stages.len().max(1), "stage"),
        )
    }

    fn figures(&self) -> String {
        let profile = &self.profile;
        let tile_bytes = profile.target.tile_bytes;
        let peak = profile.memory.max_tile_bytes;
        let full = format!("{} of {}", percent(peak, tile_bytes), bytes(tile_bytes));
        let mut table = Table::new(["", ">", ""]);
        table.row(["Samples a second", &samples::rate(profile), "estimated, with the host"]);
        table.row([
            "Samples in a run",
            &count(profile.schedule.samples),
            &samples::product(profile),
        ]);
        table.row(["Peak tile bytes", &count(peak), &full]);
        table.to_string()
    }

    /// The runners-up, and the faster deployment that comes nearest to fitting.
    pub(crate) fn losers(&self) -> Vec<Loser> {
        let best = self.profile.schedule.samples_per_second;
        let mut losers = Vec::new();
        for other in &self.runners_up {
            let behind = 100.0 * (1.0 - other.profile.schedule.samples_per_second / best);
            let mut why = format!("It is {behind:.1}% slower.");
            let reason = reasons::why(&self.profile, &other.profile, Ranking::Samples);
            if !reason.is_empty() {
                why += &format!(" The fastest {reason}.");
            }
            losers.push(Loser { options: typed(&other.options), why });
        }
        let is_faster = |tried: &&Tried| !tried.fits && tried.samples_per_second > best;
        let nearest = self.tried.iter().filter(is_faster).min_by_key(|tried| tried.max_tile_bytes);
        if let Some(miss) = nearest
            && self.value.is_some()
        {
            let ahead = 100.0 * (miss.samples_per_second / best - 1.0);
            let excess = bytes(miss.max_tile_bytes - self.profile.target.tile_bytes);
            let why = format!("It would be {ahead:.1}% faster, but a tile is {excess} over.");
            losers.push(Loser { options: typed(&miss.options), why });
        }
        losers
    }

    fn losers_text(&self) -> String {
        let mut text = String::new();
        for Loser { options, why } in self.losers() {
            text += &format!("  {options}\n{}", wrapped(&format!("    {why}"), "    "));
        }
        if text.is_empty() { text } else { format!("These came next:\n{text}") }
    }

    pub(crate) fn effort(&self) -> String {
        let mut text = format!("The search took {}", counted(self.tried.len(), "cost-only run"));
        if self.ruled_out > 0 {
            text += &format!(", and bounds ruled out {} more", count(self.ruled_out));
        }
        text += &format!(".{}", early_end(self.cut_short));
        let settings = &self.profile.settings;
        if self.profile.schedule.stages.len() > 1 && settings.pipeline.is_none() {
            text += " The stages take turns; with `--pipeline M` they would work at once.";
        }
        text
    }
}
