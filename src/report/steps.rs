//! A small run, step by step: what moved, and what each tile then holds.

use std::collections::HashMap;

use super::explain::words::{phase_sum, tile_list};
use super::format::{elements, wrapped};
use crate::engine::watch::{Piece, Recording};
use crate::profile::Profile;
use crate::program::Program;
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
    let mut trips = vec![0; profile.steps.len()];
    for (number, frame) in (1..).zip(&recording.frames) {
        let step = &profile.steps[frame.step];
        trips[frame.step] += 1;
        let trip = occasion(profile, frame.step, trips[frame.step]);
        let op = &profile.ops[step.op].name;
        text += "\n";
        text += &wrapped(&format!("Step {number}, in `{op}`: {}{trip}", step.cause), "  ");
        for (Piece { var, tile, values: sent }, receivers) in &frame.sent {
            let to = tile_list(receivers);
            let sent = values(sent);
            text += &wrapped(&format!("  tile {tile} → {to}: {} {sent}", name(*var)), INDENT);
        }
        if program.steps[frame.step].is_between_replicas {
            text += "  each tile of the next replica → the same tile of this one\n";
        }
        text += &holdings(&frame.written);
        if !frame.freed.is_empty() {
            let freed: Vec<&str> = frame.freed.iter().map(|&var| name(var)).collect();
            text += &wrapped(&format!("  freed: {}", freed.join(", ")), INDENT);
        }
        text += &wrapped(&format!("  estimated cycles: {}", phase_sum(&step.counts)), INDENT);
    }
    if recording.frames.is_empty() {
        text += "\nThere are no steps: nothing is moved or computed.\n";
    }
    text
}

/// Which run of a step its `nth` is, counting from 1.
fn occasion(profile: &Profile, step: usize, nth: u64) -> String {
    let schedule = &profile.schedule;
    let runs = profile.steps[step].runs;
    let mut stages = schedule.pipeline.iter().flat_map(|it| it.stages.iter().zip(0..));
    let Some((stage, number)) = stages.find(|it| it.0.steps.contains(&step)) else {
        let is_copy =
            schedule.pipeline.iter().flat_map(|it| &it.rounds).any(|it| it.copies == Some(step));
        return if runs == 1 || is_copy {
            String::new()
        } else {
            format!(" (trip {nth} of {runs})")
        };
    };
    let trips = (runs / schedule.micro_batches).max(1);
    let batch = (nth - 1) / trips + 1;
    let trip = (nth - 1) % trips + 1;
    let trip = if trips > 1 { format!(", trip {trip} of {trips}") } else { String::new() };
    format!(" (round {}, IPU {}, micro-batch {batch}{trip})", batch + number, stage.ipu)
}

/// An op's temporaries often share a name, and are then numbered.
fn distinct_names(program: &Program) -> Vec<String> {
    let mut seen: HashMap<&str, usize> = HashMap::new();
    let numbered = program.variables.iter().map(|variable| {
        match *seen.entry(&variable.name).and_modify(|times| *times += 1).or_insert(1) {
            1 => variable.name.clone(),
            times => format!("{} #{times}", variable.name),
        }
    });
    numbered.collect()
}

fn values(array: &Array) -> String {
    format!("[{}]", elements(array).join(" "))
}
