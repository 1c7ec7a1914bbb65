//! Finding the addresses that several nests reach, in memory that follows the nests and not their elements.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use super::nest::{Nest, gcd};

/// Equal runs of addresses that belong to one owner.
#[derive(Clone, Copy)]
pub(crate) struct Runs {
    owner: usize,
    starts: Nest,
    len: i32,
}

impl Runs {
    /// The addresses that the nest reads. Repeats along one of its loops may be dropped.
    pub(crate) fn of(owner: usize, nest: &Nest) -> Self {
        let (starts, len) = nest.source_runs();
        Self { owner, starts, len }
    }

    /// How many addresses the runs hold between them.
    pub(crate) fn len(&self) -> usize {
        self.starts.len() * self.len as usize
    }

    fn first(&self) -> Range<i32> {
        self.starts.base.from..self.starts.base.from + self.len
    }

    fn span(&self) -> Range<i32> {
        let reach: i32 =
            self.starts.loops().iter().map(|level| (level.count - 1) * level.step.from).sum();
        self.first().start..self.first().end + reach
    }

    /// Takes out the widest loop, and gives its other trips. `self` is left as the first.
    fn split_off_later(&mut self) -> Option<Self> {
        let widest = self.starts.take_inner(|level| Reverse(level.step.from));
        let mut starts = self.starts.repeated(widest.count - 1, widest.step);
        starts.base = starts.base + widest.step;
        (widest.count > 1).then_some(Self { starts, ..*self })
    }

    /// Whether every loop steps over all that lies within it, so that no two runs meet.
    fn is_ordered(mut self) -> bool {
        while let Some(later) = self.split_off_later() {
            if later.first().start < self.span().end {
                return false;
            }
        }
        true
    }
}

/// Lists addresses that two runs share, with their owners, in ascending order. It finds some if there are any.
pub(crate) fn collisions(all: Vec<Runs>) -> impl Iterator<Item = ([usize; 2], Range<i32>)> {
    let mut runs = ascending(possibly_colliding(all)).peekable();
    let pairs = std::iter::from_fn(move || Some((runs.next()?, runs.peek()?.clone())));
    pairs.filter(|((_, a), (_, b))| b.start < a.end).map(|((first, a), (second, b))| {
        ([first.min(second), first.max(second)], b.start..a.end.min(b.end))
    })
}

/// Leaves out the runs that arithmetic shows to meet nothing: by their spans, as with a matrix's rows, or
/// by their places within a common stride, as with its columns.
fn possibly_colliding(all: Vec<Runs>) -> Vec<Runs> {
    let mut open = groups(all, Runs::span);
    let mut left = Vec::new();
    while let Some(group) = open.pop() {
        let loops = group.iter().flat_map(|runs| runs.starts.loops());
        let stride = loops.fold(0, |stride, level| gcd(stride, level.step.from)).max(1);
        let origin = group[0].first().start;
        let place = |runs: &Runs| {
            let start = (runs.first().start - origin) % stride;
            start..start.saturating_add(runs.len)
        };
        let wraps = group.iter().any(|runs| place(runs).end > stride);
        let columns = if wraps { vec![group] } else { groups(group, place) };
        match &columns[..] {
            [group] if matches!(group[..], [only] if only.is_ordered()) => {}
            [group] => left.extend(group),
            _ => open.extend(columns.into_iter().flat_map(|column| groups(column, Runs::span))),
        }
    }
    left
}

/// The smallest groups whose ranges do not meet another group's, each in ascending order.
fn groups(mut all: Vec<Runs>, range: impl Fn(&Runs) -> Range<i32>) -> Vec<Vec<Runs>> {
    all.sort_by_cached_key(|runs| range(runs).start);
    let mut groups = Vec::<Vec<Runs>>::new();
    let mut end = 0;
    for runs in all {
        match groups.last_mut() {
            Some(group) if range(&runs).start < end => group.push(runs),
            _ => groups.push(vec![runs]),
        }
        end = end.max(range(&runs).end);
    }
    groups
}

/// Every run with its owner, in the order of their starts. Loops are unrolled a trip at a time.
fn ascending(all: Vec<Runs>) -> impl Iterator<Item = (usize, Range<i32>)> {
    let mut serial = 0usize;
    let mut keyed = move |runs: Runs| {
        serial += 1;
        ((runs.first().start, runs.len, runs.owner, serial), runs)
    };
    let mut waiting: BTreeMap<_, _> = all.into_iter().map(&mut keyed).collect();
    std::iter::from_fn(move || {
        let (_, mut runs) = waiting.pop_first()?;
        waiting.extend(std::iter::from_fn(|| runs.split_off_later()).map(&mut keyed));
        Some((runs.owner, runs.first()))
    })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;
    use crate::tensor::nest::Point;

    fn runs(owner: usize, first: i32, loops: &[(i32, i32)]) -> Runs {
        let mut nest = Nest::at(Point::new(first, 0));
        for &(count, stride) in loops {
            nest.repeat(count, Point::new(stride, 0));
        }
        Runs::of(owner, &nest)
    }

    #[test]
    fn the_collisions_are_those_of_a_sorted_list() {
        let mut clear = 0;
        for seed in 0..5000 {
            let rng = &mut Pcg64::seed_from_u64(seed);
            let unit = rng.random_range(1..8);
            let count = rng.random_range(1..5);
            let random = |owner| {
                let mut any = |most| rng.random_range(1..=most);
                let loops = [(any(2), 1), (any(4), unit * any(3)), (any(3), unit * any(9))];
                runs(owner, any(60), &loops)
            };
            let all: Vec<_> = (0..count).map(random).collect();
            let mut list = Vec::new();
            for &Runs { owner, starts, len } in &all {
                starts.for_each(|start| list.push((start.from, start.from + len, owner)));
            }
            list.sort_unstable();
            let mut expected = Vec::new();
            for (&(_, end, owner), &(next_start, next_end, other)) in list.iter().zip(&list[1..]) {
                if next_start < end {
                    let owners = [owner.min(other), owner.max(other)];
                    expected.push((owners, next_start..end.min(next_end)));
                }
            }
            let found: Vec<_> = collisions(all).collect();
            assert_eq!(found, expected, "seed {seed}");
            clear += usize::from(found.is_empty());
        }
        assert!((1000..4000).contains(&clear), "{clear}");
    }

    #[test]
    fn columns_are_told_apart_without_visiting_their_elements() {
        let columns = (0..4).map(|column| runs(column as usize, column, &[(1 << 28, 4)]));
        assert!(possibly_colliding(columns.collect()).is_empty());
    }
}
