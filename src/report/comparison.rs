//! Several profiles side by side.

use std::collections::HashSet;
use std::fmt;

use serde::{Serialize, Serializer};

use super::algorithms::about;
use super::format::{bytes, count, duration, ratio, wrapped};
use super::phrases::{machine, notes};
use super::schedule::bubble::Bubble;
use super::schedule::samples::{self, Ranking, seconds, speed_up};
use super::table::Table;
use crate::names::keyword;
use crate::ops::algorithms_of;
use crate::profile::{FORMAT, Profile};
use crate::simulation::Simulation;

/// Past these, the values of the factors crowd the phases out of the table, and a factor's name is a note.
const MAX_LEVELS_WIDTH: usize = 32;
const MAX_HEADING_WIDTH: usize = 16;

/// A figure of a run, given also the first run.
type Cell = fn(&Profile, &Profile) -> String;

/// Runs that differ in some settings. It displays as the table of `ipusim compare`, and serialises to
/// that command's JSON. See [`Sweep`](crate::Sweep) for an example.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub(crate) title: String,
    pub(crate) factors: Vec<String>,
    pub(crate) runs: Vec<(Vec<String>, Profile)>,
    /// Of each run.
    pub(crate) simulations: Vec<Simulation>,
}

impl Serialize for Comparison {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Document<'a> {
            format: u32,
            factors: &'a [String],
            levels: Vec<&'a [String]>,
            runs: Vec<&'a Profile>,
        }
        let (levels, runs) = self.runs().unzip();
        Document { format: FORMAT, factors: &self.factors, levels, runs }.serialize(serializer)
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(&self.title))
    }
}

impl Comparison {
    /// What is varied, such as `tiles`, `model` or the name of a tensor.
    pub fn factors(&self) -> &[String] {
        &self.factors
    }

    /// Each run's value of every factor, and its profile.
    pub fn runs(&self) -> impl Iterator<Item = (&[String], &Profile)> {
        self.runs.iter().map(|run| (&run.0[..], &run.1))
    }

    /// The fastest of those that fit: by samples a second if their numbers differ, and else by time.
    pub fn best(&self) -> Option<(&[String], &Profile)> {
        self.runs().nth(self.best_place()?)
    }

    pub(crate) fn best_place(&self) -> Option<usize> {
        let ranking = Ranking::of(self.runs.iter().map(|run| &run.1));
        let fitting = (0..self.runs.len()).filter(|&at| self.runs[at].1.memory.fits);
        fitting.rev().max_by_key(|&at| ranking.merit(&self.runs[at].1))
    }

    /// What tells a run from the others.
    pub(crate) fn label(&self, run: usize) -> String {
        let each = self.factors.iter().zip(&self.runs[run].0);
        each.map(|(factor, level)| format!("{factor}={level}")).collect::<Vec<_>>().join(", ")
    }

    fn text(&self, title: &str) -> String {
        let Some((_, first)) = self.runs.first() else { return String::new() };
        let profiles = || self.runs.iter().map(|run| &run.1);
        let ranking = Ranking::of(profiles());
        let has_stages = profiles().any(|run| run.schedule.stages.len() > 1);
        let is_batched = profiles().any(|run| run.settings.is_batched());
        let by_samples = ranking == Ranking::Samples;
        // The phases of stages that overlap do not add up to the clock.
        let has_phases = !has_stages && !is_batched;
        let has_clocks = profiles().any(|run| run.target.clock_hz != first.target.clock_hz);
        // There is no room for the phases beside those columns.
        let widest = |at: usize| self.runs.iter().map(|run| run.0[at].len()).max().unwrap_or(0);
        let is_crowded = (0..self.factors.len()).map(widest).sum::<usize>() > MAX_LEVELS_WIDTH;
        let shows_phases = has_phases && !by_samples && !has_clocks && !is_crowded;
        let has_sizes = profiles().any(|run| run.target.total_tiles != first.target.total_tiles)
            && self.factors.iter().all(|it| !["tiles", "ipus", "target"].contains(&&**it));
        let columns: [(&str, bool, Cell); 14] = [
            (">Tiles", has_sizes, |run, _| count(run.target.total_tiles)),
            (">Cycles", true, |run, _| count(run.schedule.elapsed_cycles)),
            (">vs first", ranking == Ranking::Cycles, |run, first| {
                ratio(run.schedule.elapsed_cycles, first.schedule.elapsed_cycles)
            }),
            (">Time", has_clocks, |run, _| {
                duration(run.schedule.elapsed_cycles, run.target.clock_hz)
            }),
            (">vs first", ranking == Ranking::Time, |run, first| {
                let [run, first] = [run, first].map(|it| (seconds(it) * 1e12) as u64);
                ratio(run, first)
            }),
            (">Cycles/sample", by_samples, |run, _| count(samples::cycles_a_sample(run))),
            (">Samples/s", by_samples, |run, _| samples::rate(run)),
            (">Speed-up", by_samples, speed_up),
            (">Bubble", has_stages, |run, _| {
                Bubble::of(run).map_or("-".to_owned(), |it| it.share(run))
            }),
            (">Compute", shows_phases, |run, _| count(run.totals.compute_cycles)),
            (">Exchange", shows_phases, |run, _| count(run.totals.exchange_cycles)),
            (">Sync", shows_phases, |run, _| count(run.totals.sync_cycles)),
            (">Received", true, |run, _| bytes(run.totals.bytes_received)),
            (">Peak tile", true, |run, _| bytes(run.memory.max_tile_bytes)),
        ];
        let columns: Vec<_> = columns.into_iter().filter(|column| column.1).collect();
        let headings = columns.iter().map(|column| column.0).chain([""]);
        // What must be typed is never cut short, so a long name stands under the table.
        let mut long = Vec::new();
        let factors: Vec<_> = self
            .factors
            .iter()
            .map(|name| match name.len() {
                0..=MAX_HEADING_WIDTH => name.clone(),
                _ => {
                    long.push(wrapped(&format!("({}) is `{name}`.", long.len() + 1), "  "));
                    format!("({})", long.len())
                }
            })
            .collect();
        let mut table = Table::new(factors.into_iter().chain(headings.map(str::to_owned)));

        let best = profiles().filter(|run| run.memory.fits).map(|run| ranking.merit(run)).max();
        for (levels, run) in &self.runs {
            let mark = match run.memory.fits {
                true if Some(ranking.merit(run)) == best && self.runs.len() > 1 => "*",
                true => "",
                false => "!",
            };
            let cells = columns.iter().map(|column| column.2(run, first));
            table.row(levels.iter().cloned().chain(cells).chain([mark.to_owned()]));
        }
        let is_one_machine = self.runs.iter().all(|run| run.1.target == first.target);
        let heading = if is_one_machine {
            format!("{title} on {}", machine(&first.target))
        } else {
            title.to_owned()
        };
        let mut legend = if has_phases {
            "Cycles are estimates.".to_owned()
        } else {
            "Cycles are estimates of the time on the chips.".to_owned()
        };
        if has_stages {
            legend += " The bubble is the idle share of IPU time.";
        }
        if by_samples {
            let batches = if is_batched { "micro-batches × replicas × " } else { "" };
            legend += &format!(
                " Figures for samples count the host's transfers, and the samples are {batches}those {}.",
                samples::source(first)
            );
        }
        if best.is_some() && self.runs.len() > 1 {
            legend += &format!(" * The {}.", ranking.best());
        }
        if self.runs.iter().any(|run| !run.1.memory.fits) {
            legend += " ! Does not fit in tile memory.";
        }
        format!(
            "{}\n{table}\n{}{}{}{}",
            wrapped(&heading, "  "),
            long.concat(),
            wrapped(&legend, ""),
            self.algorithms(),
            notes(&self.notes())
        )
    }

    /// Each once. One that only some runs have says how many.
    fn notes(&self) -> Vec<String> {
        let mut seen = HashSet::new();
        let all = self.runs.len();
        let distinct = self.runs.iter().flat_map(|run| &run.1.notes).filter(|&it| seen.insert(it));
        let worded = |note| match self.runs.iter().filter(|run| run.1.notes.contains(note)).count()
        {
            some if some < all => format!("in {some} of the {all} runs, {note}"),
            _ => note.clone(),
        };
        distinct.map(worded).collect()
    }

    /// A line on each algorithm that is compared.
    fn algorithms(&self) -> String {
        let ops = self.runs.iter().flat_map(|run| &run.1.ops);
        let is_level = |name: &str| {
            self.runs.iter().any(|run| run.0.iter().any(|level| keyword(level) == name))
        };
        let mut lines = Vec::new();
        for algorithm in
            ops.flat_map(|op| algorithms_of(&op.op_type)).filter(|a| is_level(a.name()))
        {
            let line = wrapped(&format!("{} is {}.", algorithm.name(), about(*algorithm)), "  ");
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
        lines.concat()
    }
}
