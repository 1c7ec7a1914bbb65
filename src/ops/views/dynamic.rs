//! A slice whose start is known only at run time. It is a lookup of the positions that it shows.

use super::offsets::{Term, term};
use super::operators::View;
use crate::error::{Result, ensure};
use crate::ops::args::Args;
use crate::ops::indexing::gathered;
use crate::ops::mechanisms::cut::Window;
use crate::ops::mechanisms::expr::{Binary, inputs};
use crate::ops::mechanisms::iota::iota;
use crate::ops::mechanisms::map::checked_map;
use crate::ops::operator::{Domain, Net, Op, Operator, Request, apply};
use crate::ops::value::Value;
use crate::program::ProgramBuilder;
use crate::tensor::{DType, Mapping, Tensor, TensorType, shape};
use crate::tiles::TileMemory;

/// A Slice's start and end along one axis.
#[derive(Clone, Copy)]
pub(super) enum Bounds {
    Known {
        start: i64,
        end: i64,
    },
    /// The start is known only at run time, and the end is `span` after it.
    Moving {
        start: Term,
        span: i64,
    },
}

impl Bounds {
    /// If the starts are not constants, but each end is a known distance from its start.
    pub(super) fn of_fixed_size(args: &mut Args<'_>) -> Option<Vec<Self>> {
        let starts = args.optional(1)?;
        let ends = args.optional(2)?;
        let is_valid = starts.kind == ends.kind
            && starts.dtype().is_integer()
            && starts.kind.len() <= shape::MAX_RANK;
        if !is_valid || args.known(&starts).is_some() {
            return None;
        }
        let bounds = |position: usize| {
            let start = term(args, &starts, position);
            let end = term(args, &ends, position);
            let span = start.distance_to(end);
            match (start.known(), end.known()) {
                (Some(start), Some(end)) => Some(Self::Known { start, end }),
                _ => Some(Self::Moving { start, span: span? }),
            }
        };
        (0..starts.kind.len()).map(bounds).collect()
    }

    /// From values that must be known when the model is loaded.
    pub(super) fn folded(args: &mut Args<'_>) -> Result<Vec<Self>> {
        let starts = args.required_ints("starts", 1)?;
        let ends = args.required_ints("ends", 2)?;
        ensure!(starts.len() == ends.len(), "`starts` and `ends` must be equally long");
        Ok(starts.into_iter().zip(ends).map(|(start, end)| Self::Known { start, end }).collect())
    }

    /// Whether the slice has one size wherever it starts, as far as the given inputs show.
    pub(super) fn keep_their_size(self, args: &Args<'_>, size: usize, step: i64) -> bool {
        let Self::Moving { start, span } = self else { return true };
        let positions = Positions { size, span, step };
        (1..=size as i64).contains(&span.saturating_mul(step.signum()))
            && start.given_values(args).into_iter().all(|start| positions.is_whole(start))
    }
}

/// The slice of `x` from the `nth` of `starts`.
pub(super) fn moving_slice(
    net: &mut dyn Net,
    x: &Value,
    starts: &Value,
    nth: usize,
    axis: usize,
    [span, step]: [i64; 2],
) -> Result<Value> {
    let cut = View::Cut { windows: vec![Window::span(0, nth, 1)], shape: Vec::new() };
    let start = apply(net, cut, &[&starts.seen_as([starts.kind.len()])])?;
    let positions = apply(net, Positions { size: x.shape()[axis], span, step }, &[&start])?;
    gathered(net, x, &positions, axis)
}

/// An integer that a loop changes by the same amount on each trip.
pub(crate) struct Counter {
    pub(crate) value: Value,
    pub(crate) first: i64,
    pub(crate) step: i64,
}

impl Counter {
    /// If a loop's state is one, given its first value and its next.
    pub(crate) fn of_state(args: &mut Args<'_>, [first, state, next]: [&Value; 3]) -> Option<Self> {
        if state.kind.len() != 1 || !state.dtype().is_integer() {
            return None;
        }
        let step = term(args, state, 0).distance_to(term(args, next, 0))?;
        let start = term(args, first, 0);
        let first = start.known().or_else(|| start.given_values(args).first().copied())?;
        Some(Self { value: state.clone(), first, step })
    }
}

/// Whether each slice among a loop's ops that starts at one of its counters has one size on all trips.
pub(crate) fn slices_keep_their_size(
    args: &mut Args<'_>,
    body: &[Op],
    counters: &[Counter],
    trips: usize,
) -> bool {
    for op in body {
        let Some(positions) = op.as_a::<Positions>() else { continue };
        let start = term(args, &op.inputs[0], 0);
        let Some(counter) = counters.iter().find(|counter| start.follows(counter.value.id)) else {
            continue;
        };
        let on_trip = |trip: usize| {
            start.at(counter.first.saturating_add(counter.step.saturating_mul(trip as i64)))
        };
        // A start that moves is whole on no more trips than the axis has places, counted from both ends.
        let mut checked = 0..trips.min(2 * positions.size + 1);
        if !checked.all(|trip| positions.is_whole(on_trip(trip))) {
            return false;
        }
    }
    true
}

/// The positions that follow a start, which may count from the end of an axis of `size`.
#[derive(Clone, Copy, Debug, Hash)]
struct Positions {
    size: usize,
    span: i64,
    step: i64,
}

impl Positions {
    fn count(self) -> usize {
        self.span.unsigned_abs().div_ceil(self.step.unsigned_abs()) as usize
    }

    /// The distance from the first position to the last.
    fn reach(self) -> i64 {
        (self.count() as i64 - 1).saturating_mul(self.step)
    }

    /// Whether ONNX's slice from this start has all the positions. One that meets an end of the axis is
    /// cut short, and so is one whose start and end count from different ends.
    fn is_whole(self, start: i64) -> bool {
        let axis = 0..self.size as i64;
        let first = if start < 0 { start.saturating_add(axis.end) } else { start };
        axis.contains(&first)
            && axis.contains(&first.saturating_add(self.reach()))
            && (start < 0) == (start.saturating_add(self.span) < 0)
    }
}

impl Operator for Positions {
    fn outputs(&self, _: &[Value]) -> Result<Vec<TensorType>> {
        Ok(vec![TensorType::new(DType::I64, [self.count()])])
    }

    fn emit(&self, builder: &mut ProgramBuilder, at: &Request<'_>) -> Result<Vec<Tensor>> {
        let mapping = Mapping::linear(&at.outputs[0], builder.tiles());
        let [offset, start] = inputs();
        let offsets = iota(builder, DType::I64, &mapping, 0.0, self.step as f64);
        let first = start.with(Binary::Less, 0.0).select(&start + self.size as f64, &start);
        let positions = *self;
        let check = move |memory: &TileMemory<'_>| {
            let start = memory.load::<i64>(1)[0];
            ensure!(
                positions.is_whole(start),
                "a slice from {start} to {} of an axis of {} does not have {} elements; its size depends \
                 on values, but a program's shapes are fixed",
                start.saturating_add(positions.span),
                positions.size,
                positions.count()
            );
            Ok(())
        };
        let read = [&offsets, &at.inputs[0]];
        Ok(vec![checked_map(
            builder,
            "count from the start",
            first + offset,
            &read,
            DType::I64,
            check,
        )?])
    }

    fn domain(&self, _: usize) -> Domain {
        let size = self.size as i64;
        if self.step > 0 {
            Domain::Below((size - self.reach()) as usize)
        } else {
            Domain::Between(self.span.unsigned_abs() as usize, self.size)
        }
    }
}
