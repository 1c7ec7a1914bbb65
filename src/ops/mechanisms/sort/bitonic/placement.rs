//! Where PopLibs puts the elements for one step: both of a pair on one tile, and pairs shared evenly.

use std::ops::Range;

use crate::tensor::{DType, Location, Mapping, TileId, TileRange};

pub(super) struct Placement {
    pub(super) mapping: Mapping,
    pub(super) distance: usize,
    /// The tiles that have any pairs.
    pub(super) tiles: Vec<TileId>,
    items: Vec<Vec<Item>>,
}

/// Consecutive pairs on a tile: part of one block of `2·distance` elements, or some whole blocks.
struct Item {
    first_pair: usize,
    pairs: usize,
    /// Where its first lower and upper elements are in the tile's share.
    lower: usize,
    upper: usize,
}

/// Neighbouring elements that go to one tile, which is counted from the scope's first.
struct Run {
    start: usize,
    len: usize,
    tile: usize,
}

impl Placement {
    pub(super) fn new(len: usize, distance: usize, active: usize, on: TileRange) -> Self {
        let tiles = on.len();
        let pairs =
            active / (2 * distance) * distance + (active % (2 * distance)).saturating_sub(distance);
        let per_tile = pairs.div_ceil(tiles).max(1);
        let lower = |pair: usize| 2 * distance * (pair / distance) + pair % distance;
        let mut runs = Vec::new();
        let mut loads = vec![0; tiles];
        let mut spans = Vec::new();
        for (tile, first) in (0..pairs).step_by(per_tile).enumerate() {
            let end = pairs.min(first + per_tile);
            let whole_from = first.next_multiple_of(distance).min(end);
            let whole_to = (end - end % distance).max(whole_from);
            let parts = [first..whole_from, whole_from..whole_to, whole_to..end];
            let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
            for part in &parts {
                let at = lower(part.start);
                if part.len() >= distance {
                    runs.push(Run { start: at, len: 2 * part.len(), tile });
                } else {
                    runs.extend([at, at + distance].map(|start| Run {
                        start,
                        len: part.len(),
                        tile,
                    }));
                }
            }
            loads[tile] = 2 * (end - first);
            spans.push(parts);
        }
        runs.sort_unstable_by_key(|run| run.start);
        place_idle(&mut runs, &mut loads, len);
        let mapping = Mapping::runs(&[len], runs.iter().map(|run| (run.len, on.tile(run.tile))));

        let view = mapping.preview(DType::U8);
        let place = |position: usize| {
            let Location { tile, address, .. } = view.element(position);
            address - mapping.footprint().addresses(tile).start
        };
        let item = |part: &Range<usize>| {
            let at = lower(part.start);
            Item {
                first_pair: part.start,
                pairs: part.len(),
                lower: place(at),
                upper: place(at + distance),
            }
        };
        let items = spans.iter().map(|parts| parts.iter().map(item).collect()).collect();
        Self { tiles: (0..spans.len()).map(|nth| on.tile(nth)).collect(), mapping, distance, items }
    }

    /// A tile's numbers of work items and of pairs.
    pub(super) fn work(&self, site: usize) -> (usize, usize) {
        (self.items[site].len(), self.items[site].iter().map(|item| item.pairs).sum())
    }

    /// Visits a tile's pairs in runs, none of which passes a multiple of `period`. It gives the number of
    /// the first pair, and the places in the tile's share of the lower elements and of the first upper one.
    pub(super) fn for_each_run(
        &self,
        site: usize,
        period: usize,
        mut visit: impl FnMut(usize, Range<usize>, usize),
    ) {
        for item in &self.items[site] {
            for start in (0..item.pairs).step_by(self.distance) {
                let end = item.pairs.min(start + self.distance);
                let mut pair = start;
                while pair < end {
                    let number = item.first_pair + pair;
                    let len = (end - pair).min(period - number % period);
                    let lower = item.lower + start + pair;
                    visit(number, lower..lower + len, item.upper + start + pair);
                    pair += len;
                }
            }
        }
    }
}

/// Gives the elements that are in no pair, in order, to the first tiles with less than an even
/// share. An odd one left over joins the last tile in use.
fn place_idle(runs: &mut Vec<Run>, loads: &mut [usize], len: usize) {
    let share = 2 * (len / 2).div_ceil(loads.len());
    let starts = runs.iter().map(|run| run.start).chain([len]);
    let ends = [0].into_iter().chain(runs.iter().map(|run| run.start + run.len));
    let gaps: Vec<_> = ends.zip(starts).map(|(from, to)| from..to).collect();
    let mut tile = 0;
    let mut even = len - len % 2 - loads.iter().sum::<usize>();
    for mut gap in gaps {
        while !gap.is_empty() && even > 0 {
            tile += loads[tile..].iter().take_while(|&&load| load >= share).count();
            let taken = gap.len().min(share - loads[tile]).min(even);
            runs.push(Run { start: gap.start, len: taken, tile });
            gap.start += taken;
            loads[tile] += taken;
            even -= taken;
        }
        if !gap.is_empty() {
            let last_used = loads.iter().rposition(|&load| load > 0).unwrap_or(0);
            runs.push(Run { start: gap.start, len: gap.len(), tile: last_used });
        }
    }
    runs.sort_unstable_by_key(|run| run.start);
}
