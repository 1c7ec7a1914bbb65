//! Choosing what the backward pass computes again, in place of keeping it.

use std::ops::Range;

use super::network::{Label, Network, Phase};
use super::remake::AGAIN;
use crate::error::Result;
use crate::model::settings::Settings;
use crate::ops::deployment::is_view;
use crate::tiles::Target;

/// What is computed again of a segment: a run of units that the backward pass undoes at a stretch.
#[derive(Clone, Copy, PartialEq)]
enum Again {
    Nothing,
    /// Views, and what follows from weights alone, are not worth a stash.
    WhatIsCheap,
    Everything,
}

/// With `--recompute`, a stage of a pipeline keeps only its inputs. The last stage, and each IPU where
/// there is no pipeline, is cut into segments that keep only theirs, but for the last.
pub(super) fn pass(mut network: Network, settings: &Settings, target: &Target) -> Result<Network> {
    let recomputes = settings.deployment.recompute;
    let last_stage = network.stages.len().saturating_sub(1);
    if !recomputes && last_stage == 0 {
        return Ok(network);
    }
    let mut places = vec![(0, 0); network.unit_count()];
    for (_, node) in network.live_nodes().filter(|it| it.1.phase == Phase::Forward) {
        places[node.unit] = (node.stage, node.tiles.map_or(0, |tiles| tiles.start / target.tiles));
    }
    let saved = network.saved_bytes();
    let crossing = network.crossing_bytes();
    let fixed = network.fixed_tensors();
    // For each unit, the first of its segment.
    let mut segment_of: Vec<(usize, Again)> = Vec::new();
    for run in places.chunk_by(PartialEq::eq) {
        let units = segment_of.len()..segment_of.len() + run.len();
        let (segments, last) = match (run[0].0 == last_stage, recomputes) {
            (true, true) => (segments(units, &saved, &crossing), Again::Nothing),
            (true, false) => (vec![units], Again::Nothing),
            (false, true) => (vec![units], Again::Everything),
            (false, false) => (vec![units], Again::WhatIsCheap),
        };
        for (nth, segment) in segments.iter().enumerate() {
            let again = if nth + 1 == segments.len() { last } else { Again::Everything };
            segment_of.resize(segment.end, (segment.start, again));
        }
    }
    network.remake(|maker, reader| {
        let own =
            segment_of.get(maker.unit).filter(|&own| segment_of.get(reader.unit) == Some(own))?;
        let is_cheap = is_view(&maker.op) || maker.outputs.iter().all(|id| fixed[id.0]);
        let is_remade = own.1 == Again::Everything || (own.1 == Again::WhatIsCheap && is_cheap);
        let label = || -> Label {
            maker.beside(format!("{}{AGAIN}", maker.name), &maker.op_type, Phase::Backward)
        };
        (is_remade && (maker.phase, reader.phase) == (Phase::Forward, Phase::Backward)).then(label)
    });
    Ok(network)
}

/// Cuts units so that the most that is ever held, of the inputs of segments and of what one saves, is
/// least. That takes about the square root of their number (Chen and others, 2016).
fn segments(units: Range<usize>, saved: &[u64], crossing: &[u64]) -> Vec<Range<usize>> {
    let total: u64 = saved[units.clone()].iter().sum();
    let within = |budget: u64| {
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
                // Once it is half full, it starts where least crosses.
                let price = match start == units.start {
                    true => 0,
                    false if 2 * held > budget => crossing[start],
                    false => u64::MAX,
                };
                best = best.min((price, start));
            }
            segments.push(best.1..std::mem::replace(&mut end, best.1));
        }
        segments.reverse();
        segments
    };
    let peak = |segments: &Vec<Range<usize>>| {
        let held = segments.iter().scan(0, |inputs, segment| {
            *inputs += crossing[segment.start];
            Some(*inputs + saved[segment.clone()].iter().sum::<u64>())
        });
        held.max()
    };
    let counts = 1..=2 * units.len().isqrt() as u64 + 1;
    counts.map(|count| within(total.div_ceil(count))).min_by_key(peak).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    #[test]
    fn segments_start_where_least_crosses() {
        let crossing: Vec<_> = (0..36).map(|unit| if unit % 3 == 0 { 10 } else { 500 }).collect();
        let segments = super::segments(0..36, &[10; 36], &crossing);
        assert!(
            (3..=9).contains(&segments.len()) && segments.iter().all(|it| it.start % 3 == 0),
            "{segments:?}"
        );
        assert!(segments.into_iter().flatten().eq(0..36));
    }
}
