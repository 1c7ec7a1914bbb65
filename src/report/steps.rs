//! A small run, step by step: what moved, and what each tile then holds.

use std::collections::HashMap;

use super::explain::words::{phase_sum, tile_list};
use super::format::{elements, wrapped};
use crate::engine::watch::{Piece, Recording};
use crate::profile::Profile;
use crate::program::{Action, Control, Program, StepId};
use crate::tensor::{Array, VarId};

const INDENT: &str = "          ";

pub(crate) fn text(program: &Program, recording: &Recording, profile: &Profile) -> String {
    let names = distinct_names(program);
    let name = |var: VarId| names[var.index()].as_str();
    let holdings = |pieces: &[Piece]| -> String {
        let line = |on_tile: &[Piece]| {
            let share = |piece: &Piece| format!("{} = {}", name(piece.var), values(&piece.values));
            let shares: Vec<String> = on_tile.iter().map(share).collect();
            wrapped(&format!("  tile {}: {}", on_tile[0].tile, shares.join(" | ")), INDENT)
        };
        pieces.chunk_by(|a, b| a.tile == b.tile).map(line).collect()
    };
    let whose = if profile.schedule.replicas > 1 { ", in the first replica" } else { "" };
    let mut text = format!("At the start{whose}\n{}", holdings(&recording.start));
    let mut runs_so_far = vec![0; program.steps.len()];
    for (number, frame) in (1..).zip(&recording.frames) {
        let step = program.step(frame.step);
        let cost = profile.steps.binary_search_by_key(&frame.step, |cost| cost.id).ok();
        let cost = cost.map(|place| &profile.steps[place]);
        runs_so_far[frame.step.index()] += 1;
        let runs = cost.map_or(profile.schedule.runs_of_a_stage(), |cost| cost.runs);
        let occasion = occasion(program, frame.step, runs_so_far[frame.step.index()], runs);
        let op = program.row_of(step).map_or(String::new(), |row| format!(", in `{}`", row.name));
        text += "\n";
        text += &wrapped(&format!("Step {number}{op}: {}{occasion}", step.cause), "  ");
        for (Piece { var, tile, values: sent }, receivers) in &frame.sent {
            let to = tile_list(receivers);
            let sent = values(sent);
            text += &wrapped(&format!("  tile {tile} → {to}: {} {sent}", name(*var)), INDENT);
        }
        if matches!(step.action, Action::Collective(_)) {
            text += "  each tile of a neighbouring replica → the same tile of this one\n";
        }
        text += &holdings(&frame.written);
        if !frame.freed.is_empty() {
            let freed: Vec<&str> = frame.freed.iter().map(|&var| name(var)).collect();
            text += &wrapped(&format!("  freed: {}", freed.join(", ")), INDENT);
        }
        if let Some(cost) = cost {
            text += &wrapped(&format!("  estimated cycles: {}", phase_sum(&cost.counts)), INDENT);
        }
    }
    if recording.frames.is_empty() {
        text += "\nThere are no steps: nothing is moved or computed.\n";
    }
    text
}

/// Says which of a step's `runs` its `nth` is, counting from 1.
pub(crate) fn occasion(program: &Program, step: StepId, nth: u64, runs: u64) -> String {
    let iterations = program.batches.iterations() as u64;
    if iterations == 1 {
        return in_an_iteration(program, step, nth, runs);
    }
    let each = runs.div_ceil(iterations).max(1);
    let within = in_an_iteration(program, step, (nth - 1) % each + 1, each);
    format!("{within} in iteration {}", (nth - 1) / each + 1)
}

fn in_an_iteration(program: &Program, step: StepId, nth: u64, runs: u64) -> String {
    for item in &program.control {
        let Control::Pipeline(pipeline) = item else { continue };
        if pipeline.rounds.iter().any(|rounds| rounds.copies == Some(step)) {
            return String::new();
        }
        let mut stages = pipeline.stages.iter().zip(0..);
        if let Some((stage, number)) = stages.find(|(stage, _)| stage.steps.contains(&step.index()))
        {
            let trips = (runs / program.batches.micro_batches() as u64).max(1);
            let batch = (nth - 1) / trips + 1;
            let trip = (nth - 1) % trips + 1;
            let trip = if trips > 1 { format!(", trip {trip} of {trips}") } else { String::new() };
            return format!(
                " (round {}, IPU {}, micro-batch {batch}{trip})",
                batch + number,
                stage.ipu
            );
        }
    }
    if runs <= 1 { String::new() } else { format!(" (trip {nth} of {runs})") }
}

/// An op's temporaries often share a name, and are then numbered.
pub(crate) fn distinct_names(program: &Program) -> Vec<String> {
    let mut uses: HashMap<&str, usize> = HashMap::new();
    let mut names = Vec::new();
    for variable in &program.variables {
        let times = uses.entry(&variable.name).or_default();
        *times += 1;
        names.push(match *times {
            1 => variable.name.clone(),
            times => format!("{} #{times}", variable.name),
        });
    }
    names
}

fn values(array: &Array) -> String {
    format!("[{}]", elements(array).join(" "))
}
