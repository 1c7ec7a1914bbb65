//! Choosing what the backward pass computes again, in place of keeping it.

use std::ops::Range;

use super::checkpoints::Sizes;
use super::network::Network;
use super::node::{Node, Period};
use super::remake::{Reason, remake};
use crate::model::settings::Settings;
use crate::tiles::Target;

/// A run of units that the backward pass undoes at a stretch.
#[derive(Clone, Copy, PartialEq)]
struct Segment {
    first_unit: usize,
    is_recomputed: bool,
}

/// With `--recompute`, each stage of a pipeline, or each IPU where there is no pipeline, is cut into
/// segments that keep only their inputs. One whose backward pass follows at once keeps all.
pub(super) fn pass(network: Network, settings: &Settings, target: &Target) -> Network {
    if !settings.recompute && network.stages.len() <= 1 {
        return network;
    }
    let segment_of =
        if settings.recompute { segments(&network, settings, target) } else { Vec::new() };
    let last_stage = network.stages.len().saturating_sub(1);
    let invariant = network.invariant_tensors();
    let is_checkpoint: Vec<_> = network.tensors.iter().map(|tensor| tensor.is_checkpoint).collect();
    remake(network, Reason::Recompute, |maker, reader| {
        let segment = segment_of.get(maker.slot.unit);
        let is_in_its_segment = segment.is_some_and(|segment| segment.is_recomputed)
            && segment_of.get(reader.unit) == segment
            && !maker.outputs.iter().any(|id| is_checkpoint[id.0]);
        // Views, and what follows from weights alone, are not worth a stash.
        let is_cheap = maker.op.is_view() || invariant.contains_all(maker.outputs.iter().copied());
        let would_be_stashed = maker.slot.stage == reader.stage && reader.stage < last_stage;
        (is_in_its_segment || (is_cheap && would_be_stashed))
            && maker.slot.period == Period::Forward
            && reader.period == Period::Backward
    })
}

/// The segment of each unit.
fn segments(network: &Network, settings: &Settings, target: &Target) -> Vec<Segment> {
    let place_of = |node: &Node| {
        (node.slot.stage, node.slot.tiles.map_or(0, |tiles| tiles.start / target.tiles))
    };
    let mut stages_and_ipus = vec![(0, 0); network.unit_count()];
    let mut has_checkpoint = vec![false; network.unit_count()];
    for (_, node) in network.nodes().filter(|(_, node)| node.slot.period == Period::Forward) {
        stages_and_ipus[node.slot.unit] = place_of(node);
        let mut outputs = node.outputs.iter().map(|&id| network.tensor(id));
        has_checkpoint[node.slot.unit] |= outputs.any(|output| output.is_checkpoint);
    }
    let invariant = network.invariant_tensors();
    // What a stage is given it keeps in any case, so only its own tensors count.
    let crossing = network.bytes_crossing(|id, reader| {
        let is_own = network.maker(id).is_some_and(|maker| place_of(maker) == place_of(reader));
        is_own && !invariant.contains(id)
    });
    let sizes = Sizes { saved: network.saved_bytes(), crossing };

    let last_stage = network.stages.len().saturating_sub(1);
    let mut segment_of = Vec::new();
    for run in stages_and_ipus.chunk_by(PartialEq::eq) {
        let (stage, _) = run[0];
        let units = segment_of.len()..segment_of.len() + run.len();
        let end = units.end;
        let in_flight = network.batches.micro_batches().min(2 * (last_stage - stage) + 1);
        let segments = if settings.checkpoint.is_empty() {
            sizes.segments(units, in_flight)
        } else {
            cut_after(units, &has_checkpoint)
        };
        for units in segments {
            let is_recomputed = units.end < end || stage < last_stage;
            segment_of.resize(units.end, Segment { first_unit: units.start, is_recomputed });
        }
    }
    segment_of
}

fn cut_after(units: Range<usize>, has_checkpoint: &[bool]) -> Vec<Range<usize>> {
    let mut segments = Vec::new();
    let mut start = units.start;
    for segment in has_checkpoint[units].split_inclusive(|&is_last| is_last) {
        segments.push(start..start + segment.len());
        start += segment.len();
    }
    segments
}
