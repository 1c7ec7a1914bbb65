//! Cutting a row of pieces into stages, so that all fit and the slowest is as fast as can be.

use std::ops::Range;

/// The most places that are weighed for a cut.
const MAX_CANDIDATES: usize = 384;

/// What a stage would be like: the bytes by which its fullest tile would be over, and its cycles.
pub(super) type Load = (u64, u64);

/// The first piece of each stage. `prices` has, for each piece, what a cut before it would cost, or
/// `None` where there can be none. `load` is given a stage's number and its pieces. There are fewer
/// than `most` stages only if there are too few places to cut.
pub(super) fn starts(
    prices: &[Option<u64>],
    most: usize,
    load: impl Fn(usize, Range<usize>) -> Option<Load>,
) -> Option<Vec<usize>> {
    let allowed: Vec<_> =
        prices.iter().enumerate().skip(1).filter_map(|(at, price)| Some(((*price)?, at))).collect();
    let cheapest = allowed
        .chunks(allowed.len().div_ceil(MAX_CANDIDATES).max(1))
        .filter_map(|run| run.iter().min());
    let cuts: Vec<_> =
        [(0, 0)].into_iter().chain(cheapest.copied()).chain([(0, prices.len())]).collect();
    // For each number of stages and each cut that they end at: the worst load, the price of their
    // cuts, and the cut that the last starts at.
    let mut best: Vec<Vec<Option<(Load, u64, usize)>>> = vec![vec![None; cuts.len()]];
    best[0][0] = Some(((0, 0), 0, 0));
    for stage in 0..most.min(cuts.len() - 1) {
        let ending_at = |end: usize| {
            let from = |start: usize| {
                let ((over, cycles), paid, _) = best[stage][start]?;
                let own = load(stage, cuts[start].1..cuts[end].1)?;
                let price = cuts[start].0;
                Some(((over.max(own.0), cycles.max(own.1 + price)), paid + price, start))
            };
            (0..end).filter_map(from).min()
        };
        let row = (0..cuts.len()).map(ending_at).collect();
        best.push(row);
    }
    let mut end = cuts.len() - 1;
    let mut starts = Vec::new();
    for row in best[1..].iter().rev() {
        end = row[end]?.2;
        starts.push(cuts[end].1);
    }
    starts.reverse();
    Some(starts)
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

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
            let load = |pieces: std::ops::Range<usize>| {
                (
                    bytes[pieces.clone()].iter().sum::<u64>().saturating_sub(300),
                    cycles[pieces].iter().sum::<u64>(),
                )
            };
            let worst = |a: usize, b: usize| {
                let all = [(load(0..a), 0), (load(a..b), prices[a]), (load(b..count), prices[b])];
                all.iter().fold((0, 0), |worst, (own, price)| {
                    (worst.0.max(own.0), worst.1.max(own.1 + price))
                })
            };
            let plain = (1..count)
                .flat_map(|a| (a + 1..count).map(move |b| (a, b)))
                .map(|(a, b)| worst(a, b))
                .min()
                .unwrap();
            let found =
                super::starts(&prices.iter().copied().map(Some).collect::<Vec<_>>(), 3, |_, it| {
                    Some(load(it))
                })
                .unwrap();
            let found = worst(found[1], found[2]);
            assert!(found.0 == plain.0 && (found.0 > 0 || found.1 == plain.1), "seed {seed}");
        }
    }
}
