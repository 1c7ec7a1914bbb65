//! Checkpoints: where the forward pass is cut into segments, each of which keeps only its inputs.

use std::collections::HashSet;
use std::ops::Range;

use super::network::Network;
use super::pattern::{Named, matching};
use super::tensor::Origin;
use crate::error::{Error, Result, invalid};
use crate::model::settings::{Key, Settings};

/// Marks the outputs of the ops that `--checkpoint` names.
pub(super) fn mark(network: Network, settings: &Settings) -> Result<Network> {
    if settings.checkpoint.is_empty() {
        return Ok(network);
    }
    if !settings.recompute {
        let error = invalid!("--checkpoint says what --recompute keeps; add --recompute");
        return Err(settings.blame(Key::Checkpoint, error));
    }
    let ops: Vec<_> = network.rows.all().map(|row| Named::op(&row.name, &row.op_type)).collect();
    let mut kept = Vec::new();
    for pattern in &settings.checkpoint {
        let blame = |error: Error| {
            settings.blame(Key::Checkpoint.slot(pattern), error.about("--checkpoint"))
        };
        let names: HashSet<_> = matching(pattern, "op", &ops).map_err(blame)?.into_iter().collect();
        let before = kept.len();
        for (_, node) in network.nodes() {
            let mut own_names = [&node.row.name].into_iter().chain(&node.row.fused);
            if own_names.any(|name| names.contains(name.as_str())) {
                let outputs = node.outputs.iter().copied();
                kept.extend(outputs.filter(|&id| network.tensor(id).origin != Origin::Added));
            }
        }
        if kept.len() == before {
            return Err(blame(invalid!("`{pattern}` matches no op that runs")));
        }
    }
    let mut draft = network.into_draft();
    for id in kept {
        draft.tensor_mut(id).is_checkpoint = true;
    }
    Ok(draft.finish())
}

/// What the choice of checkpoints goes by. Each list has an entry for each unit.
pub(super) struct Sizes {
    /// The bytes that the backward pass reads.
    pub(super) saved: Vec<u64>,
    /// The bytes that a segment which starts there must keep, beyond the inputs of its stage.
    pub(super) crossing: Vec<u64>,
}

impl Sizes {
    /// Cuts units so that the most that is ever held, of the inputs of segments and of what one saves, is
    /// least. That takes about the square root of their number (Chen and others, 2016). In a pipeline, the
    /// inputs are held for each of so many micro-batches `in_flight`.
    pub(super) fn segments(&self, units: Range<usize>, in_flight: usize) -> Vec<Range<usize>> {
        let total: u64 = self.saved[units.clone()].iter().sum();
        let peak = |segments: &Vec<Range<usize>>| {
            let input_of = |segment: &Range<usize>| self.crossing[segment.start];
            let all_inputs: u64 = segments.iter().map(input_of).sum();
            let mut inputs = 0;
            let mut peak = 0;
            for segment in segments {
                inputs += input_of(segment);
                // A stash keeps its memory, however few of its entries are still needed.
                let held = if in_flight > 1 { all_inputs * in_flight as u64 } else { inputs };
                peak = peak.max(held + self.saved[segment.clone()].iter().sum::<u64>());
            }
            peak
        };
        let counts = 1..=2 * units.len().isqrt() as u64 + 1;
        let candidates = counts.map(|count| self.within(total.div_ceil(count), units.clone()));
        candidates.min_by_key(peak).unwrap_or_default()
    }

    /// Segments that each save no more than `budget` bytes, found from the last.
    fn within(&self, budget: u64, units: Range<usize>) -> Vec<Range<usize>> {
        let mut segments = Vec::new();
        let mut end = units.end;
        while end > units.start {
            let mut held = 0;
            let mut best = (u64::MAX, end - 1);
            for start in (units.start..end).rev() {
                held += self.saved[start];
                if held > budget {
                    break;
                }
                // Once a segment is half full, it starts where least crosses.
                let price = if start == units.start {
                    0
                } else if 2 * held > budget {
                    self.crossing[start]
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
}

#[cfg(test)]
mod tests {
    use super::Sizes;

    fn layers() -> Sizes {
        let crossing = (0..36).map(|unit| if unit % 3 == 0 { 10 } else { 500 }).collect();
        Sizes { saved: vec![10; 36], crossing }
    }

    #[test]
    fn segments_start_where_least_crosses() {
        let segments = layers().segments(0..36, 1);
        assert!(
            (3..=9).contains(&segments.len()) && segments.iter().all(|units| units.start % 3 == 0),
            "{segments:?}"
        );
        assert!(segments.into_iter().flatten().eq(0..36));
    }

    #[test]
    fn deep_stashes_have_fewer_checkpoints() {
        let counts = [1, 4, 40].map(|in_flight| layers().segments(0..36, in_flight).len());
        assert!(counts[0] > counts[1] && counts[1] > 1 && counts[2] == 1, "{counts:?}");
    }
}
