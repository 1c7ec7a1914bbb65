//! What `ipusim fit` found, as text.

use std::fmt;

use super::format::{bytes, count, counted, duration, percent, wrapped};
use super::phrases::{heading, notes};
use super::summary::out_of_memory;
use super::table::Table;
use crate::engine::CutShort;
use crate::model::settings::Setting;
use crate::tune::fit::{Fit, Probe};

/// What was asked.
#[derive(Clone, Copy)]
pub(crate) enum Question<'a> {
    Largest(&'a str),
    FewestIpus,
}

impl<'a> Question<'a> {
    pub(crate) fn of(fit: &'a Fit) -> Self {
        fit.dim.as_deref().map_or(Self::FewestIpus, Self::Largest)
    }

    /// Words one of the values that a search tries.
    pub(crate) fn case(self, value: usize) -> String {
        match self {
            Self::Largest(dim) => format!("{dim}={value}"),
            Self::FewestIpus => counted(value, "IPU"),
        }
    }

    /// Gives the value of the answer, or of the nearest miss.
    pub(crate) fn value_in(self, fit: &Fit) -> usize {
        match self {
            Self::Largest(dim) => {
                let settings = &fit.profile.settings;
                match fit.simulation.size_setting(dim, 0) {
                    Setting::Context(_) => settings.context,
                    Setting::Batch(_) => settings.batch,
                    _ => settings.dims.get(dim).copied(),
                }
                .unwrap_or(0)
            }
            Self::FewestIpus => fit.profile.target.ipus,
        }
    }
}

impl fmt::Display for Fit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fit = self;
        let title = self.simulation.path.display();
        let question = Question::of(fit);
        let sections = [
            heading(&title.to_string(), &fit.profile),
            wrapped(&verdict(question, fit), "") + &wrapped(&effort(question, fit), ""),
            out_of_memory(&fit.profile).unwrap_or_else(|| figures(fit)),
            notes(&fit.profile.notes),
        ];
        let sections: Vec<_> = sections.into_iter().filter(|section| !section.is_empty()).collect();
        f.write_str(&sections.join("\n"))
    }
}

/// Gives the words before the command that runs what was found.
pub(crate) fn how_to_run(found: Option<usize>) -> &'static str {
    if found.is_some() { "To run it" } else { "To run the nearest miss" }
}

/// Gives a sentence, with a space before it, if a search was cut short.
pub(super) fn early_end(cut_short: Option<CutShort>) -> String {
    cut_short.map_or(String::new(), |why| {
        format!(" It stopped early, since {why}, so there may be a better answer.")
    })
}

/// Words the IPUs that a model's weights fill, if that is more than one for each replica.
fn floor(fit: &Fit) -> Option<String> {
    let floor = fit.floor.filter(|floor| {
        floor.ipus > fit.profile.schedule.replicas * fit.profile.target.full.stage_ipus
    })?;
    let (each, all) =
        if fit.profile.schedule.replicas > 1 { (" in each replica", " in all") } else { ("", "") };
    Some(format!(
        "The weights and state alone take {}{each}, which needs {} IPUs{all}.",
        bytes(floor.bytes),
        count(floor.ipus)
    ))
}

/// Gives the memory share of the answer, if that is below the usual one.
pub(crate) fn lowered_share(fit: &Fit) -> Option<f64> {
    Some(fit.profile.settings.memory_share).filter(|share| fit.shares.first() != Some(share))
}

pub(crate) fn verdict(question: Question<'_>, fit: &Fit) -> String {
    let share = fit.profile.settings.memory_share;
    let found = match (fit.value, question) {
        (None, _) => {
            let case = question.case(question.value_in(fit));
            if fit.floor.is_some_and(|floor| floor.ipus > fit.profile.target.ipus) {
                return format!(
                    "Nothing can fit, since no machine has enough IPUs. The figures are for {case}."
                );
            }
            return format!(
                "Nothing that was tried fits. The nearest miss is {case}, at a memory share of {share}."
            );
        }
        (Some(size), Question::Largest(dim)) => {
            format!("The largest `{dim}` found to fit is {}", count(size))
        }
        (Some(ipus), Question::FewestIpus) => match fit.profile.schedule.replicas {
            1 => format!("It fits on {}", counted(ipus, "IPU")),
            all => format!("It fits on {ipus} IPUs, {} for each of {all} replicas", ipus / all),
        },
    };
    let mut text = match lowered_share(fit) {
        Some(share) => format!("{found}, which needs a memory share of {share}."),
        None => format!("{found}, at a memory share of {share}."),
    };
    if fit.profile.settings.context.is_some() {
        text += " That is for a decoding step; `ipusim generate` adds the prompt's pass, which needs more.";
    }
    if let Some(reserved) = fit.reserved_ipus.filter(|&reserved| Some(reserved) != fit.value) {
        text += &format!(" IPUs are allocated in powers of two, so you must reserve {reserved}.");
    }
    text
}

/// Says what else was tried, and how the next value fared.
pub(super) fn effort(question: Question<'_>, fit: &Fit) -> String {
    let is_beyond = |probe: &&Probe| match (fit.value, question) {
        (None, _) => true,
        (Some(value), Question::Largest(_)) => probe.value > value,
        (Some(value), Question::FewestIpus) => probe.value < value,
    };
    let misses: Vec<_> = fit.probes.iter().filter(is_beyond).collect();
    let mut values: Vec<_> = misses.iter().map(|probe| probe.value).collect();
    values.sort_unstable();
    values.dedup();
    let next = fit.value.and_then(|value| {
        let peak = |probe: &Probe| probe.peak.clone().unwrap_or(u64::MAX);
        misses.iter().min_by_key(|probe| (probe.value.abs_diff(value), peak(probe)))
    });
    let mut text = next.map_or(String::new(), |probe| match &probe.peak {
        Ok(peak) => {
            let excess = counted(peak.saturating_sub(fit.profile.target.tile_bytes), "byte");
            format!(
                "With {}, the fullest tile is {excess} over its limit. ",
                question.case(probe.value)
            )
        }
        Err(error) => format!("With {}, it is refused: {error}. ", question.case(probe.value)),
    });
    if let [first, .., last] = values[..] {
        let noun =
            if matches!(question, Question::FewestIpus) { "counts of IPUs" } else { "sizes" };
        let [tried, first, last] = [values.len(), first, last].map(count);
        text += &format!("None of the {tried} {noun} tried from {first} to {last} fits. ");
    }
    if let Some(floor) = floor(fit) {
        text += &format!("{floor} ");
    }
    text += &format!("The search took {}", counted(fit.probes.len(), "cost-only run"));
    let least = fit.probes.iter().map(|probe| probe.share).reduce(f64::min);
    if let Some(least) = least.filter(|least| Some(least) != fit.shares.first()) {
        text += &format!(", with memory shares down to {least}");
    }
    format!("{text}.{}", early_end(fit.cut_short))
}

fn figures(Fit { profile, .. }: &Fit) -> String {
    let target = &profile.target;
    let peak = profile.memory.max_tile_bytes;
    let cycles = profile.schedule.elapsed_cycles;
    let full = format!("{} of {}", percent(peak, target.tile_bytes), bytes(target.tile_bytes));
    let mut table = Table::new(["", ">", ""]);
    table.row(["Estimated elapsed cycles", &count(cycles), &duration(cycles, target.clock_hz)]);
    table.row(["Peak tile bytes", &count(peak), &full]);
    table.to_string()
}
