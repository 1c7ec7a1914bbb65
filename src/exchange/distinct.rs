//! A broadcast operand as a tile stores it: each element once, however often the kernel reads it.

use super::moves::move_elements;
use super::route::Route;
use crate::tensor::nest::{GO_ON, Nest};

/// Neighbouring addresses of one of the source's variables.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Run {
    slot: usize,
    start: i32,
    end: i32,
    /// Where the tile stores its first element.
    offset: i32,
}

/// The distinct elements of one pattern of a route, in the order of their addresses.
pub(crate) struct Distinct<'a> {
    route: &'a Route,
    pattern: usize,
    runs: Vec<Run>,
}

impl<'a> Distinct<'a> {
    pub(crate) fn of(route: &'a Route, pattern: usize) -> Self {
        let mut runs = Vec::new();
        let _ = route.transfers(pattern, &mut |slot, _, nest| {
            let (starts, len) = nest.source_runs();
            starts.for_each(|at| {
                runs.push(Run { slot, start: at.from, end: at.from + len, offset: 0 })
            });
            GO_ON
        });
        runs.sort_unstable();
        runs.dedup_by(|next, kept| {
            let touches = next.slot == kept.slot && next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        let mut stored = 0;
        for run in &mut runs {
            run.offset = stored;
            stored += run.end - run.start;
        }
        Self { route, pattern, runs }
    }

    pub(crate) fn len(&self) -> usize {
        self.runs.last().map_or(0, |last| (last.offset + last.end - last.start) as usize)
    }

    /// Fills a tile's share, given the storage of each of the source's variables.
    pub(crate) fn store(&self, sources: &[&[u8]], share: &mut [u8]) {
        let size = self.route.source.dtype().host_bytes();
        for run in &self.runs {
            let len = (run.end - run.start) as usize;
            let nest = Nest::run(run.start as usize, run.offset as usize, len);
            move_elements(size, &nest, sources[run.slot], share);
        }
    }

    /// Fills a kernel's operand from a share that [`Self::store`] has filled.
    pub(crate) fn repeat(&self, share: &[u8], operand: &mut [u8]) {
        let size = self.route.source.dtype().host_bytes();
        let _ = self.route.transfers(self.pattern, &mut |slot, _, nest| {
            let (runs, _) = nest.source_run_count();
            if runs == 1 {
                let mut local = *nest;
                local.base.from = self.offset_of(slot, nest.base.from);
                move_elements(size, &local, share, operand);
            } else {
                nest.for_each(|at| {
                    let from = self.offset_of(slot, at.from) as usize * size;
                    operand[at.to as usize * size..][..size]
                        .copy_from_slice(&share[from..][..size]);
                });
            }
            GO_ON
        });
    }

    fn offset_of(&self, slot: usize, address: i32) -> i32 {
        let run =
            self.runs[self.runs.partition_point(|run| (run.slot, run.end) <= (slot, address))];
        run.offset + address - run.start
    }
}
