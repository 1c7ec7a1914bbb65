//! A program's distinct exchanges. Steps with the same structure share one, and so share its code.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustc_hash::FxHashMap;

use super::host::Host;
use super::loads::{ExchangeLoad, Move};
use crate::error::Result;
use crate::exchange::{Booking, ExchangeCost, origin_of, ring_cost};
use crate::profile::StepProfile;
use crate::program::{Action, PlacedKey, Program, Step, StepId};
use crate::tensor::{Fingerprint, TileRange};

pub(super) struct Exchanges<T = Arc<ExchangeLoad>> {
    distinct: Vec<T>,
    keys: Vec<PlacedKey>,
    /// For each step, its exchange's place among the distinct ones.
    places: Vec<usize>,
}

impl Exchanges {
    pub(super) fn costs(program: &Program, host: &Host) -> Result<Self> {
        Self::work_out(program, host, |key, step| {
            let target = &program.target;
            let schedule = || {
                let load = ExchangeLoad::of(&cost_of(program, step, |_| {})?, target);
                Ok((key.first_ipu, Arc::new(load)))
            };
            let tiles = ExchangeCost::structure(step.routes()).extent().map_or(0, TileRange::len);
            let (first_ipu, load) = &*program.cache.get_or_schedule(key.form, tiles, schedule)?;
            if *first_ipu == key.first_ipu {
                return Ok(load.clone());
            }
            Ok(Arc::new(load.moved(Move::between(*first_ipu, key.first_ipu, target))))
        })
    }
}

/// One replica's part in a step's exchange. `observe` is shown its messages.
pub(super) fn cost_of(
    program: &Program,
    step: &Step,
    observe: impl FnMut(&Booking<'_>),
) -> Result<ExchangeCost> {
    match &step.action {
        Action::Collective(collective) => {
            let sources = step.routes().iter().map(|route| &route.source);
            let passed = sources.zip(collective.ways.iter().copied());
            ring_cost(passed, collective.ring, &program.target, observe)
        }
        _ => ExchangeCost::of(step.routes(), &program.target, observe),
    }
}

fn key_of(program: &Program, step: &Step) -> PlacedKey {
    let target = &program.target;
    let routes = ExchangeCost::structure(step.routes());
    if let Action::Collective(collective) = &step.action {
        let ring = (collective.ring.sample(target.ipus), &collective.ways, target.ipus);
        return PlacedKey { form: Fingerprint::of((routes, ring)), first_ipu: 0 };
    }
    let tiles = routes.extent().unwrap_or(TileRange::new(0, 1));
    let first_ipu = origin_of(tiles, target);
    // The way between IPUs may depend on how many there are.
    let machine = tiles.ipu(target.tiles).is_none().then_some(target.ipus);
    PlacedKey {
        form: Fingerprint::of((routes.seen_from(first_ipu * target.tiles), machine)),
        first_ipu,
    }
}

impl<T: Send> Exchanges<T> {
    /// Gives `work` the key of each, and a step that has it.
    pub(super) fn work_out(
        program: &Program,
        host: &Host,
        work: impl Fn(PlacedKey, &Step) -> Result<T> + Sync,
    ) -> Result<Self> {
        let mut known = FxHashMap::default();
        let mut jobs = Vec::new();
        let mut places = Vec::new();
        for step in &program.steps {
            let key = key_of(program, step);
            let place = *known.entry(key).or_insert(jobs.len());
            if place == jobs.len() {
                jobs.push((key, step));
            }
            places.push(place);
        }
        let keys = jobs.iter().map(|&(key, _)| key).collect();
        let total = jobs.len();
        let started = AtomicUsize::new(0);
        let distinct = host.threads.map(jobs, |(key, step)| {
            host.go_on()?;
            let op = program.row_of(step).map_or("", |row| &row.name);
            host.report("scheduling", op, started.fetch_add(1, Ordering::Relaxed), total);
            work(key, step).map_err(|error| program.blame(step, error))
        });
        Ok(Self { distinct: distinct.into_iter().collect::<Result<_>>()?, keys, places })
    }

    pub(super) fn of_step(&self, step: StepId) -> &T {
        &self.distinct[self.places[step.index()]]
    }

    pub(super) fn key_of_step(&self, step: StepId) -> PlacedKey {
        self.keys[self.places[step.index()]]
    }

    /// Each, with the runs of all its steps.
    pub(super) fn with_runs(&self, steps: &[StepProfile]) -> impl Iterator<Item = (&T, u64)> {
        let mut sums = vec![0u64; self.distinct.len()];
        for step in steps {
            let sum = &mut sums[self.places[step.id.index()]];
            *sum = sum.saturating_add(step.runs);
        }
        self.distinct.iter().zip(sums)
    }

    /// Each has its code on the tiles.
    pub(super) fn all(&self) -> impl Iterator<Item = &T> {
        self.distinct.iter()
    }

    pub(super) fn map<U>(&self, part: impl Fn(&T) -> U) -> Exchanges<U> {
        Exchanges {
            distinct: self.distinct.iter().map(part).collect(),
            keys: self.keys.clone(),
            places: self.places.clone(),
        }
    }
}
