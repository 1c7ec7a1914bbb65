//! Loop nests: the unit in which elements are located, costed and moved.
//!
//! A nest is a base and a few loops, each a count and a step. Pushing one through a view never
//! visits its elements: where a loop would wrap round an axis it is factored or cut.

use std::ops::{Add, ControlFlow, Mul};

/// Five loops keep a nest within 128 bytes, which the compiler copies without a call.
pub(crate) const MAX_LOOPS: usize = 5;

/// Whether a walk goes on.
pub(crate) type Flow = ControlFlow<()>;
pub(crate) const GO_ON: Flow = ControlFlow::Continue(());

/// An element's coordinates, or the step between two elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Point {
    /// Its position in whatever is being read.
    pub(crate) from: i32,
    /// Its position in whatever is being written.
    pub(crate) to: i32,
    /// Its coordinate along the axis last peeled off `from`.
    pub(crate) digit: i32,
    /// The part of the next `from` that the peeled axes make up.
    pub(crate) partial: i32,
}

impl Point {
    pub(crate) fn new(from: i32, to: i32) -> Self {
        Self { from, to, digit: 0, partial: 0 }
    }
}

impl Add for Point {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self {
            from: self.from + other.from,
            to: self.to + other.to,
            digit: self.digit + other.digit,
            partial: self.partial + other.partial,
        }
    }
}

impl Mul<i32> for Point {
    type Output = Self;
    fn mul(self, n: i32) -> Self {
        Self {
            from: self.from * n,
            to: self.to * n,
            digit: self.digit * n,
            partial: self.partial * n,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Loop {
    pub(crate) count: i32,
    pub(crate) step: Point,
}

impl Loop {
    pub(crate) const ONCE: Self =
        Self { count: 1, step: Point { from: 1, to: 1, digit: 0, partial: 0 } };
}

/// The points `base + Σ i·step`. Loops are in no order, have counts of two or more, and never step
/// backwards in `from`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Nest {
    pub(crate) base: Point,
    depth: usize,
    loops: [Loop; MAX_LOOPS],
}

impl Nest {
    pub(crate) fn at(base: Point) -> Self {
        Self { base, ..Self::default() }
    }

    /// A nest that takes `len` neighbouring positions to neighbouring positions.
    pub(crate) fn run(from: usize, to: usize, len: usize) -> Self {
        Self::at(Point::new(from as i32, to as i32)).repeated(len as i32, Point::new(1, 1))
    }

    /// Adds a loop, for which there must be room.
    #[inline]
    pub(crate) fn repeat(&mut self, count: i32, step: Point) {
        if count > 1 {
            self.loops[self.depth] = Loop { count, step };
            self.depth += 1;
            self.face_forward(self.depth - 1);
        }
    }

    #[inline]
    pub(crate) fn repeated(mut self, count: i32, step: Point) -> Self {
        self.repeat(count, step);
        self
    }

    #[inline]
    pub(crate) fn loops(&self) -> &[Loop] {
        &self.loops[..self.depth]
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.loops().iter().map(|level| level.count as usize).product()
    }

    #[inline]
    fn face_forward(&mut self, index: usize) {
        let Loop { count, step } = self.loops[index];
        if step.from < 0 {
            self.base = self.base + step * (count - 1);
            self.loops[index].step = step * -1;
        }
    }

    /// Applies a linear map to the base and to every step.
    #[inline]
    pub(crate) fn transform(&mut self, linear: impl Fn(&mut Point)) {
        linear(&mut self.base);
        for level in &mut self.loops[..self.depth] {
            linear(&mut level.step);
        }
    }

    /// Restores the direction of the loops after `from` has changed, and merges those that can.
    #[inline]
    pub(crate) fn tidy(&mut self) {
        for index in 0..self.depth {
            self.face_forward(index);
        }
        let mut inner = 0;
        while self.depth > 1 && inner < self.depth {
            let Loop { count, step } = self.loops[inner];
            let whole = step * count;
            match (0..self.depth).find(|&i| i != inner && self.loops[i].step == whole) {
                Some(outer) => {
                    self.loops[inner].count *= self.loops[outer].count;
                    self.remove(outer);
                    inner = 0;
                }
                None => inner += 1,
            }
        }
    }

    /// The same pairs of positions, read in the other direction.
    pub(crate) fn reversed(mut self) -> Self {
        self.transform(|point| *point = Point::new(point.to, point.from));
        self.tidy();
        self
    }

    /// Whether it takes neighbours to neighbours.
    #[inline]
    pub(crate) fn is_run(&self) -> bool {
        matches!(self.loops(), [] | [Loop { step: Point { from: 1, to: 1, .. }, .. }])
    }

    /// Whether, repeats aside, it is at most one loop that writes forwards.
    #[inline]
    pub(crate) fn reads_one_line(&self) -> bool {
        let mut moving = self.loops().iter().filter(|level| level.step.from != 0);
        moving.next().is_none_or(|level| level.step.to > 0) && moving.next().is_none()
    }

    /// A nest that reads each of this one's positions once, and writes them side by side in order.
    pub(crate) fn without_repeats(&self) -> Self {
        let mut loops = self.loops;
        loops[..self.depth].sort_unstable_by_key(|level| level.step.to.abs());
        let mut once = Self::at(Point::new(self.base.from, 0));
        for level in loops[..self.depth].iter().filter(|level| level.step.from != 0) {
            let to = level.step.to.signum() * once.len() as i32;
            once.repeat(level.count, Point::new(level.step.from, to));
        }
        once.tidy();
        once
    }

    /// Takes a loop out, leaving its first trip.
    #[inline]
    pub(crate) fn remove(&mut self, index: usize) -> Loop {
        let removed = self.loops[index];
        self.depth -= 1;
        self.loops[index] = self.loops[self.depth];
        removed
    }

    /// Takes out the loop that a kernel should run innermost: the one that `rank` puts lowest.
    #[inline]
    pub(crate) fn take_inner<K: Ord>(&mut self, rank: impl Fn(&Loop) -> K) -> Loop {
        let best = (0..self.depth).min_by_key(|&index| rank(&self.loops[index]));
        best.map_or(Loop::ONCE, |index| self.remove(index))
    }

    /// Trips `first..first + count` of one loop.
    #[inline]
    fn part(&self, index: usize, first: i32, count: i32) -> Self {
        let mut part = *self;
        part.set_to_trips(self, index, count);
        part.base = self.base + self.loops[index].step * first;
        part
    }

    /// Becomes [`Self::part`] of `whole` with no base. It reads only `whole`, since the host stalls on
    /// reading back a loop that it has just changed.
    #[inline]
    fn set_to_trips(&mut self, whole: &Self, index: usize, trips: i32) {
        self.base = Point::default();
        self.depth = whole.depth - usize::from(trips == 1);
        self.loops = whole.loops;
        if trips == 1 {
            self.loops[index] = whole.loops[self.depth];
        } else {
            self.loops[index].count = trips;
        }
    }

    /// Splits `from` into `from / period` and `digit = from % period`, in as few nests as it can.
    pub(crate) fn peel(&self, period: i32, emit: &mut impl FnMut(Nest) -> Flow) -> Flow {
        let divide = |n: i32| if n < period { (0, n) } else { (n / period, n % period) };
        let mut split = *self;
        split.transform(|point| (point.from, point.digit) = divide(point.from));
        let reach = split.digit_reach();
        if split.base.digit + reach < period {
            return emit(split);
        }
        let index = split.widest_digit_loop();
        let count = split.loops[index].count;
        let step = split.loops[index].step.digit;
        let cycle = period / gcd(step, period);
        if count / 2 >= cycle && self.depth < MAX_LOOPS {
            // After `cycle` trips the digit repeats, so an outer loop of that step never wraps.
            let start = split.base.digit;
            let head = if start < step { 0 } else { (period - start + step - 1) / step };
            let cycles = (count - head) / cycle;
            let tail = head + cycles * cycle;
            let body =
                self.part(index, head, cycle).repeated(cycles, self.loops[index].step * cycle);
            if head > 0 {
                self.part(index, 0, head).peel(period, emit)?;
            }
            body.peel(period, emit)?;
            if tail < count {
                self.part(index, tail, count - tail).peel(period, emit)?;
            }
            return GO_ON;
        }
        let others = reach - (count - 1) * step;
        let mut first = 0;
        while first < count {
            let (_, digit) = divide(split.base.digit + first * step);
            let room = period - 1 - others - digit;
            let trips = (room.max(0) / step + 1).min(count - first);
            self.part(index, first, trips).peel(period, emit)?;
            first += trips;
        }
        GO_ON
    }

    /// Cuts the nest wherever `digit` crosses one of the ascending `cuts`. Each part has `digit` counted
    /// from its interval's start, goes through the map `linear`, and is tidied if `TIDY`. It comes with the
    /// number of its interval, and `emit` may change only its base.
    pub(crate) fn cut<const TIDY: bool>(
        &self,
        cuts: &[i32],
        linear: impl Fn(&mut Point) + Copy,
        emit: &mut impl FnMut(usize, &mut Nest) -> Flow,
    ) -> Flow {
        // Cuts are mostly even, so the search starts where even cuts would put the base.
        let intervals = cuts.len() as u64 - 1;
        let len = cuts[cuts.len() - 1] as u64;
        let mut block = (self.base.digit as u64 * intervals / len) as usize;
        self.cut_from::<TIDY>(cuts, &mut block, linear, emit)
    }

    fn cut_from<const TIDY: bool>(
        &self,
        cuts: &[i32],
        block: &mut usize,
        linear: impl Fn(&mut Point) + Copy,
        emit: &mut impl FnMut(usize, &mut Nest) -> Flow,
    ) -> Flow {
        let finish = |part: &mut Self| {
            part.transform(linear);
            if TIDY {
                part.tidy();
            }
        };
        let reach = self.digit_reach();
        let mut part = *self;
        seek(cuts, block, self.base.digit);
        if self.base.digit + reach < cuts[*block + 1] {
            part.base.digit -= cuts[*block];
            finish(&mut part);
            return emit(*block, &mut part);
        }
        let index = self.widest_digit_loop();
        let count = self.loops[index].count;
        let step = self.loops[index].step.digit;
        let others = reach - (count - 1) * step;
        // Parts with equal numbers of trips differ only in their base, so one tidied part is reused.
        // `moved` is how far the tidying moved its base.
        let mut part_trips = 0;
        let mut moved = Point::default();
        let mut first = 0;
        while first < count {
            let low = self.base.digit + first * step;
            seek(cuts, block, low);
            let room = cuts[*block + 1] - 1 - others - low;
            let trips = match room.saturating_sub(step) {
                ..0 => 1,
                // Blocks often hold little more than a step, and then need no division.
                more if more < step => 2.min(count - first),
                _ => (room / step + 1).min(count - first),
            };
            if room < 0 {
                self.part(index, first, trips).cut_from::<TIDY>(cuts, block, linear, emit)?;
            } else {
                if trips != part_trips {
                    part.set_to_trips(self, index, trips);
                    finish(&mut part);
                    part_trips = trips;
                    moved = part.base;
                }
                let mut base = self.base + self.loops[index].step * first;
                base.digit -= cuts[*block];
                linear(&mut base);
                part.base = base + moved;
                emit(*block, &mut part)?;
            }
            first += trips;
        }
        GO_ON
    }

    #[inline]
    fn digit_reach(&self) -> i32 {
        self.loops().iter().map(|level| (level.count - 1) * level.step.digit).sum()
    }

    fn widest_digit_loop(&self) -> usize {
        (0..self.depth).max_by_key(|&index| self.loops[index].step.digit).unwrap_or(0)
    }

    /// Visits every point.
    #[inline]
    pub(crate) fn for_each(&self, mut visit: impl FnMut(Point)) {
        let mut trips = [0; MAX_LOOPS];
        let mut point = self.base;
        'points: loop {
            visit(point);
            for (level, trip) in self.loops().iter().zip(&mut trips) {
                *trip += 1;
                if *trip < level.count {
                    point = point + level.step;
                    continue 'points;
                }
                *trip = 0;
                point = point + level.step * (1 - level.count);
            }
            return;
        }
    }

    /// The positions that are read, as the starts of equal runs and their length. Repeats along a
    /// loop are dropped.
    #[inline]
    pub(crate) fn source_runs(&self) -> (Self, i32) {
        let mut starts = *self;
        let mut len = 1;
        while let Some(index) = starts.loops().iter().position(|level| level.step.from <= len) {
            let joined = starts.remove(index);
            len += (joined.count - 1) * joined.step.from;
        }
        (starts, len)
    }

    /// How many runs [`Self::source_runs`] gives, and their length, without the cost of a copy.
    #[inline]
    pub(crate) fn source_run_count(&self) -> (usize, i32) {
        match *self.loops() {
            [] => (1, 1),
            [only] if only.step.from <= 1 => (1, 1 + (only.count - 1) * only.step.from),
            [only] => (only.count as usize, 1),
            [a, b] if a.step.from.min(b.step.from) == 1 => {
                let (inner, outer) = if a.step.from == 1 { (a, b) } else { (b, a) };
                if outer.step.from <= inner.count {
                    (1, inner.count + (outer.count - 1) * outer.step.from)
                } else {
                    (outer.count as usize, inner.count)
                }
            }
            _ => {
                let (starts, len) = self.source_runs();
                (starts.len(), len)
            }
        }
    }
}

/// Moves `block` to the interval that holds `position`, which is usually the same or a neighbour.
#[inline]
fn seek(cuts: &[i32], block: &mut usize, position: i32) {
    if position >= cuts[*block + 1] {
        *block += 1;
    } else if position < cuts[*block] {
        *block -= 1;
    }
    if position < cuts[*block] || position >= cuts[*block + 1] {
        *block = cuts.partition_point(|&cut| cut <= position) - 1;
    }
}

pub(crate) fn gcd(a: i32, b: i32) -> i32 {
    if a == 0 { b } else { gcd(b % a, a) }
}
