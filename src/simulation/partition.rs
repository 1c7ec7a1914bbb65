//! Cutting a row of pieces into stages, so that all fit and the slowest is as fast as can be.

use std::ops::Range;

/// The most places that are weighed for a cut.
const MAX_CANDIDATES: usize = 384;

/// What a stage would be like. Less is better.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Load {
    /// The bytes by which its fullest tile would be over.
    pub(super) excess_bytes: u64,
    pub(super) cycles: u64,
}

impl Load {
    fn worse(self, other: Self) -> Self {
        Self {
            excess_bytes: self.excess_bytes.max(other.excess_bytes),
            cycles: self.cycles.max(other.cycles),
        }
    }
}

/// A place between two pieces, or at an end of the row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cut {
    price: u64,
    /// The piece that comes after it.
    piece: usize,
}

/// The best way to make some number of stages that end at a cut. Less is better.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Solution {
    worst: Load,
    price_of_cuts: u64,
    /// The number of the cut that its last stage starts at.
    last_start: usize,
}

/// For each number of stages up to `most` that can be had, the first piece of each stage. `prices` has, for each piece, what a cut before it would cost, or
/// `None` where there can be none. `load` is given a stage's number and its pieces.
pub(super) fn starts(
    prices: &[Option<u64>],
    most: usize,
    load: impl Fn(usize, Range<usize>) -> Option<Load>,
) -> Vec<Option<Vec<usize>>> {
    let cuts = candidates(prices);
    // It has a row for each number of stages, and a column for each cut that they end at.
    let mut best = vec![vec![None; cuts.len()]];
    best[0][0] = Some(Solution::default());
    for stage in 0..most.min(cuts.len() - 1) {
        let extended = |start: usize, end: usize| {
            let before: Solution = best[stage][start]?;
            let Cut { price, piece } = cuts[start];
            let mut own = load(stage, piece..cuts[end].piece)?;
            own.cycles += price;
            Some(Solution {
                worst: before.worst.worse(own),
                price_of_cuts: before.price_of_cuts + price,
                last_start: start,
            })
        };
        let row = (0..cuts.len())
            .map(|end| (0..end).filter_map(|start| extended(start, end)).min())
            .collect();
        best.push(row);
    }
    let traced_back = |stages: usize| {
        let mut end = cuts.len() - 1;
        let mut starts = Vec::new();
        for row in best[1..=stages].iter().rev() {
            end = row[end]?.last_start;
            starts.push(cuts[end].piece);
        }
        starts.reverse();
        Some(starts)
    };
    (1..best.len()).map(traced_back).collect()
}

/// Both ends of the row, and the cheapest cut of each stretch between them.
fn candidates(prices: &[Option<u64>]) -> Vec<Cut> {
    let allowed: Vec<_> =
        (1..prices.len()).filter_map(|piece| Some(Cut { price: prices[piece]?, piece })).collect();
    let mut cuts = vec![Cut { price: 0, piece: 0 }];
    for stretch in allowed.chunks(allowed.len().div_ceil(MAX_CANDIDATES).max(1)) {
        cuts.extend(stretch.iter().min());
    }
    cuts.push(Cut { price: 0, piece: prices.len() });
    cuts
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn no_other_cut_has_a_faster_slowest_stage() {
        for seed in 0..200 {
            let mut rng = rand_pcg::Pcg64::seed_from_u64(seed);
            let count = rng.random_range(3..10);
            let mut draw =
                |most: u64| (0..count).map(|_| rng.random_range(0..most)).collect::<Vec<_>>();
            let cycles = draw(100);
            let bytes = draw(100);
            let prices = draw(20);
            let load = |pieces: Range<usize>, price: u64| Load {
                excess_bytes: bytes[pieces.clone()].iter().sum::<u64>().saturating_sub(300),
                cycles: cycles[pieces].iter().sum::<u64>() + price,
            };
            let worst = |a: usize, b: usize| {
                load(0..a, 0).worse(load(a..b, prices[a])).worse(load(b..count, prices[b]))
            };
            let plain =
                (1..count).flat_map(|a| (a + 1..count).map(move |b| worst(a, b))).min().unwrap();
            let allowed: Vec<_> = prices.iter().copied().map(Some).collect();
            let found =
                starts(&allowed, 3, |_, pieces| Some(load(pieces, 0))).pop().flatten().unwrap();
            let found = worst(found[1], found[2]);
            assert_eq!(found.excess_bytes, plain.excess_bytes, "seed {seed}");
            assert!(found.excess_bytes > 0 || found.cycles == plain.cycles, "seed {seed}");
        }
    }
}
