//! Choosing what the backward pass computes again, in place of keeping it.

use std::ops::Range;

use super::network::Network;
use super::node::Period;
use super::remake::{Reason, remake};
use crate::model::settings::Settings;
use crate::tiles::Target;

/// What is computed again of a segment: a run of units that the backward pass undoes at a stretch.
#[derive(Clone, Copy, PartialEq)]
enum Again {
    Nothing,
    /// Views, and what follows from weights alone, are not worth a stash.
    WhatIsCheap,
    Everything,
}

#[derive(Clone, Copy, PartialEq)]
struct Segment {
    first_unit: usize,
    again: Again,
}

/// With `--recompute`, a stage of a pipeline keeps only its inputs. The last stage, and each IPU where
/// there is no pipeline, is cut into segments that keep only theirs, but for the last.
pub(super) fn pass(network: Network, settings: &Settings, target: &Target) -> Network {
    let recomputes = settings.recompute;
    if !recomputes && network.stages.len() <= 1 {
        return network;
    }
    let segment_of = segment_of_each_unit(&network, recomputes, target);
    let invariant = network.invariant_tensors();
    remake(network, Reason::Recompute, |maker, reader| {
        let segment = segment_of.get(maker.slot.unit);
        let is_remade = segment.is_some_and(|segment| match segment.again {
            Again::Nothing => false,
            Again::WhatIsCheap => {
                maker.op.is_view() || invariant.contains_all(maker.outputs.iter().copied())
            }
            Again::Everything => true,
        });
        is_remade
            && segment_of.get(reader.unit) == segment
            && maker.slot.period == Period::Forward
            && reader.period == Period::Backward
    })
}

fn segment_of_each_unit(network: &Network, recomputes: bool, target: &Target) -> Vec<Segment> {
    let mut stages_and_ipus = vec![(0, 0); network.unit_count()];
    for slot in
        network.nodes().map(|(_, node)| node.slot).filter(|slot| slot.period == Period::Forward)
    {
        stages_and_ipus[slot.unit] =
            (slot.stage, slot.tiles.map_or(0, |tiles| tiles.start / target.tiles));
    }
    let last_stage = network.stages.len().saturating_sub(1);
    let saved = network.saved_bytes();
    let crossing = network.crossing_bytes();
    let mut segment_of = Vec::new();
    for run in stages_and_ipus.chunk_by(PartialEq::eq) {
        let (stage, _) = run[0];
        let units = segment_of.len()..segment_of.len() + run.len();
        let end = units.end;
        let (segments, of_last) = match (stage == last_stage, recomputes) {
            (true, true) => (segments(units, &saved, &crossing), Again::Nothing),
            (true, false) => (vec![units], Again::Nothing),
            (false, true) => (vec![units], Again::Everything),
            (false, false) => (vec![units], Again::WhatIsCheap),
        };
        for units in segments {
            let again = if units.end == end { of_last } else { Again::Everything };
            segment_of.resize(units.end, Segment { first_unit: units.start, again });
        }
    }
    segment_of
}

/// Cuts units so that the most that is ever held, of the inputs of segments and of what one saves, is
/// least. That takes about the square root of their number (Chen and others, 2016).
fn segments(units: Range<usize>, saved: &[u64], crossing: &[u64]) -> Vec<Range<usize>> {
    let total: u64 = saved[units.clone()].iter().sum();
    let peak = |segments: &Vec<Range<usize>>| {
        let mut inputs = 0;
        let mut peak = 0;
        for segment in segments {
            inputs += crossing[segment.start];
            peak = peak.max(inputs + saved[segment.clone()].iter().sum::<u64>());
        }
        peak
    };
    let counts = 1..=2 * units.len().isqrt() as u64 + 1;
    let candidates =
        counts.map(|count| segments_within(total.div_ceil(count), units.clone(), saved, crossing));
    candidates.min_by_key(peak).unwrap_or_default()
}

/// Segments that each save no more than `budget` bytes, found from the last.
fn segments_within(
    budget: u64,
    units: Range<usize>,
    saved: &[u64],
    crossing: &[u64],
) -> Vec<Range<usize>> {
    let mut segments = Vec::new();
    let mut end = units.end;
    while end > units.start {
        let mut held = 0;
        let mut best = (u64::MAX, end - 1);
        for start in (units.start..end).rev() {
            held += saved[start];
            if held > budget {
                break;
            }
            // Once a segment is half full, it starts where least crosses.
            let price = if start == units.start {
                0
            } else if 2 * held > budget {
                crossing[start]
            } else {
                u64::MAX
            };
            best = best.min((price, start));
        }
        let (_, start) = best;
        segments.push(start..end);
        end = start;
    }
    segments.reverse();
    segments
}

#[cfg(test)]
mod tests {
    #[test]
    fn segments_start_where_least_crosses() {
        let crossing: Vec<_> = (0..36).map(|unit| if unit % 3 == 0 { 10 } else { 500 }).collect();
        let segments = super::segments(0..36, &[10; 36], &crossing);
        assert!(
            (3..=9).contains(&segments.len()) && segments.iter().all(|units| units.start % 3 == 0),
            "{segments:?}"
        );
        assert!(segments.into_iter().flatten().eq(0..36));
    }
}
