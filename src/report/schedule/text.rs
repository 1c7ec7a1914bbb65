//! The time, the rate and the stages, for a terminal.

use super::bubble::{Bubble, Causes};
use super::lanes::LaneActivity;
use super::samples;
use super::stages::{self, StageRow};
use crate::profile::Profile;
use crate::profile::timeline::covered;
use crate::report::format::{count, counted, duration, percent, wrapped};
use crate::report::table::Table;

pub(crate) fn clock(profile: &Profile) -> String {
    let elapsed = profile.schedule.elapsed_cycles;
    let mut table = Table::new(["", ">", ">", ""]);
    let time = format!("{} on the chips", duration(elapsed, profile.target.clock_hz));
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
            part(
                "  bubble",
                idle,
                "the share of IPU time that is idle: stages wait for each other",
            );
        }
        None => {}
    }
    let replicas =
        format!("gradients are summed over {}", counted(profile.schedule.replicas, "replica"));
    let streaming = if profile.schedule.timeline.pipeline.is_some() {
        "waiting for streaming memory, outside the stages"
    } else {
        "waiting for streaming memory"
    };
    for (activity, remark) in [
        (LaneActivity::SumOfStages, "of gradients that stages share, or of running statistics"),
        (LaneActivity::AllReduce, &replicas),
        (LaneActivity::Update, "of the weights, in place"),
        (LaneActivity::Streaming, streaming),
    ] {
        let cycles = time_in(profile, activity);
        if cycles > 0 {
            part(&format!("  {}", activity.name()), cycles, remark);
        }
    }
    add_rate(&mut table, profile);
    table.to_string() + &wrapped(&format!("The samples are {}.", samples::product(profile)), "  ")
}

/// Adds the rows for the time with the host, and for the rate that follows from it.
pub(crate) fn add_rate(table: &mut Table, profile: &Profile) {
    let schedule = &profile.schedule;
    let time = duration(schedule.wall_cycles, profile.target.clock_hz);
    table.row([
        "Wall cycles",
        &count(schedule.wall_cycles),
        "",
        &format!("{time} with the host's transfers"),
    ]);
    if schedule.wall_cycles > 0 {
        let taken = format!("{} in that time", counted(schedule.samples, "sample"));
        table.row(["Samples a second", &samples::rate(profile), "", &taken]);
    }
}

/// Counts the cycles for which any IPU is at an activity.
fn time_in(profile: &Profile, activity: LaneActivity) -> u64 {
    let spans = profile.schedule.timeline.spans.iter();
    let spans = spans.filter(|span| LaneActivity::of_span(profile, span) == activity).collect();
    covered(spans).saturating_mul(profile.schedule.iterations)
}

pub(crate) fn stages(profile: &Profile) -> String {
    let rows = stages::rows(profile);
    if rows.is_empty() {
        return String::new();
    }
    let cycles = format!(">{}", stages::unit(profile));
    let mut table = Table::new(["Stage", &cycles, ">Peak tile bytes", ">", "First op", "Last op"]);
    for StageRow { stage, first_op, last_op } in rows {
        table.row([
            &format!("IPU {}", stage.ipu),
            &count(stage.cycles),
            &count(stage.max_tile_bytes),
            &percent(stage.max_tile_bytes, profile.target.tile_bytes),
            first_op,
            last_op,
        ]);
    }
    table.to_string()
}
