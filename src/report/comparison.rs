//! Several profiles side by side.

use std::collections::HashSet;
use std::fmt;

use serde::{Serialize, Serializer};

use super::algorithms::about;
use super::format::{bytes, count, duration, ratio, wrapped};
use super::phrases::{machine, notes};
use super::schedule::bubble::Bubble;
use super::schedule::samples::{self, Ranking, speed_up, time_ratio};
use super::table::Table;
use crate::names::keyword;
use crate::ops::algorithms_of;
use crate::profile::{FORMAT, Profile};
use crate::simulation::Workload;

/// If the factors' values are wider than this together, the table has no room for the phases.
const MAX_LEVELS_WIDTH: usize = 32;
/// A factor with a longer name has a number for its heading, and a footnote.
const MAX_HEADING_WIDTH: usize = 16;

struct FigureColumn {
    heading: &'static str,
    /// This words a run's figure. It is given the run, and then the first run.
    cell: fn(&Profile, &Profile) -> String,
}

#[derive(Clone, Debug)]
pub(crate) struct ComparedRun {
    /// It has a value for each factor.
    pub(crate) levels: Vec<String>,
    pub(crate) workload: Workload,
    pub(crate) profile: Profile,
}

/// Runs that differ in some settings. It displays as the table of `ipusim compare`, and serialises to
/// that command's JSON. See [`Sweep`](crate::Sweep) for an example.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub(crate) title: String,
    pub(crate) factors: Vec<String>,
    pub(crate) runs: Vec<ComparedRun>,
}

impl Serialize for Comparison {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct ComparisonJson<'a> {
            format: u32,
            factors: &'a [String],
            levels: Vec<&'a [String]>,
            runs: Vec<&'a Profile>,
        }
        let (levels, runs) = self.runs().unzip();
        ComparisonJson { format: FORMAT, factors: &self.factors, levels, runs }
            .serialize(serializer)
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text(&self.title))
    }
}

impl Comparison {
    /// Names what is varied, such as `tiles`, `model` or the name of a tensor.
    pub fn factors(&self) -> &[String] {
        &self.factors
    }

    /// Lists each run's value of every factor, and its profile.
    pub fn runs(&self) -> impl Iterator<Item = (&[String], &Profile)> {
        self.runs.iter().map(|run| (&run.levels[..], &run.profile))
    }

    /// Finds the fastest of the runs that fit: by samples a second if their numbers differ, and else by
    /// time. There is none if their samples differ in size, or if only some take gradients.
    pub fn best(&self) -> Option<(&[String], &Profile)> {
        let ranking = Ranking::of(self.profiles());
        if ranking == Ranking::None {
            return None;
        }
        let fitting = self.runs.iter().filter(|run| run.profile.memory.fits);
        // The search goes backwards, so that the first of equal runs wins.
        let best = fitting.rev().max_by_key(|run| ranking.merit(&run.profile))?;
        Some((&best.levels, &best.profile))
    }

    fn profiles(&self) -> impl Iterator<Item = &Profile> {
        self.runs.iter().map(|run| &run.profile)
    }

    /// Says what tells a run from the others.
    pub(crate) fn label(&self, run: &ComparedRun) -> String {
        let each = self.factors.iter().zip(&run.levels);
        each.map(|(factor, level)| format!("{factor}={level}")).collect::<Vec<_>>().join(", ")
    }

    fn has_stages(&self) -> bool {
        self.profiles().any(|run| run.schedule.stages.len() > 1)
    }

    fn is_batched(&self) -> bool {
        self.profiles().any(|run| run.settings.is_batched())
    }

    /// The phases of stages that overlap do not add up to the clock.
    fn phases_add_up(&self) -> bool {
        !self.has_stages() && !self.is_batched()
    }

    fn columns(&self, first: &Profile, ranking: Ranking) -> Vec<FigureColumn> {
        let has_clocks = self.profiles().any(|run| run.target.clock_hz != first.target.clock_hz);
        let has_sizes =
            self.profiles().any(|run| run.target.total_tiles != first.target.total_tiles);
        let factors_show_size = self
            .factors
            .iter()
            .any(|factor| ["tiles", "ipus", "target"].contains(&factor.as_str()));
        let widest =
            |factor: usize| self.runs.iter().map(|run| run.levels[factor].len()).max().unwrap_or(0);
        let is_crowded = (0..self.factors.len()).map(widest).sum::<usize>() > MAX_LEVELS_WIDTH;

        let mut columns = Vec::new();
        let mut add = |heading, cell| columns.push(FigureColumn { heading, cell });
        if has_sizes && !factors_show_size {
            add(">Tiles", |run, _| count(run.target.total_tiles));
        }
        add(">Cycles", |run, _| count(run.schedule.elapsed_cycles));
        if matches!(ranking, Ranking::Cycles | Ranking::None) {
            add(">vs first", |run, first| {
                ratio(run.schedule.elapsed_cycles, first.schedule.elapsed_cycles)
            });
        }
        if has_clocks {
            add(">Time", |run, _| duration(run.schedule.elapsed_cycles, run.target.clock_hz));
        }
        if ranking == Ranking::Time {
            add(">vs first", time_ratio);
        }
        if ranking == Ranking::Samples {
            add(">Cycles/sample", |run, _| count(samples::cycles_a_sample(run)));
            add(">Samples/s", |run, _| samples::rate(run));
            add(">Speed-up", speed_up);
        }
        if self.has_stages() {
            add(">Bubble", |run, _| {
                Bubble::of(run).map_or("-".to_owned(), |bubble| bubble.share(run))
            });
        }
        // There is no room for the phases beside the columns for samples or for time.
        if self.phases_add_up() && ranking != Ranking::Samples && !has_clocks && !is_crowded {
            add(">Compute", |run, _| count(run.totals.compute_cycles));
            add(">Exchange", |run, _| count(run.totals.exchange_cycles));
            add(">Sync", |run, _| count(run.totals.sync_cycles));
        }
        add(">Received", |run, _| bytes(run.totals.bytes_received));
        add(">Peak tile", |run, _| bytes(run.memory.max_tile_bytes));
        columns
    }

    fn text(&self, title: &str) -> String {
        let Some(first) = self.profiles().next() else { return String::new() };
        let ranking = Ranking::of(self.profiles());
        let columns = self.columns(first, ranking);

        // What must be typed is never cut short, so a long name stands under the table.
        let mut headings = Vec::new();
        let mut footnotes = Vec::new();
        for name in &self.factors {
            if name.len() <= MAX_HEADING_WIDTH {
                headings.push(name.clone());
            } else {
                let mark = format!("({})", footnotes.len() + 1);
                footnotes.push(wrapped(&format!("{mark} is `{name}`."), "  "));
                headings.push(mark);
            }
        }
        headings.extend(columns.iter().map(|column| column.heading.to_owned()));
        headings.push(String::new());

        let mut table = Table::new(headings);
        let best = self.best().map(|(_, best)| ranking.merit(best));
        for (levels, run) in self.runs() {
            let mark = if !run.memory.fits {
                "!"
            } else if self.runs.len() > 1 && Some(ranking.merit(run)) == best {
                "*"
            } else {
                ""
            };
            let cells = columns.iter().map(|column| (column.cell)(run, first));
            table.row(levels.iter().cloned().chain(cells).chain([mark.to_owned()]));
        }

        let is_one_machine = self.profiles().all(|run| run.target == first.target);
        let heading = if is_one_machine {
            format!("{title} on {}", machine(&first.target))
        } else {
            title.to_owned()
        };
        format!(
            "{}\n{table}\n{}{}{}{}",
            wrapped(&heading, "  "),
            footnotes.concat(),
            wrapped(&self.legend(first, ranking), ""),
            self.algorithms(),
            notes(&self.notes())
        )
    }

    fn legend(&self, first: &Profile, ranking: Ranking) -> String {
        let mut legend = if self.phases_add_up() {
            "Cycles are estimates.".to_owned()
        } else {
            "Cycles are estimates of the time on the chips.".to_owned()
        };
        if self.has_stages() {
            legend += " The bubble is the idle share of IPU time.";
        }
        if ranking == Ranking::Samples {
            let batches = if self.is_batched() { "micro-batches × replicas × " } else { "" };
            legend += &format!(
                " Figures per sample include the host's transfers. The samples are {batches}those {}.",
                samples::source(first)
            );
        }
        if ranking == Ranking::None {
            legend += &format!(" {}", samples::UNRANKED);
        } else if self.best().is_some() && self.runs.len() > 1 {
            legend += &format!(" * The {}.", ranking.best());
        }
        if self.profiles().any(|run| !run.memory.fits) {
            legend += " ! Does not fit in tile memory.";
        }
        legend
    }

    /// Lists each note once. A note that only some runs have says how many.
    fn notes(&self) -> Vec<String> {
        let all = self.runs.len();
        let mut seen = HashSet::new();
        let mut notes = Vec::new();
        for note in self.profiles().flat_map(|run| &run.notes) {
            if !seen.insert(note) {
                continue;
            }
            let some = self.profiles().filter(|run| run.notes.contains(note)).count();
            notes.push(if some < all {
                format!("in {some} of the {all} runs, {note}")
            } else {
                note.clone()
            });
        }
        notes
    }

    /// Gives a line on each algorithm that is compared.
    fn algorithms(&self) -> String {
        let levels: HashSet<String> =
            self.runs.iter().flat_map(|run| &run.levels).map(|level| keyword(level)).collect();
        let ops = self.profiles().flat_map(|run| &run.ops);
        let mut lines = Vec::new();
        for &algorithm in ops.flat_map(|op| algorithms_of(&op.op_type)) {
            if !levels.contains(algorithm.name()) {
                continue;
            }
            let line = wrapped(&format!("{} is {}.", algorithm.name(), about(algorithm)), "  ");
            if !lines.contains(&line) {
                lines.push(line);
            }
        }
        lines.concat()
    }
}
