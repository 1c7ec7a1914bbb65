//! The stages of a run, one for each IPU that has ops.

use crate::profile::{OpProfile, Profile, Stage};
use crate::report::format::counted;
use crate::tiles::{IpuSet, Purpose};

/// A stage, with the names of the first and the last of the model's ops that it has.
pub(crate) struct StageRow<'a> {
    pub(crate) stage: &'a Stage,
    pub(crate) first_op: &'a str,
    pub(crate) last_op: &'a str,
}

/// A run with one stage and no pipeline has no rows.
pub(crate) fn rows(profile: &Profile) -> Vec<StageRow<'_>> {
    let schedule = &profile.schedule;
    let mut rows = Vec::new();
    if schedule.stages.len() < 2 && schedule.timeline.pipeline.is_none() {
        return rows;
    }
    for stage in &schedule.stages {
        let is_here = |op: &&OpProfile| {
            op.row.purpose == Purpose::Written && profile.ipus_of(op).start == stage.ipu
        };
        let mut names = profile.ops.iter().filter(is_here).map(|op| op.name.as_str());
        let first_op = names.next().unwrap_or_default();
        rows.push(StageRow { stage, first_op, last_op: names.next_back().unwrap_or(first_op) });
    }
    rows
}

/// Gives the heading of the stages' cycles.
pub(crate) fn unit(profile: &Profile) -> &'static str {
    if profile.schedule.timeline.pipeline.is_some() { "Cycles a micro-batch" } else { "Cycles" }
}

/// The stages that take longest.
pub(crate) struct Slowest {
    pub(crate) ipus: IpuSet,
    pub(crate) cycles: u64,
    /// Whether every stage takes as long.
    pub(crate) are_all: bool,
}

impl Slowest {
    /// A run with a single stage has no slowest.
    pub(crate) fn of(profile: &Profile) -> Option<Self> {
        let stages = &profile.schedule.stages;
        if stages.len() < 2 {
            return None;
        }
        let cycles = stages.iter().map(|stage| stage.cycles).max()?;
        let slowest = stages.iter().filter(|stage| stage.cycles == cycles);
        let ipus: IpuSet = slowest.map(|stage| stage.ipu).collect();
        Some(Self { ipus, cycles, are_all: ipus.len() == stages.len() })
    }

    pub(crate) fn sentence(&self, profile: &Profile) -> String {
        let mut cycles = counted(self.cycles, "cycle");
        if profile.schedule.timeline.pipeline.is_some() {
            cycles += " a micro-batch";
        }
        if self.are_all {
            return format!("No stage is slower than another: each takes {cycles}.");
        }
        let subject = if self.ipus.len() == 1 { "stage is" } else { "stages are" };
        format!("The slowest {subject} on {}, with {cycles}.", ipus_named(self.ipus))
    }
}

/// Writes some IPUs' numbers, as in `0–2, 5`.
pub(crate) fn ipu_numbers(ipus: IpuSet) -> String {
    let ranges = ipus.ranges().into_iter().map(|range| match range.len() {
        1 => range.start.to_string(),
        _ => format!("{}–{}", range.start, range.end - 1),
    });
    ranges.collect::<Vec<_>>().join(", ")
}

pub(crate) fn ipus_named(ipus: IpuSet) -> String {
    format!("{} {}", if ipus.len() == 1 { "IPU" } else { "IPUs" }, ipu_numbers(ipus))
}
