//! Listing the transfers of routes that equal layers or a loop deliver again and again.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::exchange::{Listing, Route};
use crate::program::{Program, Step};
use crate::tensor::Structure;

/// A route repays its listing if so many steps have it, or if one has run so often.
const MANY_STEPS: usize = 3;
const MANY_RUNS: u64 = 4;
/// The most host memory for one route's listing, and for all.
const MAX_BYTES_EACH: usize = 4 << 20;
const MAX_BYTES: usize = 32 << 20;

/// Routes that have equal keys make the same transfers.
#[derive(PartialEq, Eq, Hash)]
struct RouteKey {
    source: Structure,
    wanted: Structure,
}

fn key(route: &Route) -> RouteKey {
    RouteKey { source: route.source.structure(), wanted: route.wanted.structure() }
}

pub(super) struct Listings {
    steps: FxHashMap<RouteKey, usize>,
    /// `None` for one that had no room.
    made: FxHashMap<RouteKey, Option<Arc<Listing>>>,
    room: usize,
}

impl Listings {
    pub(super) fn new(program: &Program) -> Self {
        let mut steps = FxHashMap::default();
        for route in program.steps.iter().flat_map(Step::routes) {
            *steps.entry(key(route)).or_default() += 1;
        }
        Self { steps, made: FxHashMap::default(), room: MAX_BYTES }
    }

    /// For a step that is about to run, and has run so often.
    pub(super) fn give_to(&mut self, step: &Step, runs: u64) {
        if runs != 0 && runs != MANY_RUNS {
            return;
        }
        for route in step.routes() {
            if runs == 0 && self.steps[&key(route)] < MANY_STEPS {
                continue;
            }
            let listing = self.made.entry(key(route)).or_insert_with(|| {
                let listing = route.list(self.room.min(MAX_BYTES_EACH))?;
                self.room -= listing.bytes();
                Some(Arc::new(listing))
            });
            if let Some(listing) = listing {
                route.listing.get_or_init(|| listing.clone());
            }
        }
    }
}
