//! The clock and the stages, for a terminal.

use super::bubble::{Bubble, Causes};
use super::lanes::{Lanes, Work};
use super::roles::{Role, forward_ops, ipus_of, role};
use super::samples::Samples;
use crate::profile::{OpProfile, Profile};
use crate::report::format::{count, counted, duration, percent, wrapped};
use crate::report::table::Table;

pub(crate) fn clock(profile: &Profile) -> String {
    let elapsed = profile.schedule.elapsed_cycles;
    let mut table = Table::new(["", ">", ">", ""]);
    let time = format!("{} on the clock", duration(elapsed, profile.target.clock_hz));
    table.row(["Estimated cycles", &count(elapsed), "", &time]);
    let mut part = |name: &str, cycles: u64, remark: &str| {
        table.row([name, &count(cycles), &percent(cycles, elapsed), remark]);
    };
    match Bubble::of(profile) {
        Some(Bubble { idle, causes: Some(Causes { ramps, imbalance, copies }) }) => {
            part("  bubble", idle, "the share of IPU time that is idle, because of:");
            part("    ramps", ramps, "ramp-up and ramp-down, in which stages lack a micro-batch");
            part("    imbalance", imbalance, "waiting for the slowest stage");
            part("    copies", copies, "waiting for tensors to pass between stages");
        }
        Some(Bubble { idle, causes: None }) => {
            part("  bubble", idle, "the share of IPU time that is idle: the stages take turns");
        }
        None => {}
    }
    let lanes = Lanes::of(profile, 0);
    let replicas =
        format!("gradients are summed over {}", counted(profile.schedule.replicas, "replica"));
    for (work, remark) in [
        (Work::SumOfStages, "the gradients of weights that stages share"),
        (Work::AllReduce, &replicas),
        (Work::Update, "of the weights, in place"),
    ] {
        let cycles = time_in(&lanes, work);
        if cycles > 0 {
            part(&format!("  {}", work.name()), cycles, remark);
        }
    }
    let Some(samples) = Samples::of(profile) else { return table.to_string() };
    let taken = format!("{} in that time, without host transfers", count(samples.count));
    table.row(["Samples a second", &samples.rate(), "", &taken]);
    table.to_string() + &wrapped(&format!("The samples are {}.", samples.product), "  ")
}

/// For how long on the clock any IPU does some work.
fn time_in(lanes: &Lanes, work: Work) -> u64 {
    let blocks: Vec<_> = lanes.blocks.iter().filter(|block| block.work == work).collect();
    let together = blocks.chunk_by(|a, b| a.start == b.start);
    together.filter_map(|all| all.iter().map(|it| it.cycles).max()).fold(0, u64::saturating_add)
}

pub(crate) fn stages(profile: &Profile) -> String {
    let schedule = &profile.schedule;
    let forward = &profile.ops[..forward_ops(profile)];
    if schedule.stages.len() < 2 && schedule.pipeline.is_none() {
        return String::new();
    }
    let cycles = if schedule.pipeline.is_some() { ">Cycles a micro-batch" } else { ">Cycles" };
    let mut table = Table::new(["Stage", cycles, ">Peak tile bytes", ">", "First op", "Last op"]);
    for stage in &schedule.stages {
        let is_here = |op: &&OpProfile| is_written(op) && ipus_of(op, profile).start == stage.ipu;
        let mut names = forward.iter().filter(is_here).map(|op| op.name.as_str());
        let first = names.next().unwrap_or_default();
        table.row([
            &format!("IPU {}", stage.ipu),
            &count(stage.cycles),
            &count(stage.max_tile_bytes),
            &percent(stage.max_tile_bytes, profile.target.tile_bytes),
            first,
            names.next_back().unwrap_or(first),
        ]);
    }
    table.to_string()
}

/// A pipeline adds ops of its own, and makes some of the model's again as `NAME/stageN`.
fn is_written(op: &OpProfile) -> bool {
    let is_remade = op.name.rsplit_once("/stage").is_some_and(|it| it.1.parse::<usize>().is_ok());
    role(op) == Role::Model && !is_remade
}
