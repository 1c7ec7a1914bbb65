//! One profile as text.

use std::collections::HashSet;

use super::findings::host_bound;
use super::format::{
    bytes, count, counted, duration, first_elements, largest, magnitude, percent, wrapped,
};
use super::phrases::{heading, notes};
use super::schedule::{self, has_schedule};
use super::table::Table;
use super::{advice, breakdown};
use crate::profile::{HostTensor, InputProfile, Profile, share_of_peak};
use crate::tensor::{Array, TensorType};

/// Longer lists are cut to their largest entries; the JSON has them all.
const MAX_TENSORS: usize = 8;
const MAX_STREAMED: usize = 4;
const MAX_NEW_WEIGHTS: usize = 2;

pub(crate) fn text(title: &str, profile: &Profile, outputs: &[(String, Array)]) -> String {
    let sections = [
        heading(title, profile),
        if has_schedule(profile) { schedule::text::clock(profile) } else { String::new() },
        schedule::text::stages(profile),
        totals(profile),
        breakdown::text(profile),
        inputs(profile),
        first_values(profile, outputs),
        out_of_memory(profile).unwrap_or_default(),
        notes(&profile.notes),
        advice::text(profile),
    ];
    sections.into_iter().filter(|section| !section.is_empty()).collect::<Vec<_>>().join("\n")
}

fn totals(profile: &Profile) -> String {
    let totals = &profile.totals;
    let target = &profile.target;
    let memory = &profile.memory;
    let host = &profile.host;
    let mut table = Table::new(["", ">", ">", ""]);
    let (name, remark) = match (has_schedule(profile), profile.schedule.replicas) {
        (false, _) => ("Estimated cycles", duration(totals.cycles, target.clock_hz)),
        (true, 1) => ("Cycles of all ops", "added up over the IPUs".to_owned()),
        (true, _) => ("Cycles of all ops", "added up over the IPUs of one replica".to_owned()),
    };
    table.row([name, &count(totals.cycles), "", &remark]);
    for (name, cycles, remark) in [
        (
            "  compute",
            totals.compute_cycles,
            format!("{} of them in on-tile copies", count(totals.copy_cycles)),
        ),
        (
            "  exchange",
            totals.exchange_cycles,
            match totals.stream_cycles {
                0 => {
                    format!("the busiest ports alone need {}", count(totals.exchange_bound_cycles))
                }
                streaming => format!("{} of them with streaming memory", count(streaming)),
            },
        ),
        ("  sync", totals.sync_cycles, counted(totals.supersteps, "superstep")),
    ] {
        table.row([name, &count(cycles), &percent(cycles, totals.cycles), &remark]);
    }
    if totals.macs > 0 {
        let work = profile.ops.iter().map(|op| op.peak_tile_cycles).sum();
        let tiles = profile.tiles_of_a_replica() as u128;
        let share = share_of_peak(work, u128::from(profile.schedule.elapsed_cycles) * tiles);
        table.row([
            "Multiply-adds",
            &magnitude(totals.macs),
            &format!("{:.0}%", 100.0 * share),
            "of the machine's peak",
        ]);
    }
    let sent =
        format!("{} sent, in {}", count(totals.bytes_sent), counted(totals.messages, "message"));
    table.row(["Bytes received", &count(totals.bytes_received), "", &sent]);
    if target.ipus > 1 {
        let share = percent(totals.bytes_between_ipus, totals.bytes_sent);
        table.row([
            "Sent between IPUs",
            &count(totals.bytes_between_ipus),
            &share,
            "of the bytes sent",
        ]);
    }
    if memory.remote_bytes > 0 {
        let held = format!(
            "to and from streaming memory, where an IPU keeps {}",
            bytes(memory.remote_bytes)
        );
        table.row(["Bytes streamed", &count(totals.bytes_streamed), "", &held]);
    }
    let fullest = format!(
        "of {} on tile {}; {} over all tiles",
        bytes(target.tile_bytes),
        memory.peak.tile,
        bytes(memory.total_bytes)
    );
    table.row([
        "Peak tile bytes",
        &count(memory.max_tile_bytes),
        &percent(memory.max_tile_bytes, target.tile_bytes),
        &fullest,
    ]);
    for (kind, held) in memory.by_kind.named().into_iter().filter(|&(_, held)| held > 0) {
        table.row([&format!("  {kind}"), &count(held), &percent(held, target.tile_bytes)]);
    }
    let transfers =
        format!("to stream {} in and {} out", bytes(host.bytes_in), bytes(host.bytes_out));
    let is_hidden = profile.schedule.wall_cycles - profile.schedule.elapsed_cycles < host.cycles;
    let transfers = if is_hidden { transfers + ", partly overlapped" } else { transfers };
    table.row(["Host cycles", &count(host.cycles), "", &transfers]);
    let mut remarks = Vec::new();
    if !has_schedule(profile) {
        schedule::text::add_rate(&mut table, profile);
        remarks.push(format!("The samples are {}.", schedule::samples::product(profile)));
    }
    let (shown, rest) = heaviest(&host.tensors, MAX_STREAMED, |tensor| tensor.bytes);
    let describe = |tensor: &&HostTensor| {
        let direction = if tensor.is_input { "in" } else { "out" };
        format!("`{}` {} {direction}", tensor.name, bytes(tensor.bytes))
    };
    let mut streamed: Vec<String> = shown.iter().map(describe).collect();
    if !rest.is_empty() {
        streamed.push(format!("and {} more", count(rest.len())));
    }
    if !streamed.is_empty() {
        remarks.push(format!("The host streams {}.", streamed.join(", ")));
    }
    remarks.extend(host_bound(profile));
    if remarks.is_empty() {
        table.to_string()
    } else {
        format!("{table}{}", wrapped(&remarks.join(" "), ""))
    }
}

/// Gives the `most` items that weigh most, in their own order, and the rest.
fn heaviest<T>(items: &[T], most: usize, weight: impl Fn(&T) -> u64) -> (Vec<&T>, Vec<&T>) {
    let kept = largest(items.len(), most, |index| weight(&items[index]));
    let rest = (0..items.len()).filter(|index| kept.binary_search(index).is_err());
    (kept.iter().map(|&index| &items[index]).collect(), rest.map(|index| &items[index]).collect())
}

fn inputs(profile: &Profile) -> String {
    let len = |input: &InputProfile| input.shape.iter().product::<usize>() as u64;
    let (shown, rest) =
        heaviest(
            &profile.inputs,
            MAX_TENSORS,
            |input| if input.is_weight { len(input) } else { u64::MAX },
        );
    let mut table = Table::new(["Input", "Type", "Layout", ">Tiles", "Chosen by"]);
    for input in shown {
        let kind = TensorType::new(input.dtype, &*input.shape).to_string();
        table.row([
            &input.name,
            &kind,
            &input.layout,
            &count(input.tiles_used),
            &input.chooser_label(),
        ]);
    }
    if !rest.is_empty() {
        table.row([format!("({} more)", count(rest.len()))]);
    }
    if profile.inputs.is_empty() { String::new() } else { table.to_string() }
}

fn first_values(profile: &Profile, outputs: &[(String, Array)]) -> String {
    // What a training step leaves on the tiles is not among the host's transfers.
    let streamed: HashSet<_> = profile.host.tensors.iter().map(|tensor| &*tensor.name).collect();
    let is_weight = |name: &str| !streamed.contains(name);
    let (weights, outputs): (Vec<_>, Vec<_>) =
        outputs.iter().partition(|(name, _)| is_weight(name));
    let mut table = Table::new(["Output", "Type", "Values"]);
    for (name, array) in outputs.iter().take(MAX_TENSORS) {
        table.row([name, &array.kind().to_string(), &first_elements(array, 6)]);
    }
    if outputs.len() > MAX_TENSORS {
        table.row([format!("({} more)", count(outputs.len() - MAX_TENSORS))]);
    }
    for (name, array) in weights.iter().take(MAX_NEW_WEIGHTS) {
        table.row([name, &array.kind().to_string(), &first_elements(array, 6)]);
    }
    if weights.len() > MAX_NEW_WEIGHTS {
        table.row([format!(
            "({} more that stay on the chips)",
            count(weights.len() - MAX_NEW_WEIGHTS)
        )]);
    }
    if outputs.len() + weights.len() == 0 { String::new() } else { table.to_string() }
}

/// Says where, when and with what the fullest tile overflows, if it does.
pub(crate) fn out_of_memory(profile: &Profile) -> Option<String> {
    let memory = &profile.memory;
    let peak = &profile.memory.peak;
    let limit = profile.target.tile_bytes;
    let excess = memory.max_tile_bytes.checked_sub(limit).filter(|&excess| excess > 0)?;
    let when = match (&peak.op, &peak.step) {
        (Some(op), Some(step)) => format!("during `{op}`, in the step \"{step}\""),
        _ => "from the start".to_owned(),
    };
    let over = profile.tiles.peak_bytes.iter().filter(|&&bytes| bytes > limit).count();
    let headline = format!(
        "Out of memory: {} over. Tile {} needs {} bytes {when}, which is {} more than its {}.",
        counted(over, "tile") + if over == 1 { " is" } else { " are" },
        peak.tile,
        count(memory.max_tile_bytes),
        count(excess),
        count(limit)
    );
    let mut table = Table::new(["  Largest there", ">Bytes", ""]);
    for resident in &peak.largest {
        table.row([
            format!("  {}", resident.name).as_str(),
            &count(resident.bytes),
            if resident.replicated { "replicated" } else { "" },
        ]);
    }
    Some(wrapped(&headline, "") + &table.to_string())
}
