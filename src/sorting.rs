//! A stable sort whose code is compiled once.
//!
//! The standard library's sorts are compiled again for every closure, at several kilobytes each. With
//! one at every call, they took a seventh of the compiler's time in optimising. They are faster, so
//! kernels and the exchange use them, and everything else uses this.

use std::cmp::Ordering;

pub(crate) trait CompactSort<T> {
    fn compact_sort(&mut self)
    where
        T: Ord;

    fn compact_sort_by(&mut self, compare: impl Fn(&T, &T) -> Ordering);

    /// Each item's key is worked out once.
    fn compact_sort_by_key<K: Ord>(&mut self, key: impl FnMut(&T) -> K);
}

impl<T> CompactSort<T> for [T] {
    fn compact_sort(&mut self)
    where
        T: Ord,
    {
        self.compact_sort_by(T::cmp);
    }

    fn compact_sort_by(&mut self, compare: impl Fn(&T, &T) -> Ordering) {
        let swaps = sorting_swaps(self.len(), &|a, b| compare(&self[a], &self[b]));
        apply(self, &swaps);
    }

    fn compact_sort_by_key<K: Ord>(&mut self, mut key: impl FnMut(&T) -> K) {
        let mut keys = Vec::with_capacity(self.len());
        for item in self.iter() {
            keys.push(key(item));
        }
        apply(self, &sorting_swaps(keys.len(), &|a, b| keys[a].cmp(&keys[b])));
    }
}

/// Gives, for each position in turn, the position to swap it with. `compare` takes two items' indices.
fn sorting_swaps(len: usize, compare: &dyn Fn(usize, usize) -> Ordering) -> Vec<usize> {
    let mut swaps: Vec<usize> = (0..len).collect();
    swaps.sort_by(|&a, &b| compare(a, b));
    for position in 0..len {
        // If the item that belongs here began at an earlier position, earlier swaps have moved it on.
        let mut source = swaps[position];
        while source < position {
            source = swaps[source];
        }
        swaps[position] = source;
    }
    swaps
}

fn apply<T>(items: &mut [T], swaps: &[usize]) {
    for (position, &source) in swaps.iter().enumerate() {
        items.swap(position, source);
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn it_gives_the_order_of_the_standard_stable_sort() {
        let mut rng = rand_pcg::Pcg64::seed_from_u64(0);
        for len in 0..100 {
            let items: Vec<(u8, usize)> =
                (0..len).map(|nth| (rng.random_range(0..9), nth)).collect();
            let mut expected = items.clone();
            expected.sort_by_key(|&(key, _)| key);

            let mut by_key = items.clone();
            by_key.compact_sort_by_key(|&(key, _)| key);
            assert_eq!(by_key, expected);
            let mut whole = items;
            whole.compact_sort();
            assert_eq!(whole, expected);
        }
    }
}
