//! A kernel's cycles on one tile, kept as a sum that can be shown.

use super::target::Target;

/// The longest estimate has this many terms.
const MAX_TERMS: usize = 11;

/// One term of the sum: `count` times the work called `what`, which takes `each` tile cycles.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Term {
    pub(crate) what: &'static str,
    pub(crate) count: u64,
    pub(crate) each: f64,
}

impl Term {
    pub(crate) fn cycles(&self) -> u64 {
        (self.count as f64 * self.each + 0.5) as u64
    }
}

/// What a kernel costs on one tile. A planner's search keeps no terms, and so is quicker.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Estimate<const TERMS: usize = MAX_TERMS> {
    terms: [Term; TERMS],
    len: usize,
    cycles: u64,
    /// Tile cycles between two issues of a worker.
    issue_cycles: f64,
    /// How many workers have anything to do.
    pub(crate) busy_workers: usize,
    /// Memory that the kernel needs besides its operands.
    pub(crate) scratch_bytes: u64,
}

impl<const TERMS: usize> Default for Estimate<TERMS> {
    fn default() -> Self {
        let terms = [Term::default(); TERMS];
        Self { terms, len: 0, cycles: 0, issue_cycles: 0.0, busy_workers: 0, scratch_bytes: 0 }
    }
}

impl<const TERMS: usize> Estimate<TERMS> {
    /// The supervisor's cycles to start the workers (PopLibs, `popopsCycleEstimators.cpp`).
    const LAUNCH: f64 = 11.0;

    /// An estimate with no terms yet.
    #[inline]
    fn empty(target: &Target, busy_workers: usize) -> Self {
        Self { issue_cycles: target.workers as f64, busy_workers, ..Self::default() }
    }

    /// The start of a kernel that shares `items` among the workers.
    #[inline]
    pub(crate) fn launch(target: &Target, items: usize) -> Self {
        let busy_workers = items.min(target.workers as usize);
        Self::empty(target, busy_workers).tile("launch", 1, Self::LAUNCH)
    }

    /// One-worker vertices of the given issue counts, each going to the worker that is free first.
    pub(crate) fn vertices(target: &Target, issues: impl IntoIterator<Item = u64>) -> Self {
        let mut loads = vec![0u64; target.workers as usize];
        let mut count = 0;
        for vertex in issues {
            if let Some(free) = loads.iter_mut().min() {
                *free = free.saturating_add(vertex);
            }
            count += 1;
        }
        let longest = loads.iter().copied().max().unwrap_or(0);
        let busy_workers = loads.len().min(count);
        Self::empty(target, busy_workers).worker("issues on the busiest worker", longest, 1.0)
    }

    /// Adds work that is measured in tile cycles. A count that can pass 2^32 must come as a `u64`.
    #[inline]
    pub(crate) fn tile(mut self, what: &'static str, count: impl TryInto<u64>, each: f64) -> Self {
        let term = Term { what, count: count.try_into().unwrap_or(u64::MAX), each };
        self.cycles = self.cycles.saturating_add(term.cycles());
        if term.count > 0 && TERMS > 0 {
            self.terms[self.len] = term;
            self.len += 1;
        }
        self
    }

    /// Adds the busiest worker's work, measured in its own issues.
    #[inline]
    pub(crate) fn worker(self, what: &'static str, count: impl TryInto<u64>, issues: f64) -> Self {
        let each = issues * self.issue_cycles;
        self.tile(what, count, each)
    }

    #[inline]
    pub(crate) fn scratch(self, bytes: impl TryInto<u64>) -> Self {
        Self { scratch_bytes: bytes.try_into().unwrap_or(u64::MAX), ..self }
    }

    pub(crate) fn terms(&self) -> &[Term] {
        &self.terms[..self.len]
    }

    pub(crate) fn cycles(&self) -> u64 {
        self.cycles
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_issues_once_in_six_cycles_however_many_are_busy() {
        let cycles =
            |vertices| <Estimate>::vertices(&Target::default(), vec![100; vertices]).cycles();
        assert_eq!([1, 6, 7, 12].map(cycles), [600, 600, 1200, 1200]);
    }
}
