//! Running one step on values, with its tiles shared among host threads.

use super::inbox::{Inbox, Post};
use super::shares::{Shares, batches, byte_range, fill_shares, worthwhile};
use super::store::Store;
use crate::error::Result;
use crate::exchange::{Distinct, Route};
use crate::program::{Compute, Input, KernelKind, Program, Step, Variable};
use crate::tensor::{Buffer, DType, TileId, VarId};
use crate::threads::Threads;
use crate::tiles::TileMemory;

/// For any step but the host's. It says whether a result overflowed f16.
pub(super) fn run(
    program: &Program,
    step: &Step,
    store: &mut Store<'_>,
    threads: Threads,
) -> Result<bool> {
    let reads: Vec<VarId> = step.reads().collect();
    for var in reads.iter().copied().chain(step.writes()) {
        store.touch(var, threads)?;
    }
    let mut written: Vec<(VarId, Buffer)> = Vec::new();
    for var in step.writes() {
        if written.iter().all(|&(other, _)| other != var) {
            written.push((var, store.take(var, reads.contains(&var))));
        }
    }
    let runner = Runner { program, store, threads };
    let result = match step.as_compute() {
        Some(compute) => {
            runner.copy(compute.kept_operands(), &mut written);
            runner.compute(compute, &mut written[..compute.outputs.len()])
        }
        None => {
            runner.copy(step.all_routes().iter().zip(step.writes()), &mut written);
            Ok(false)
        }
    };
    for (var, buffer) in written {
        store.put(var, buffer);
    }
    result
}

struct Runner<'a> {
    program: &'a Program,
    store: &'a Store<'a>,
    threads: Threads,
}

/// One of a kernel's inputs, ready to be read on any tile.
enum Feed<'a> {
    Local { variable: &'a Variable, bytes: &'a [u8] },
    Delivered(Post<'a>),
    Repeated { variable: &'a Variable, bytes: &'a [u8], broadcast: &'a Route },
}

impl Feed<'_> {
    fn on<'b>(&'b self, tile: TileId, inbox: &'b mut Inbox) -> (DType, &'b [u8]) {
        match *self {
            Self::Local { variable, bytes } => (variable.dtype, &bytes[byte_range(variable, tile)]),
            Self::Delivered(ref post) => (post.route.source.dtype(), post.receive(tile, inbox)),
            Self::Repeated { variable, bytes, broadcast } => {
                let share = &bytes[byte_range(variable, tile)];
                let Some(pattern) = broadcast.wanted.pattern_on(tile) else {
                    return (variable.dtype, share);
                };
                let len = broadcast.wanted.len(pattern) * variable.dtype.host_bytes();
                let repeat =
                    |operand: &mut [u8]| Distinct::of(broadcast, pattern).repeat(share, operand);
                (variable.dtype, inbox.filled(pattern, len, repeat))
            }
        }
    }
}

impl Runner<'_> {
    /// Delivers each route into its variable.
    fn copy<'r>(
        &self,
        routes: impl Iterator<Item = (&'r Route, VarId)>,
        written: &mut [(VarId, Buffer)],
    ) {
        for (route, var) in routes {
            let (_, buffer) =
                written.iter_mut().find(|(other, _)| *other == var).expect("it was taken");
            let sources = self.store.sources(route);
            let threads = worthwhile(self.threads, route.source.len());
            fill_shares(
                self.program.variable(var),
                buffer.as_mut(),
                route,
                threads,
                |pattern, share| {
                    route.deliver(pattern, &sources, share);
                },
            );
        }
    }

    fn feeds<'a>(&'a self, compute: &'a Compute) -> Vec<Feed<'a>> {
        let mut routes = compute.routes.iter();
        let feeds = compute.inputs.iter().map(|input| match *input {
            Input::Local(var) => {
                Feed::Local { variable: self.program.variable(var), bytes: self.store.bytes(var) }
            }
            Input::Delivered { .. } => {
                let route = routes.next().expect("each delivered input has a route");
                Feed::Delivered(Post::new(route, self.store.sources(route), self.threads))
            }
            Input::Repeated { var, ref broadcast } => {
                let variable = self.program.variable(var);
                Feed::Repeated { variable, bytes: self.store.bytes(var), broadcast }
            }
        });
        feeds.collect()
    }

    fn compute(&self, compute: &Compute, written: &mut [(VarId, Buffer)]) -> Result<bool> {
        let feeds = self.feeds(compute);
        let routed = compute.routes.iter().flat_map(|route| route.source.vars()).copied();
        let touched = routed.chain(compute.local_inputs()).chain(compute.outputs.iter().copied());
        let elements = touched.map(|var| self.program.variable(var).footprint().len()).sum();
        let threads = match compute.kind {
            KernelKind::Vertices { is_serial: true, .. } => Threads::ONE,
            _ => worthwhile(self.threads, elements),
        };
        let mut outputs: Vec<Shares<'_>> = written
            .iter_mut()
            .map(|(var, buffer)| Shares::new(self.program.variable(*var), buffer.as_mut()))
            .collect();
        let jobs = batches(compute.tiles.len(), threads).map(|sites| {
            let last = compute.tiles[sites.end - 1];
            (outputs.iter_mut().map(|shares| shares.up_to(last)).collect::<Vec<_>>(), sites)
        });
        let inboxes = || vec![Inbox::default(); feeds.len()];
        let results = threads.map_with(jobs.collect(), inboxes, |inboxes, (mut outputs, sites)| {
            let mut has_overflowed = false;
            for site in sites {
                let tile = compute.tiles[site];
                // Pushing is much quicker than collecting, which shows where kernels are tiny.
                let mut memory = TileMemory::default();
                for (feed, inbox) in feeds.iter().zip(&mut *inboxes) {
                    memory.inputs.push(feed.on(tile, inbox));
                }
                for shares in &mut outputs {
                    memory.outputs.push((shares.dtype(), shares.of(tile)));
                }
                (compute.kernel.run)(site, &mut memory)?;
                has_overflowed |= memory.has_overflowed;
            }
            Ok(has_overflowed)
        });
        Ok(results.into_iter().collect::<Result<Vec<_>>>()?.contains(&true))
    }
}
