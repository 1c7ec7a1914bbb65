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

/// A deployment that does not fit is named if it has this many times the best rate.
const NOTABLY_FASTER: f64 = 1.001;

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
            let cause = if self.profile.has_room_for_weights() {
                ""
            } else {
                ", since the weights alone are more than these IPUs hold"
            };
            return format!(
                "Nothing that was tried fits{cause}. The nearest miss has these options:"
            );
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
        table.row(["Peak tile bytes", &count(peak), &full]);
        format!("{table}{}", wrapped(&format!("A run takes {}.", samples::product(profile)), ""))
    }

    /// The runners-up, the fastest with memory to spare, and the faster deployment that comes nearest to fitting.
    pub(crate) fn losers(&self) -> Vec<Loser> {
        let best = self.profile.schedule.samples_per_second;
        let slower =
            |rate: f64| format!("It is {:.1}% slower.", 100.0 * (1.0 - rate / best).max(0.0));
        let mut losers = Vec::new();
        for other in &self.runners_up {
            let mut why = slower(other.profile.schedule.samples_per_second);
            let reason = reasons::why(&self.profile, &other.profile, Ranking::Samples);
            if !reason.is_empty() {
                why += &format!(" The answer {reason}.");
            }
            losers.push(Loser { options: typed(&other.options), why });
        }
        let safe_bytes = self.profile.safe_tile_bytes();
        let safe = self.tried.iter().filter(|tried| tried.max_tile_bytes <= safe_bytes);
        let safest = safe.max_by(|a, b| a.samples_per_second.total_cmp(&b.samples_per_second));
        if let Some(safe) = safest.filter(|_| self.profile.memory.max_tile_bytes > safe_bytes) {
            let options = typed(&safe.options);
            if losers.iter().all(|loser| loser.options != options) {
                losers
                    .push(Loser { options: options.clone(), why: slower(safe.samples_per_second) });
            }
            for loser in losers.iter_mut().filter(|loser| loser.options == options) {
                loser.why += " Of those that leave 7% of a tile free, it is the fastest.";
            }
        }
        let is_faster =
            |tried: &&Tried| !tried.fits && tried.samples_per_second > NOTABLY_FASTER * best;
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
        if self.value.is_some()
            && self.profile.schedule.stages.len() > 1
            && settings.pipeline.is_none()
        {
            text += " The stages take turns; with `--pipeline M` they would work at once.";
        }
        text
    }
}
