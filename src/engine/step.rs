//! Running one step on values, with its tiles shared among host threads.

use smallvec::SmallVec;

use super::inbox::{Inbox, Post};
use super::shares::{Shares, batches, byte_range, worthwhile};
use super::store::Store;
use crate::error::Result;
use crate::exchange::Route;
use crate::program::{Compute, Input, Program, Step};
use crate::tensor::Buffer;
use crate::tensor::VarId;
use crate::threads::Threads;
use crate::tiles::TileMemory;

pub(super) fn run(
    program: &Program,
    step: &Step,
    store: &mut Store<'_>,
    threads: Threads,
) -> Result<()> {
    let reads: Vec<VarId> = step.reads().collect();
    reads.iter().chain(&step.writes).try_for_each(|&var| store.touch(var, threads))?;
    let mut written: Vec<(VarId, Buffer)> = Vec::new();
    for &var in &step.writes {
        if written.iter().all(|entry| entry.0 != var) {
            written.push((var, store.take(var, reads.contains(&var))));
        }
    }
    let runner = Runner { program, step, store, threads };
    let result = match &step.compute {
        Some(compute) => runner.compute(compute, &mut written),
        None => {
            written.iter_mut().for_each(|(var, buffer)| runner.copy_into(*var, buffer));
            Ok(())
        }
    };
    written.into_iter().for_each(|(var, buffer)| store.put(var, buffer));
    result
}

struct Runner<'a> {
    program: &'a Program,
    step: &'a Step,
    store: &'a Store<'a>,
    threads: Threads,
}

impl Runner<'_> {
    fn sources(&self, route: &Route) -> Vec<&[u8]> {
        route.source.vars().iter().map(|&var| self.store.bytes(var)).collect()
    }

    fn copy_into(&self, var: VarId, buffer: &mut Buffer) {
        let variable = &self.program.variables[var.index()];
        for (route, _) in
            self.step.routes.iter().zip(&self.step.writes).filter(|pair| *pair.1 == var)
        {
            let (sources, tiles): (_, Vec<_>) =
                (self.sources(route), route.wanted.tiles().collect());
            let threads = worthwhile(self.threads, route.source.len());
            let mut shares = Shares::new(variable, buffer.as_mut());
            let jobs = batches(tiles.len(), threads).map(|b| (shares.up_to(tiles[b.end - 1].0), b));
            threads.map(jobs.collect(), |(mut shares, batch)| {
                for &(tile, pattern) in &tiles[batch] {
                    route.deliver(pattern, &sources, shares.of(tile));
                }
            });
        }
    }

    fn compute(&self, compute: &Compute, written: &mut [(VarId, Buffer)]) -> Result<()> {
        let routes = &self.step.routes;
        let variable = |var: VarId| &self.program.variables[var.index()];
        let posts: Vec<_> = routes
            .iter()
            .map(|route| Post::new(route, self.sources(route), self.threads))
            .collect();
        let touched = self.step.reads().chain(self.step.writes.iter().copied());
        let threads =
            worthwhile(self.threads, touched.map(|var| variable(var).footprint().len()).sum());
        let mut outputs: Vec<Shares<'_>> = written
            .iter_mut()
            .map(|(var, buffer)| Shares::new(variable(*var), buffer.as_mut()))
            .collect();
        let jobs = batches(compute.tiles.len(), threads).map(|sites| {
            let last = compute.tiles[sites.end - 1];
            (outputs.iter_mut().map(|shares| shares.up_to(last)).collect::<Vec<_>>(), sites)
        });
        let inboxes = || vec![Inbox::default(); routes.len()];
        let results =
            threads.map_with(jobs.collect(), inboxes, |inboxes, (mut outputs, mut sites)| {
                sites.try_for_each(|site| {
                    let tile = compute.tiles[site];
                    let mut delivered = posts.iter().zip(&mut *inboxes);
                    let mut input = |input: &Input| match *input {
                        Input::Local(var) => (
                            variable(var).dtype,
                            &self.store.bytes(var)[byte_range(variable(var), tile)],
                        ),
                        Input::Delivered => {
                            let (post, inbox) =
                                delivered.next().expect("each delivered input has a route");
                            (post.route.source.dtype(), post.receive(tile, inbox))
                        }
                    };
                    // Pushing is much quicker than collecting, which shows where kernels are tiny.
                    let mut memory =
                        TileMemory { inputs: SmallVec::new(), outputs: SmallVec::new() };
                    compute.inputs.iter().for_each(|it| memory.inputs.push(input(it)));
                    for (shares, &var) in outputs.iter_mut().zip(&self.step.writes) {
                        memory.outputs.push((variable(var).dtype, shares.of(tile)));
                    }
                    (compute.kernel.run)(site, &mut memory)
                })
            });
        results.into_iter().collect()
    }
}
