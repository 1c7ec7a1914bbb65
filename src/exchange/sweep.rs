//! A sweep over addresses that finds where the set of groups that want them changes.
//!
//! Strided spans make that set periodic. The sweep visits two periods of a periodic stretch and
//! counts the rest, so its time and memory follow the spans and not their elements.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use super::queues::SetHash;
use super::span::Span;
use crate::tensor::nest::{Flow, GO_ON, gcd};

/// The most spans that one sweep may unroll. Only many unrelated strides on one tile come near it.
const MAX_UNROLLED: usize = 1 << 25;

/// Addresses that one group of tiles wants.
#[derive(Clone)]
pub(super) struct Claim {
    pub(super) group: u32,
    pub(super) span: Span,
}

/// A longest run of wanted addresses that have one label.
pub(super) struct Fragment<L> {
    pub(super) label: L,
    pub(super) addresses: Range<i32>,
    /// How many runs of this label and length it stands for. The others lie at later addresses.
    pub(super) count: u64,
}

/// Cuts claimed addresses into fragments. One value serves many sweeps, to reuse its memory.
pub(super) struct Sweep<L> {
    wanting: GroupSet,
    edges: Vec<Edge>,
    fragments: Vec<Fragment<L>>,
    /// The label of the run that the sweep is in, which is `None` between claims.
    open_label: Option<L>,
    open_start: i32,
    unrolled: usize,
}

/// The address at which a group's run starts or ends.
#[derive(Clone, Copy)]
struct Edge {
    address: i32,
    group: u32,
    is_start: bool,
}

impl<L: Copy + PartialEq> Sweep<L> {
    /// Claims may name any group below `groups`.
    pub(super) fn new(groups: usize) -> Self {
        Self {
            wanting: GroupSet::new(groups),
            edges: Vec::new(),
            fragments: Vec::new(),
            open_label: None,
            open_start: 0,
            unrolled: 0,
        }
    }

    /// The fragments in ascending order, or `None` if they are too many to list. `label` sees each
    /// set of groups in the order of the first address that the set wants.
    pub(super) fn fragments(
        &mut self,
        claims: &mut [Claim],
        mut label: impl FnMut(&GroupSet) -> L,
    ) -> Option<&mut [Fragment<L>]> {
        let end = claims.iter().map(|claim| claim.span.end).max().unwrap_or(0);
        self.fragments.clear();
        self.open_label = None;
        self.unrolled = 0;
        self.visit(claims, 0..end, 1, &mut label).continue_value()?;
        self.relabel(end, None, 1);
        Some(&mut self.fragments)
    }

    /// Sweeps a window that stands for `count` equal ones. Every claim reaches into the window.
    fn visit(
        &mut self,
        claims: &mut [Claim],
        window: Range<i32>,
        count: u64,
        label: &mut impl FnMut(&GroupSet) -> L,
    ) -> Flow {
        if claims.iter().all(|claim| claim.span.is_run()) {
            self.visit_runs(claims, window, count, label);
            return GO_ON;
        }
        let stretches = periodic_stretches(claims, &window);
        let mut claims = ClaimCursor::new(claims);
        let mut start = window.start;
        for stretch in stretches {
            // The first period ends a run that began before the stretch. Each later period ends
            // the same runs as the second does.
            let second = stretch.start + stretch.period..stretch.start + 2 * stretch.period;
            let later_count = count * (stretch.periods - 1) as u64;
            self.unroll(&mut claims, start..second.start, count, label)?;
            self.unroll(&mut claims, second.clone(), later_count, label)?;
            start = stretch.start + stretch.periods * stretch.period;
            if second.contains(&self.open_start) {
                self.open_start += start - second.end;
            }
        }
        if start < window.end {
            self.unroll(&mut claims, start..window.end, count, label)?;
        }
        GO_ON
    }

    /// Sweeps a window with its widest strides unrolled. Narrower strides may then be periodic.
    fn unroll(
        &mut self,
        claims: &mut ClaimCursor<'_>,
        window: Range<i32>,
        count: u64,
        label: &mut impl FnMut(&GroupSet) -> L,
    ) -> Flow {
        let claims = claims.advance_to(&window);
        let widest = claims.iter().map(|claim| claim.span.stride()).max().unwrap_or(1);
        let mut unrolled = Vec::new();
        for &claim in claims {
            // Taking similar strides together keeps the recursion shallow.
            if claim.span.is_run() || claim.span.stride() <= widest / 2 {
                unrolled.push(claim.clone());
                continue;
            }
            let trips = claim.span.trips_within(&window);
            self.unrolled += trips.len();
            if self.unrolled > MAX_UNROLLED {
                return ControlFlow::Break(());
            }
            unrolled.extend(trips.map(|span| Claim { group: claim.group, span }));
        }
        self.visit(&mut unrolled, window, count, label)
    }

    /// Sweeps a window whose claims are all plain runs.
    fn visit_runs(
        &mut self,
        claims: &[Claim],
        window: Range<i32>,
        count: u64,
        label: &mut impl FnMut(&GroupSet) -> L,
    ) {
        let mut edges = std::mem::take(&mut self.edges);
        edges.clear();
        for &Claim { group, ref span } in claims {
            edges.push(Edge { address: span.start.max(window.start), group, is_start: true });
            edges.push(Edge { address: span.end.min(window.end), group, is_start: false });
        }
        edges.sort_unstable_by_key(|edge| edge.address);
        if edges.first().is_none_or(|edge| edge.address > window.start) {
            self.relabel(window.start, None, count);
        }
        for at_once in edges.chunk_by(|a, b| a.address == b.address) {
            for edge in at_once {
                if edge.is_start {
                    self.wanting.insert(edge.group as usize);
                } else {
                    self.wanting.remove(edge.group as usize);
                }
            }
            // The next window decides whether the open run goes on past this one.
            let address = at_once[0].address;
            if address < window.end {
                let is_wanted = !self.wanting.members.is_empty();
                let next_label = is_wanted.then(|| label(&self.wanting));
                self.relabel(address, next_label, count);
            }
        }
        self.edges = edges;
    }

    /// Ends the open run at `address`, unless the label stays the same.
    fn relabel(&mut self, address: i32, next_label: Option<L>, count: u64) {
        if next_label == self.open_label {
            return;
        }
        if let Some(label) = self.open_label {
            self.fragments.push(Fragment { label, addresses: self.open_start..address, count });
        }
        self.open_label = next_label;
        self.open_start = address;
    }
}

/// Finds the claims that reach into each of some ascending windows, without a look at the others.
struct ClaimCursor<'a> {
    /// The claims that start after every window so far, in ascending order.
    pending: &'a [Claim],
    active: Vec<&'a Claim>,
}

impl<'a> ClaimCursor<'a> {
    fn new(claims: &'a mut [Claim]) -> Self {
        claims.sort_unstable_by_key(|claim| claim.span.start);
        Self { pending: claims, active: Vec::new() }
    }

    fn advance_to(&mut self, window: &Range<i32>) -> &[&'a Claim] {
        let started = self.pending.partition_point(|claim| claim.span.start < window.end);
        self.active.extend(&self.pending[..started]);
        self.pending = &self.pending[started..];
        self.active.retain(|claim| claim.span.end > window.start);
        &self.active
    }
}

/// Addresses over which the groups that want them repeat, at least three times.
struct PeriodicStretch {
    start: i32,
    period: i32,
    periods: i32,
}

/// The periodic stretches of a window, in ascending order. No claim starts or ends inside one.
fn periodic_stretches(claims: &[Claim], window: &Range<i32>) -> Vec<PeriodicStretch> {
    /// A stride too wide to repeat stands for addresses that have no period.
    const IRREGULAR: i32 = i32::MAX;

    /// The address at which a stride starts or stops counting towards the period.
    struct Change {
        address: i32,
        stride: i32,
        users: i32,
    }

    let mut changes = Vec::with_capacity(2 * claims.len());
    let mut add = |addresses: Range<i32>, stride| {
        for (address, users) in [(addresses.start, 1), (addresses.end, -1)] {
            let address = address.clamp(window.start, window.end);
            changes.push(Change { address, stride, users });
        }
    };
    for Claim { span, .. } in claims {
        add(span.start..span.end, span.stride());
        // Where trips interleave, fewer of them cover the span's two ends than its middle.
        let overlap = span.trip_overlap();
        if overlap > 0 {
            add(span.start..span.start + overlap, IRREGULAR);
            add(span.end - overlap..span.end, IRREGULAR);
        }
    }
    changes.sort_unstable_by_key(|change| change.address);

    let mut stretches = Vec::new();
    let mut users_by_stride = BTreeMap::<i32, i32>::new();
    for (change, next) in changes.iter().zip(&changes[1..]) {
        let users = users_by_stride.entry(change.stride).or_default();
        *users += change.users;
        if *users == 0 {
            users_by_stride.remove(&change.stride);
        }
        let len = next.address - change.address;
        if let Some(period) = common_multiple(users_by_stride.keys().rev().copied(), len / 3)
            && period > 1
        {
            let periods = len / period;
            stretches.push(PeriodicStretch { start: change.address, period, periods });
        }
    }
    stretches
}

/// The least common multiple of some strides, unless it is over `limit`.
fn common_multiple(strides: impl Iterator<Item = i32>, limit: i32) -> Option<i32> {
    let mut multiple = 1;
    for stride in strides {
        if stride > limit {
            return None;
        }
        multiple = (multiple / gcd(multiple, stride)).checked_mul(stride)?;
    }
    (multiple <= limit).then_some(multiple)
}

/// The groups that want the address which a sweep has reached.
pub(super) struct GroupSet {
    /// The groups in no order.
    pub(super) members: Vec<usize>,
    pub(super) hash: SetHash,
    groups: Vec<Membership>,
}

struct Membership {
    /// How many of the group's runs hold the address.
    runs: u32,
    /// The group's index in the members, while it has any such runs.
    index: u32,
    /// The hash of a set that holds only this group.
    hash: SetHash,
}

impl GroupSet {
    fn new(groups: usize) -> Self {
        let absent = |group| Membership { runs: 0, index: 0, hash: SetHash::of(group) };
        let groups = (0..groups).map(absent).collect();
        Self { members: Vec::new(), hash: SetHash::default(), groups }
    }

    fn insert(&mut self, group: usize) {
        let membership = &mut self.groups[group];
        membership.runs += 1;
        if membership.runs == 1 {
            membership.index = self.members.len() as u32;
            self.members.push(group);
            self.hash = self.hash.toggled(membership.hash);
        }
    }

    fn remove(&mut self, group: usize) {
        let membership = &mut self.groups[group];
        membership.runs -= 1;
        if membership.runs == 0 {
            let index = membership.index;
            self.hash = self.hash.toggled(membership.hash);
            self.members.swap_remove(index as usize);
            if let Some(&moved) = self.members.get(index as usize) {
                self.groups[moved].index = index;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;
    use crate::tensor::nest::{Nest, Point};

    /// Each loop is a count and a stride.
    fn nest(first: i32, loops: &[(i32, i32)]) -> Nest {
        let mut nest = Nest::at(Point::new(first, 0));
        for &(count, stride) in loops {
            nest.repeat(count, Point::new(stride, 0));
        }
        nest
    }

    /// A bit for each group in the set.
    fn mask(wanting: &GroupSet) -> u32 {
        wanting.members.iter().map(|group| 1 << group).sum()
    }

    /// Each label with the length and the count of its runs.
    fn histogram(runs: impl Iterator<Item = (u32, usize, u64)>) -> BTreeMap<(u32, usize), u64> {
        let mut histogram = BTreeMap::new();
        for (label, len, count) in runs {
            *histogram.entry((label, len)).or_default() += count;
        }
        histogram
    }

    fn in_order_of_first_use(labels: impl Iterator<Item = u32>) -> Vec<u32> {
        let mut seen = std::collections::HashSet::new();
        labels.filter(|&label| label != 0 && seen.insert(label)).collect()
    }

    #[test]
    fn the_fragments_are_those_of_a_list_of_every_address() {
        let mut sweep = Sweep::new(3);
        let mut folded = 0;
        for seed in 0..4000 {
            let rng = &mut Pcg64::seed_from_u64(seed);
            let row = rng.random_range(1..60);
            let mut claims = Vec::new();
            let mut masks = vec![0; 4000];
            for _ in 0..rng.random_range(1..5) {
                let mut up_to = |most| rng.random_range(1..=most);
                let loops = [(up_to(3), 1), (up_to(30), up_to(6)), (up_to(20), row * up_to(3))];
                let nest = nest(up_to(40), &loops[up_to(2) as usize - 1..up_to(2) as usize + 1]);
                let group = rng.random_range(0..3);
                nest.for_each(|point| masks[point.from as usize] |= 1 << group);
                claims.push(Claim { group, span: Span::of(&nest) });
            }
            let mut labelled = Vec::new();
            let label = |wanting: &GroupSet| {
                labelled.push(mask(wanting));
                mask(wanting)
            };
            let fragments = sweep.fragments(&mut claims, label).unwrap();
            let found = fragments.iter().map(|run| (run.label, run.addresses.len(), run.count));
            let runs = masks.chunk_by(|a, b| a == b).filter(|run| run[0] != 0);
            let expected = runs.map(|run| (run[0], run.len(), 1));
            assert_eq!(histogram(found), histogram(expected), "seed {seed}");
            assert_eq!(
                in_order_of_first_use(labelled.into_iter()),
                in_order_of_first_use(masks.into_iter()),
                "seed {seed}"
            );
            folded += usize::from(fragments.iter().any(|fragment| fragment.count > 1));
        }
        assert!(folded > 2000, "only {folded} cases had a periodic stretch");
    }

    #[test]
    fn strides_of_strides_are_swept_without_visiting_their_elements() {
        const WIDTH: i32 = 30_000;
        let every = |step: i32| nest(0, &[(WIDTH / step, step), (WIDTH / step, step * WIDTH)]);
        let mut claims = [(0, every(2)), (1, every(3))]
            .map(|(group, nest)| Claim { group, span: Span::of(&nest) });
        let mut sweep = Sweep::new(2);
        let fragments = sweep.fragments(&mut claims, mask).unwrap();
        let wanted_by_both = fragments.iter().filter(|fragment| fragment.label == 0b11);
        assert_eq!(wanted_by_both.map(|fragment| fragment.count).sum::<u64>(), 5000 * 5000);
        assert!(sweep.unrolled < 1000, "{}", sweep.unrolled);
    }
}
