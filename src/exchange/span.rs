//! Spans: the addresses that a transfer reads, in memory that does not follow their number.

use std::ops::Range;
use std::rc::Rc;

use crate::tensor::nest::Nest;

/// Addresses from `start` up to `end`: a plain run of them all, or equal trips a stride apart.
#[derive(Clone, Debug)]
pub(super) struct Span {
    pub(super) start: i32,
    pub(super) end: i32,
    repeat: Option<Rc<Repeat>>,
}

/// The outermost loop of a strided span.
#[derive(Debug)]
struct Repeat {
    stride: i32,
    /// The addresses of one trip, counted from the trip's start.
    trip: Span,
}

impl Span {
    pub(super) fn run(addresses: Range<i32>) -> Self {
        Self { start: addresses.start, end: addresses.end, repeat: None }
    }

    /// The addresses that the nest reads.
    pub(super) fn of(nest: &Nest) -> Self {
        let (mut starts, len) = nest.source_runs();
        let mut span = Self::run(0..len);
        while !starts.loops().is_empty() {
            let narrowest = starts.take_inner(|candidate| candidate.step.from);
            let stride = narrowest.step.from;
            let end = span.end + (narrowest.count - 1) * stride;
            span = Self { start: 0, end, repeat: Some(Rc::new(Repeat { stride, trip: span })) };
        }
        span.start += starts.base.from;
        span.end += starts.base.from;
        span
    }

    pub(super) fn is_run(&self) -> bool {
        self.repeat.is_none()
    }

    /// The distance between its trips, which is 1 for a plain run.
    pub(super) fn stride(&self) -> i32 {
        self.repeat.as_ref().map_or(1, |repeat| repeat.stride)
    }

    /// How far each trip reaches past the start of the next.
    pub(super) fn trip_overlap(&self) -> i32 {
        self.repeat.as_ref().map_or(0, |repeat| (repeat.trip.end - repeat.stride).max(0))
    }

    /// The trips that reach into `window`. Each address of a plain run is a trip.
    pub(super) fn trips_within(&self, window: &Range<i32>) -> impl ExactSizeIterator<Item = Self> {
        let start = self.start;
        let stride = self.stride();
        let trip = self.repeat.as_ref().map_or(Self::run(0..1), |repeat| repeat.trip.clone());
        let first = (window.start - start - trip.end).div_euclid(stride) + 1;
        let last = ((window.end - 1).min(self.end - trip.end) - start).div_euclid(stride);
        (first.max(0)..last + 1).map(move |index| {
            let start = start + index * stride;
            Self { start, end: start + trip.end, repeat: trip.repeat.clone() }
        })
    }
}
