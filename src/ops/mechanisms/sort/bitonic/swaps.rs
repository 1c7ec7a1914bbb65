//! One tile's compare-and-swaps, on values.

use std::hint::select_unpredictable;

use super::network::Compare;
use super::placement::Placement;
use crate::ops::mechanisms::sort::order::Direction;
use crate::tensor::number::Number;

pub(super) struct Swaps<'a> {
    pub(super) placement: &'a Placement,
    pub(super) site: usize,
    pub(super) compare: Compare,
    pub(super) rows: usize,
    pub(super) direction: Direction,
}

impl Swaps<'_> {
    pub(super) fn run<N: Number, I: Copy + Ord>(&self, keys: &mut [N], indices: &mut [I]) {
        let Self { placement, site, compare, rows, direction } = *self;
        placement.for_each_run(site, compare.run * rows, |pair, lower, upper| {
            let upper = upper..upper + lower.len();
            let sides =
                if compare.is_ascending(pair / rows) { [lower, upper] } else { [upper, lower] };
            let apart = "the two elements of a pair are apart";
            let keys = keys.get_disjoint_mut(sides.clone()).expect(apart);
            put_in_order(keys, indices.get_disjoint_mut(sides).expect(apart), direction);
        });
    }
}

/// Leaves the entry of each pair that comes first on the first side. The loop has no branches, so that it
/// is vectorised.
fn put_in_order<N: Number, I: Copy + Ord>(
    [first_keys, second_keys]: [&mut [N]; 2],
    [first_indices, second_indices]: [&mut [I]; 2],
    direction: Direction,
) {
    let descends = direction == Direction::Descending;
    let is_above = |a: N, b: N| (a > b) | (a.is_nan() & !b.is_nan());
    let keys = first_keys.iter_mut().zip(second_keys);
    for ((a, b), (i, j)) in keys.zip(first_indices.iter_mut().zip(second_indices)) {
        let above = is_above(*a, *b);
        let differ = above | is_above(*b, *a);
        let swaps = (differ & (above != descends)) | (!differ & (*i > *j));
        (*a, *b) = (select_unpredictable(swaps, *b, *a), select_unpredictable(swaps, *a, *b));
        (*i, *j) = (select_unpredictable(swaps, *j, *i), select_unpredictable(swaps, *i, *j));
    }
}
