//! What `ipusim generate` found, in words.

use std::fmt;

use super::format::{bytes, count, counted, duration, percent, wrapped};
use super::phrases::{heading, notes};
use super::schedule::samples;
use super::summary::out_of_memory;
use super::table::Table;
use crate::profile::{By, Profile};
use crate::simulation::Generation;

/// The kinds of op that are listed for a decoding step.
const MAX_KINDS: usize = 4;
/// The sequences whose tokens are listed. The JSON has them all.
const MAX_SEQUENCES: usize = 16;

pub(crate) const UNCHECKED: &str =
    "These are estimates. No timing of a whole language model on an IPU has checked them.";

/// A figure with its name, and some words on it.
pub(crate) struct Headline {
    pub(crate) name: &'static str,
    pub(crate) figure: String,
    pub(crate) remark: String,
}

impl Generation {
    pub(crate) fn setting(&self) -> String {
        format!(
            "{} at once, each with a prompt of {} and a context of {}.",
            counted(self.decode.schedule.samples, "sequence"),
            counted(self.prompt, "token"),
            count(self.decode.settings.context.unwrap_or(0))
        )
    }

    pub(crate) fn headlines(&self) -> [Headline; 3] {
        let Self { prefill, decode, .. } = self;
        let clock = decode.target.clock_hz;
        let tile_bytes = decode.target.tile_bytes;
        [
            Headline {
                name: "Time to the first token",
                figure: duration(prefill.schedule.wall_cycles, clock),
                remark: format!("{} with the host", counted(prefill.schedule.wall_cycles, "cycle")),
            },
            Headline {
                name: "Tokens a second",
                figure: samples::rate(decode),
                remark: format!(
                    "{} a step, with the host",
                    duration(decode.schedule.wall_cycles, clock)
                ),
            },
            Headline {
                name: "Fullest tile",
                figure: bytes(self.max_tile_bytes),
                remark: format!(
                    "{} of {}, with the code of both passes",
                    percent(self.max_tile_bytes, tile_bytes),
                    bytes(tile_bytes)
                ),
            },
        ]
    }

    /// The pass that needs more memory.
    pub(crate) fn fuller(&self) -> (usize, &Profile) {
        if self.prefill.memory.max_tile_bytes > self.decode.memory.max_tile_bytes {
            (0, &self.prefill)
        } else {
            (1, &self.decode)
        }
    }

    fn overflow(&self) -> String {
        if self.fits {
            return String::new();
        }
        let (nth, profile) = self.fuller();
        let pass = ["The prompt's pass", "A decoding step"][nth];
        match out_of_memory(profile) {
            Some(text) => format!("{pass} does not fit.\n{text}"),
            None => {
                "Out of memory: each pass fits alone, but not beside the other's code.\n".to_owned()
            }
        }
    }

    fn passes_table(&self) -> String {
        let mut table = Table::new([
            "Pass",
            ">Cycles",
            ">Compute",
            ">Exchange",
            ">Streaming",
            ">Host",
            ">Peak tile",
        ]);
        for (name, profile) in [("prompt", &self.prefill), ("decoding step", &self.decode)] {
            let Profile { totals, schedule, memory, .. } = profile;
            let share = |cycles| percent(cycles, totals.cycles);
            table.row([
                name,
                &count(schedule.elapsed_cycles),
                &share(totals.compute_cycles),
                &share(totals.exchange_cycles - totals.stream_cycles + totals.sync_cycles),
                &share(totals.stream_cycles),
                &format!("+{}", count(schedule.wall_cycles - schedule.elapsed_cycles)),
                &bytes(memory.max_tile_bytes),
            ]);
        }
        let kinds = self.decode.grouped(By::Type).into_iter().take(MAX_KINDS);
        let kinds: Vec<_> = kinds
            .map(|kind| {
                format!("{} {}", kind.name, percent(kind.counts.cycles, self.decode.totals.cycles))
            })
            .collect();
        format!(
            "{table}{}",
            wrapped(&format!("A decoding step's cycles go to {}.", kinds.join(", ")), "")
        )
    }

    fn new_tokens(&self) -> String {
        let Some(rows) = &self.tokens else { return String::new() };
        let mut text = "New tokens\n".to_owned();
        for row in rows.iter().take(MAX_SEQUENCES) {
            let tokens: Vec<_> = row.iter().map(i64::to_string).collect();
            text += &wrapped(&format!("  {}", tokens.join(" ")), "    ");
        }
        if rows.len() > MAX_SEQUENCES {
            text += &format!("  ({} more)\n", count(rows.len() - MAX_SEQUENCES));
        }
        text
    }
}

impl fmt::Display for Generation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let title = self.passes[0].simulation().path.display().to_string();
        let mut headlines = Table::new(["", ">", ""]);
        for Headline { name, figure, remark } in self.headlines() {
            headlines.row([name, &figure, &remark]);
        }
        let sections = [
            heading(&title, &self.decode) + &wrapped(&self.setting(), ""),
            headlines.to_string(),
            self.passes_table(),
            self.new_tokens(),
            self.overflow(),
            notes(&self.decode.notes) + &wrapped(UNCHECKED, ""),
        ];
        let sections: Vec<_> = sections.into_iter().filter(|section| !section.is_empty()).collect();
        f.write_str(&sections.join("\n"))
    }
}
