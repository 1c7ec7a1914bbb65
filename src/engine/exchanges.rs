//! A program's distinct exchanges. Steps with the same structure share one, and so share its code.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustc_hash::FxHashMap;

use super::host::Host;
use super::loads::ExchangeLoad;
use crate::error::Result;
use crate::exchange::ExchangeCost;
use crate::exchange::{Booking, ring_cost};
use crate::program::Program;
use crate::program::Step;
use crate::tensor::Fingerprint;

pub(super) struct Exchanges<T = Arc<ExchangeLoad>> {
    pub(super) distinct: Vec<T>,
    keys: Vec<Fingerprint>,
    of_step: Vec<usize>,
}

impl Exchanges {
    pub(super) fn costs(program: &Program, host: &Host) -> Result<Self> {
        Self::work_out(program, host, |key, step| {
            program
                .cache
                .get_or_make(key, || Ok(ExchangeLoad::of(&cost_of(program, step, |_| {})?)))
        })
    }
}

/// One replica's part in a step's exchange. `observe` is shown its messages.
pub(super) fn cost_of(
    program: &Program,
    step: &Step,
    observe: impl FnMut(&Booking<'_>),
) -> Result<ExchangeCost> {
    if step.is_between_replicas {
        ring_cost(&step.routes[0].source, &program.target, program.batches.replicas(), observe)
    } else {
        ExchangeCost::of(&step.routes, &program.target, observe)
    }
}

impl<T: Send> Exchanges<T> {
    /// Gives `work` the key of each, and a step that has it.
    pub(super) fn work_out(
        program: &Program,
        host: &Host,
        work: impl Fn(Fingerprint, &Step) -> Result<T> + Sync,
    ) -> Result<Self> {
        let mut numbers = FxHashMap::default();
        let mut jobs = Vec::new();
        let mut of_step = Vec::new();
        for step in &program.steps {
            let replicas = step.is_between_replicas.then(|| program.batches.replicas());
            let key = Fingerprint::of((ExchangeCost::key(&step.routes), replicas));
            of_step.push(*numbers.entry(key).or_insert_with(|| {
                jobs.push((key, step));
                jobs.len() - 1
            }));
        }
        let keys = jobs.iter().map(|job| job.0).collect();
        let total = jobs.len();
        let started = AtomicUsize::new(0);
        let distinct = host.threads.map(jobs, |(key, step)| {
            let op = &program.ops[step.op.0];
            host.go_on()?;
            host.report("scheduling", &op.name, started.fetch_add(1, Ordering::Relaxed), total);
            work(key, step).map_err(|error| op.blame(error))
        });
        Ok(Self { distinct: distinct.into_iter().collect::<Result<_>>()?, keys, of_step })
    }

    pub(super) fn of_step(&self, step: usize) -> &T {
        &self.distinct[self.of_step[step]]
    }

    /// Each, with the runs of all its steps.
    pub(super) fn with_runs(&self, runs: &[u64]) -> impl Iterator<Item = (&T, u64)> {
        let mut sums = vec![0u64; self.distinct.len()];
        self.of_step
            .iter()
            .zip(runs)
            .for_each(|(&at, &runs)| sums[at] = sums[at].saturating_add(runs));
        self.distinct.iter().zip(sums)
    }

    pub(super) fn key_of_step(&self, step: usize) -> Fingerprint {
        self.keys[self.of_step[step]]
    }

    /// Those whose code is on the tiles.
    pub(super) fn with_code(&self, program: &Program) -> impl Iterator<Item = &T> {
        let own = program.steps.iter().zip(&self.of_step).filter(|it| !it.0.reuses_code);
        BTreeSet::from_iter(own.map(|it| *it.1)).into_iter().map(|number| &self.distinct[number])
    }

    pub(super) fn map<U>(&self, part: impl Fn(&T) -> U) -> Exchanges<U> {
        Exchanges {
            distinct: self.distinct.iter().map(part).collect(),
            keys: self.keys.clone(),
            of_step: self.of_step.clone(),
        }
    }
}
